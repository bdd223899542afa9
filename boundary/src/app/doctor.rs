//! `boundary doctor`: what this machine allows, found by trying it.

use std::fmt::Write;
use std::path::Path;

use boundary_report::{Containment, Report, SandboxLayer, SandboxMode};
use boundary_supervisor::tree::proc;
use boundary_sys::error::Step;
use boundary_sys::process;
use rustix::process::{PidfdFlags, WaitOptions, getpid, pidfd_open, waitpid};
use serde::Serialize;

use crate::error::{Error, Result};
use crate::runtime::confinement::Confinement;
use crate::runtime::containment::{ContainmentChoice, ForkSide};
use crate::runtime::launcher::stop_file;
use crate::runtime::limits;
use boundary_sandbox::Sandbox;

#[derive(Serialize)]
pub struct Findings {
    version: u32,
    /// What `auto` picks, if anything can be had.
    containment: Option<Containment>,
    reason: String,
    checks: Vec<Check>,
}

#[derive(Serialize)]
struct Check {
    name: &'static str,
    ok: bool,
    detail: String,
    advice: Option<String>,
}

impl Check {
    fn new(name: &'static str, tried: Result<()>, works: &str, advice: &str) -> Self {
        match tried {
            Ok(()) => Self {
                name,
                ok: true,
                detail: works.into(),
                advice: None,
            },
            Err(error) => Self {
                name,
                ok: false,
                detail: error.cause(),
                advice: Some(advice.into()),
            },
        }
    }
}

pub fn examine() -> Findings {
    let (containment, reason) =
        match try_out(ContainmentChoice::new(None, None), Confinement::default()) {
            Ok(report) => (report.containment, report.containment_reason),
            Err(error) => (None, error.to_string()),
        };
    let attempt = |containment| {
        try_out(
            ContainmentChoice::new(Some(containment), None),
            Confinement::default(),
        )
        .map(drop)
    };
    let namespace = attempt(Containment::Namespace);
    let namespace_advice = namespace.as_ref().err().map_or("", advise_on_namespace);
    let pidfd = pidfd_open(getpid(), PidfdFlags::empty())
        .map(drop)
        .step("open a pidfd");
    let notified = stop_file::notify(Path::new("/"))
        .map(drop)
        .step("watch a folder");
    let listed = proc::lists_children()
        .then_some(())
        .ok_or(Error::Refused("/proc does not list children".into()));
    let mut checks = vec![
        Check::new(
            "namespace",
            namespace,
            "a PID namespace with its own /proc can be set up",
            namespace_advice,
        ),
        Check::new(
            "subreaper",
            attempt(Containment::Subreaper),
            "orphans can be adopted and swept",
            "mount /proc",
        ),
        Check::new(
            "pidfd",
            pidfd.map_err(Error::from),
            "processes can be signalled and watched without a race",
            "use Linux 5.3 or later, and allow pidfd_open and pidfd_send_signal; --stop-with-parent needs them",
        ),
        Check::new(
            "child-lists",
            listed,
            "a stop reads only the command's own processes",
            "stops still work, by scanning /proc; a kernel with CONFIG_PROC_CHILDREN makes them faster",
        ),
        Check::new(
            "stop-file",
            notified.map_err(Error::from),
            "the kernel reports a new stop file at once",
            "stop files still work, within 20 ms; CONFIG_DNOTIFY and fs.dir-notify-enable=1 make them prompt",
        ),
    ];
    checks.extend(sandbox_checks(namespace_advice));
    checks.push(cgroup_check());
    Findings {
        version: 1,
        containment,
        reason,
        checks,
    }
}

/// Sets up a real boundary, which has nothing to run.
fn try_out(mut choice: ContainmentChoice, mut confinement: Confinement) -> Result<Report> {
    match choice.establish(&mut confinement)? {
        ForkSide::Boundary { .. } => process::exit(0),
        ForkSide::Launcher {
            boundary,
            report,
            channel,
        } => {
            waitpid(Some(boundary), WaitOptions::empty()).step("wait for the boundary")?;
            if channel.is_closed() {
                Err(Error::Refused("the boundary was killed".into()))
            } else {
                Ok(*report)
            }
        }
    }
}

fn sandbox_checks(namespace_advice: &str) -> Vec<Check> {
    use SandboxLayer as Layer;
    let newer = |kernel| format!("it takes Linux {kernel}; --sandbox=best-effort runs without it");
    let unless_namespace = |advice: String| {
        if namespace_advice.is_empty() {
            advice
        } else {
            namespace_advice.into()
        }
    };
    let allow = |kind| {
        unless_namespace(format!(
            "raise the sysctl user.max_{kind}_namespaces, or use --sandbox=best-effort"
        ))
    };
    let layers = [
        (Layer::Files, "sandbox-files", "read-only, private and hidden folders", unless_namespace(newer("5.12"))),
        (
            Layer::Overlay,
            "sandbox-overlay",
            "writes can be thrown away",
            "caches are read-only; load the overlay module".into(),
        ),
        (Layer::Network, "sandbox-network", "a private loopback", allow("net")),
        (Layer::Ipc, "sandbox-ipc", "private IPC", allow("ipc")),
        (Layer::Hostname, "sandbox-hostname", "a private host name", allow("uts")),
        (Layer::Seccomp, "sandbox-seccomp", "system calls are filtered", newer("with CONFIG_SECCOMP_FILTER")),
        (Layer::Landlock, "sandbox-landlock", "Landlock is enabled", newer("5.13, with landlock among its lsm=")),
        (
            Layer::UnixSockets,
            "sandbox-sockets",
            "no host Unix socket can be reached",
            "only the sockets that exist at the start are covered; --hide their folders, or use a newer kernel".into(),
        ),
    ];
    let confinement = Sandbox::trial()
        .map_err(Error::from)
        .map(|sandbox| Confinement {
            sandbox: Some(sandbox),
            ..Confinement::default()
        });
    let tried = confinement.and_then(|confinement| {
        try_out(
            ContainmentChoice::new(None, Some(SandboxMode::BestEffort)),
            confinement,
        )
    });
    let refusal = |layer| match &tried {
        Ok(report) => {
            let mut missing = report.sandbox.iter().flat_map(|sandbox| &sandbox.missing);
            let gap = missing.find(|gap| {
                gap.layer == layer || (layer, gap.layer) == (Layer::Overlay, Layer::Files)
            });
            gap.map(|gap| gap.reason.clone())
        }
        Err(error) => Some(error.to_string()),
    };
    let check = |(layer, name, works, advice): (_, _, _, String)| {
        Check::new(
            name,
            refusal(layer).map_or(Ok(()), |reason| Err(Error::Refused(reason))),
            works,
            &advice,
        )
    };
    layers.into_iter().map(check).collect()
}

fn cgroup_check() -> Check {
    let tried = limits::try_cgroup();
    let works = format!(
        "a cgroup can be made, with: {}",
        tried.as_deref().unwrap_or_default().join(", ")
    );
    let advice = format!(
        "--cpus is refused and the other limits fall back; {}",
        limits::HOW_TO_DELEGATE
    );
    Check::new("cgroup", tried.map(drop), &works, &advice)
}

fn advise_on_namespace(refusal: &Error) -> &'static str {
    let sysctl_is = |name: &str, value: &str| {
        std::fs::read_to_string(Path::new("/proc/sys").join(name))
            .is_ok_and(|text| text.trim() == value)
    };
    match refusal {
        Error::Unavailable { refusal, .. } if refusal.is(rustix::io::Errno::NOSPC) => {
            "raise the sysctls user.max_user_namespaces, user.max_pid_namespaces and user.max_mnt_namespaces"
        }
        _ if sysctl_is("kernel/unprivileged_userns_clone", "0") => {
            "set the sysctl kernel.unprivileged_userns_clone=1"
        }
        _ if sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1") => {
            "give this program an AppArmor profile with the rule `userns,`"
        }
        Error::Unavailable { refusal, .. } if refusal.step.contains("/proc") => {
            "parts of /proc are covered, as in a container: make boundary the entrypoint, or have the engine unmask /proc"
        }
        _ => {
            "in a container, make boundary the entrypoint or grant CAP_SYS_ADMIN; elsewhere, allow user namespaces"
        }
    }
}

impl Findings {
    pub fn render(&self, json: bool) -> String {
        if json {
            return serde_json::to_string(self).unwrap_or_default() + "\n";
        }
        let choice = self
            .containment
            .map_or("none".into(), |containment| containment.to_string());
        let mut text = format!("containment: {choice} ({})\n\n", self.reason);
        for Check {
            name,
            ok,
            detail,
            advice,
        } in &self.checks
        {
            let _ = writeln!(
                text,
                "  {:<4}{name:<18}{detail}",
                if *ok { "ok" } else { "no" }
            );
            if let Some(advice) = advice {
                let _ = writeln!(text, "{:24}-> {advice}", "");
            }
        }
        text
    }
}
