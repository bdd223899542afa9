//! Collects one command's denials from the sandbox's helper, the gateway and the limits.

use std::ffi::{CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::Instant;

use boundary_report::{Cause, Denial, DenialKind, NetworkReport, Report};
use boundary_sandbox::Sandbox;
use boundary_sandbox::denials::DenialQuery;
use boundary_supervisor::workload::Workload;
use boundary_sys::error::StepError;
use boundary_sys::process::has_ended_child;

use super::hosts;
use super::pids_watch::PidsWatch;
use crate::runtime::limits::LimitEnforcer;
use crate::runtime::network::GatewayLink;
use crate::spec::Limits;

/// A command's supervisor holds this from before the command starts.
pub(crate) struct DenialRecorder {
    query: Option<DenialQuery>,
    /// The command's program, if it was given by a path.
    program: Option<PathBuf>,
    command_line: String,
    /// The other commands of a live boundary may have been refused this much already.
    network_before: NetworkReport,
    refused_forks_before: u64,
    pids_watch: Option<PidsWatch>,
}

impl DenialRecorder {
    pub(crate) fn begin(
        workload: &Workload,
        sandbox: Option<&mut Sandbox>,
        gateway: Option<&GatewayLink>,
        limits: Option<&LimitEnforcer>,
    ) -> Result<Self, StepError> {
        let refused_forks = limits.and_then(LimitEnforcer::refused_forks);
        let mut pids_watch = None;
        if refused_forks.is_none() {
            pids_watch = limits
                .and_then(|enforcer| enforcer.limits.pids)
                .map(PidsWatch::new);
        }
        Ok(Self {
            query: match sandbox {
                Some(sandbox) => sandbox.observe_command()?,
                None => None,
            },
            program: path_of_program(workload),
            command_line: command_line(workload),
            network_before: gateway.map(GatewayLink::counts).unwrap_or_default(),
            refused_forks_before: refused_forks.unwrap_or(0),
            pids_watch,
        })
    }

    pub(crate) fn next_sample(&self) -> Option<Instant> {
        Some(self.pids_watch.as_ref()?.next_sample)
    }

    pub(crate) fn sample(&mut self) {
        // A command that fails to fork often exits at once, and its tree is full until it is reaped.
        if let Some(watch) = &mut self.pids_watch
            && (watch.next_sample <= Instant::now() || has_ended_child())
        {
            watch.sample();
        }
    }

    /// Lists the limits and the hosts first, because they are few and nearly always matter.
    pub(crate) fn add_to_report(
        &self,
        report: &mut Report,
        gateway: Option<&GatewayLink>,
        limits: Option<&LimitEnforcer>,
    ) {
        if let Some(enforcer) = limits {
            report.add_denials(self.refusal_of_forks(enforcer));
        }
        if let Some(gateway) = gateway {
            let (before, now) = (&self.network_before, gateway.counts());
            report.add_denials(hosts::denials_since(before, &now, &self.command_line));
            report.unlisted_denials += now.unlisted_denials.saturating_sub(before.unlisted_denials);
        }
        let unstarted = self
            .program
            .as_deref()
            .filter(|_| report.cause == Cause::StartFailed);
        report.denials_recorded = match &self.query {
            Some(query) => query.add_to(report, unstarted),
            None => true,
        };
    }

    fn refusal_of_forks(&self, enforcer: &LimitEnforcer) -> Option<Denial> {
        let allow = format!("--pids {}", enforcer.limits.pids? * 2);
        let mut denial = Denial::new(DenialKind::Limit, "pids", Some(allow));
        denial.count = match &self.pids_watch {
            Some(watch) => watch.times_reached,
            None => enforcer
                .refused_forks()?
                .saturating_sub(self.refused_forks_before),
        };
        (denial.count > 0).then_some(denial)
    }
}

/// Nothing shows how much more the command would have taken, so twice the limit is suggested.
pub(crate) fn exceeded_limit(cause: Cause, limits: &Limits) -> Option<Denial> {
    let (name, doubled) = match cause {
        Cause::MemoryLimit => (
            "memory",
            format!("{}M", (limits.memory? * 2).div_ceil(1 << 20)),
        ),
        Cause::CpuLimit => (
            "cpu-time",
            format!("{}s", (limits.cpu_time? * 2).as_secs_f64()),
        ),
        _ => return None,
    };
    Some(Denial::new(
        DenialKind::Limit,
        name,
        Some(format!("--{name} {doubled}")),
    ))
}

fn command_line(workload: &Workload) -> String {
    let words = workload.argv.iter().map(|word| word.to_string_lossy());
    Vec::from_iter(words).join(" ")
}

fn path_of_program(workload: &Workload) -> Option<PathBuf> {
    let as_path = |text: &CString| PathBuf::from(OsStr::from_bytes(text.as_bytes()));
    let program = workload
        .argv
        .first()
        .filter(|it| it.as_bytes().contains(&b'/'))?;
    let cwd = workload.cwd.as_ref().map_or(Path::new("/").into(), as_path);
    Some(cwd.join(as_path(program)))
}
