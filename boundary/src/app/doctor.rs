//! Implements `boundary doctor`, which finds what this machine allows by trying it.

use std::fmt::Write;
use std::path::Path;

use boundary_report::{Containment, Exit, Report, SandboxLayer, SandboxMode};
use boundary_sandbox::Sandbox;
use boundary_supervisor::tree::proc;
use boundary_sys::error::Step;
use boundary_sys::process;
use rustix::process::{PidfdFlags, WaitOptions, getpid, pidfd_open, waitpid};
use serde::Serialize;

use super::output::{Format, json_line, print};
use crate::error::{Error, Result, refuse};
use crate::runtime::boundary_fork::{ForkSide, fork_boundary};
use crate::runtime::caller::Caller;
use crate::runtime::confinement::Confinement;
use crate::runtime::containment::ContainmentChoice;
use crate::runtime::launcher;
use crate::runtime::limits;

/// The results of all checks. `--json` prints this struct.
#[derive(Serialize)]
struct Diagnosis {
    version: u32,
    /// The containment that `auto` picks, if any is available.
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
    /// Makes a check that shows `success` if the probe succeeded, and otherwise the error and
    /// `advice`.
    fn new<T>(name: &'static str, probe: Result<T>, success: &str, advice: &str) -> Self {
        match probe {
            Ok(_) => Self {
                name,
                ok: true,
                detail: success.into(),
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

pub(super) fn run(format: Format, caller: &Caller) -> Result<Exit> {
    let diagnosis = run_checks();
    match format {
        Format::Json => print(json_line(&diagnosis), caller),
        Format::Text => print(diagnosis.to_text(), caller),
    }
}

fn run_checks() -> Diagnosis {
    let (containment, reason) = match probe_containment(None) {
        Ok(report) => (report.containment, report.containment_reason),
        Err(error) => (None, error.to_string()),
    };
    let namespace = probe_containment(Some(Containment::Namespace));
    let namespace_advice = namespace.as_ref().err().map(advise_on_namespace);
    let mut checks = vec![
        Check::new(
            "namespace",
            namespace,
            "a PID namespace with its own /proc can be set up",
            namespace_advice.unwrap_or_default(),
        ),
        Check::new(
            "subreaper",
            probe_containment(Some(Containment::Subreaper)),
            "orphans can be adopted and swept",
            "mount /proc",
        ),
        Check::new(
            "pidfd",
            probe_pidfd(),
            "processes can be signalled and watched without a race",
            "use Linux 5.3 or later, and allow pidfd_open and pidfd_send_signal; \
             --stop-with-parent needs them",
        ),
        Check::new(
            "child-lists",
            probe_child_lists(),
            "a stop reads only the command's own processes",
            "stops still work, by scanning /proc; a kernel with CONFIG_PROC_CHILDREN makes them \
             faster",
        ),
        Check::new(
            "stop-file",
            probe_folder_notification(),
            "the kernel reports a new stop file at once",
            "stop files still work, within 20 ms; CONFIG_DNOTIFY and fs.dir-notify-enable=1 make \
             them prompt",
        ),
    ];
    checks.extend(sandbox_checks(namespace_advice));
    checks.push(cgroup_check());
    Diagnosis {
        version: 1,
        containment,
        reason,
        checks,
    }
}

fn probe_pidfd() -> Result<()> {
    pidfd_open(getpid(), PidfdFlags::empty()).step("open a pidfd")?;
    Ok(())
}

fn probe_child_lists() -> Result<()> {
    if !proc::lists_children() {
        refuse!("/proc does not list children");
    }
    Ok(())
}

fn probe_folder_notification() -> Result<()> {
    launcher::watch_folder(Path::new("/")).step("watch a folder")?;
    Ok(())
}

fn probe_containment(containment: Option<Containment>) -> Result<Report> {
    probe_boundary(
        ContainmentChoice::new(containment, None),
        Confinement::default(),
    )
}

fn probe_sandbox() -> Result<Report> {
    let confinement = Confinement::with_sandbox(Sandbox::trial()?);
    let choice = ContainmentChoice::new(None, Some(SandboxMode::BestEffort));
    probe_boundary(choice, confinement)
}

/// Sets up a real boundary that exits at once, and returns the report of its set-up.
fn probe_boundary(mut choice: ContainmentChoice, mut confinement: Confinement) -> Result<Report> {
    match fork_boundary(&mut choice, &mut confinement)? {
        ForkSide::Boundary { .. } => process::exit(0),
        ForkSide::Launcher {
            boundary,
            report,
            channel,
        } => {
            waitpid(Some(boundary), WaitOptions::empty()).step("wait for the boundary")?;
            if channel.is_closed() {
                refuse!("the boundary was killed");
            }
            Ok(*report)
        }
    }
}

/// Checks each layer of the sandbox. If no namespace can be made at all, `namespace_advice`
/// replaces the advice for the layers that need one.
fn sandbox_checks(namespace_advice: Option<&str>) -> Vec<Check> {
    let needs_linux =
        |kernel| format!("it takes Linux {kernel}; --sandbox=best-effort runs without it");
    let raise_limit = |kind| match namespace_advice {
        Some(advice) => advice.to_owned(),
        None => {
            format!("raise the sysctl user.max_{kind}_namespaces, or use --sandbox=best-effort")
        }
    };
    let probe = probe_sandbox();
    let enforces = |layer| require_layer(&probe, layer);
    vec![
        Check::new(
            "sandbox-files",
            enforces(SandboxLayer::Files),
            "read-only, private and hidden folders",
            namespace_advice.unwrap_or(&needs_linux("5.12")),
        ),
        Check::new(
            "sandbox-overlay",
            enforces(SandboxLayer::Overlay),
            "writes can be thrown away",
            "caches are read-only; load the overlay module",
        ),
        Check::new(
            "sandbox-network",
            enforces(SandboxLayer::Network),
            "a private loopback",
            &raise_limit("net"),
        ),
        Check::new(
            "sandbox-ipc",
            enforces(SandboxLayer::Ipc),
            "private IPC",
            &raise_limit("ipc"),
        ),
        Check::new(
            "sandbox-hostname",
            enforces(SandboxLayer::Hostname),
            "a private host name",
            &raise_limit("uts"),
        ),
        Check::new(
            "sandbox-seccomp",
            enforces(SandboxLayer::Seccomp),
            "system calls are filtered",
            &needs_linux("with CONFIG_SECCOMP_FILTER"),
        ),
        Check::new(
            "sandbox-landlock",
            enforces(SandboxLayer::Landlock),
            "Landlock is enabled",
            &needs_linux("5.13, with landlock among its lsm="),
        ),
        Check::new(
            "sandbox-sockets",
            enforces(SandboxLayer::UnixSockets),
            "no host Unix socket can be reached",
            "only the sockets that exist at the start are covered; --hide their folders, or use a \
             newer kernel",
        ),
    ]
}

/// Fails with the reason why the probe's sandbox lacked this layer, if it did.
fn require_layer(probe: &Result<Report>, layer: SandboxLayer) -> Result<()> {
    let report = match probe {
        Ok(report) => report,
        Err(error) => refuse!("{error}"),
    };
    let Some(sandbox) = &report.sandbox else {
        return Ok(());
    };
    for gap in &sandbox.missing {
        // An overlay is a mount, so it is missing whenever the mounts are.
        let lacks_mounts = layer == SandboxLayer::Overlay && gap.layer == SandboxLayer::Files;
        if gap.layer == layer || lacks_mounts {
            refuse!("{}", gap.reason);
        }
    }
    Ok(())
}

fn cgroup_check() -> Check {
    let probe = limits::try_cgroup();
    let controllers = probe.as_deref().unwrap_or_default().join(", ");
    let success = format!("a cgroup can be made, with: {controllers}");
    let advice = format!(
        "--cpus is refused and the other limits fall back; {}",
        limits::HOW_TO_DELEGATE
    );
    Check::new("cgroup", probe, &success, &advice)
}

/// Returns the likeliest cure for a namespace that was refused.
fn advise_on_namespace(refusal: &Error) -> &'static str {
    let sysctl_is = |name: &str, value: &str| {
        std::fs::read_to_string(Path::new("/proc/sys").join(name))
            .is_ok_and(|text| text.trim() == value)
    };
    match refusal {
        Error::Unavailable { refusal, .. } if refusal.is(rustix::io::Errno::NOSPC) => {
            "raise the sysctls user.max_user_namespaces, user.max_pid_namespaces and \
             user.max_mnt_namespaces"
        }
        _ if sysctl_is("kernel/unprivileged_userns_clone", "0") => {
            "set the sysctl kernel.unprivileged_userns_clone=1"
        }
        _ if sysctl_is("kernel/apparmor_restrict_unprivileged_userns", "1") => {
            "give this program an AppArmor profile with the rule `userns,`"
        }
        Error::Unavailable { refusal, .. } if refusal.step.contains("/proc") => {
            "parts of /proc are covered, as in a container: make boundary the entrypoint, or \
             have the engine unmask /proc"
        }
        _ => {
            "in a container, make boundary the entrypoint or grant CAP_SYS_ADMIN; elsewhere, allow \
             user namespaces"
        }
    }
}

impl Diagnosis {
    fn to_text(&self) -> String {
        let containment = match self.containment {
            Some(containment) => containment.to_string(),
            None => "none".into(),
        };
        let mut text = format!("containment: {containment} ({})\n\n", self.reason);
        for check in &self.checks {
            let verdict = if check.ok { "ok" } else { "no" };
            let _ = writeln!(text, "  {verdict:<4}{:<18}{}", check.name, check.detail);
            if let Some(advice) = &check.advice {
                let _ = writeln!(text, "{:24}-> {advice}", "");
            }
        }
        text
    }
}
