//! From a specification to three running layers, or to the report of why not.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use boundary_report::Report;
use boundary_supervisor::driver::SupervisorTask;
use boundary_supervisor::evidence::Evidence;
use boundary_sys::error::Step;
use rustix::process::getpid;

use super::child::{Bystanders, Child};
use super::context::LaunchContext;
use super::{Below, Launcher};
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::runtime::confinement::Confinement;
use crate::runtime::containment::{ContainmentChoice, ForkSide};
use crate::runtime::init::{self, InitContext, Service};
use crate::runtime::limits::LimitEnforcer;
use crate::runtime::terminal::Terminal;
use crate::spec::{LiveSpec, Spec};
use crate::state::folder::StateFolder;
use crate::state::names;
use boundary_sandbox::{ProtectedFiles, Sandbox};

/// Runs a boundary to its end. An error means that there was not even a report to be written.
pub fn run(mut spec: Spec, Caller { descriptors, .. }: Caller) -> Result<Report> {
    let mut choice = ContainmentChoice::new(
        spec.containment,
        spec.sandbox.as_ref().map(|config| config.mode),
    );
    let mut context = match LaunchContext::new(&spec, &descriptors, choice.blank_report())? {
        Ok(context) => context,
        Err(report) => return Ok(report),
    };
    let state = spec.live.as_ref().map(|live| live.state.clone());
    // A stop in the state folder is for the boundary that we are about to be, and not a reason to refuse.
    let early_stop = context.stop_triggers.alarm();
    let (service, lock) = match spec
        .live
        .take()
        .map(|live| move_in(live, &mut context))
        .transpose()
    {
        Ok(live) => live.unzip(),
        Err(error) => return Ok(context.fail(error)),
    };
    context.begin();
    if let Some(cause) = early_stop {
        return Ok(context.stop_before_start(cause));
    }
    let mut confinement = match plan_confinement(&mut spec, state, &context.evidence) {
        Ok(confinement) => confinement,
        Err(error) => return Ok(context.fail(error)),
    };

    let shares_terminal = !spec.workload.argv.is_empty() && !spec.output.tty;
    let terminal;
    (terminal, confinement.gate) = shares_terminal
        .then(|| Terminal::share_with(&mut spec.workload, &descriptors))
        .flatten()
        .unzip();
    // PID 1 outlives all others, and has the last word on the container's other processes.
    let (is_init, bystanders) = (getpid().is_init(), Bystanders::note());
    let report = match choice.establish(&mut confinement) {
        Ok(ForkSide::Boundary { launcher, report }) => {
            drop((terminal, spec.ready, lock));
            let (mut evidence, signals) = context.hand_down();
            evidence.report = *report;
            evidence.sinks.retain(|_| !is_init);
            let Spec {
                workload,
                policy,
                output,
                ..
            } = spec;
            let task = SupervisorTask {
                workload: Ok(workload),
                descriptors,
                policy,
                output,
                job: None,
                evidence,
            };
            init::run(
                task,
                service,
                InitContext {
                    signals,
                    launcher,
                    confinement,
                    namespace: None,
                },
            )
        }
        Ok(ForkSide::Launcher {
            boundary,
            channel,
            report,
        }) => {
            descriptors.close_unlocked();
            drop((confinement.gate.take(), service));
            context.evidence.report = *report;
            if let Some(ready) = spec.ready.take()
                && !channel.is_closed()
            {
                let _ = rustix::io::write(ready, b".");
            }
            let below = Below::Child(Box::new(Child::new(boundary, spec.policy, bystanders)));
            Launcher::new(spec, context, channel, below, terminal).run()
        }
        Err(error) => {
            context.evidence.report = choice.blank_report();
            context.fail(error)
        }
    };
    confinement.clean_up();
    Ok(report)
}

fn plan_confinement(
    spec: &mut Spec,
    state: Option<PathBuf>,
    evidence: &Evidence,
) -> Result<Confinement> {
    let is_shared = state.is_some();
    let sandbox = spec.sandbox.take().map(|config| {
        let own = ProtectedFiles {
            hidden: state.into_iter().chain([names::names_folder()]).collect(),
            sealed: spec.evidence.events.iter().cloned().collect(),
            pinned: evidence
                .sinks
                .iter()
                .filter_map(|sink| sink.path()?.parent())
                .map(PathBuf::from)
                .collect(),
        };
        Sandbox::plan(config, &own)
    });
    let mut sandbox = sandbox.transpose()?;
    if let Some(sandbox) = &mut sandbox {
        sandbox.is_quiet = spec.evidence.quiet;
    }
    let limits = LimitEnforcer::plan(std::mem::take(&mut spec.limits), &spec.workload)?;
    Ok(Confinement {
        sandbox,
        limits,
        is_shared,
        ..Confinement::default()
    })
}

/// Takes the state folder. Returns our own hold on its lock too, since the launcher is the last to go.
fn move_in(
    LiveSpec {
        state,
        exec_timeout,
        overrides,
    }: LiveSpec,
    context: &mut LaunchContext,
) -> Result<(Service, OwnedFd)> {
    let folder = StateFolder::create(&state)?;
    let (lease, report, events) = folder.acquire()?;
    context.evidence.sinks.push(report);
    context.evidence.event_log.add_log(events);
    context.stop_triggers.watch_state(folder)?;
    let lock = lease.lock.try_clone().step("keep the lock")?;
    Ok((
        Service {
            lease,
            exec_timeout,
            overrides,
        },
        lock,
    ))
}
