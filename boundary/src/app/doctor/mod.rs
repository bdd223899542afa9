//! Implements `boundary doctor`, which finds what this machine allows by trying it.

mod advice;
mod probes;
mod trial_runs;

use std::fmt::Write;

use boundary_report::{Containment, Exit, Report, SandboxLayer};
use rustix::io::Errno;
use serde::Serialize;

use self::probes::{
    probe_child_lists, probe_containment, probe_folder_notification, probe_pidfd, probe_sandbox,
};
use self::trial_runs::{cause_and_cure, probe_filtered_network, probe_image, probe_workspace};
use super::output::{Format, json_line, print};
use crate::error::{Error, Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::limits;
use crate::runtime::restrictions::Restrictions;
use crate::spec::id_range;

const APPARMOR_PROFILE: &str = include_str!("../../../apparmor/boundary");

/// The name of the check that the filtered network builds on.
const PRIVATE_NETWORK: &str = "sandbox-network";

/// The name of the check that workspaces and images build on.
const SANDBOX_FILES: &str = "sandbox-files";

/// The column at which the text shows a check's detail and advice.
const DETAIL_COLUMN: usize = 24;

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

pub(super) fn print_apparmor_profile(caller: &Caller) -> Result<Exit> {
    print(APPARMOR_PROFILE, caller)
}

fn run_checks() -> Diagnosis {
    let restrictions = Restrictions::inspect();
    let (containment, reason) = match probe_containment(None) {
        Ok(report) => (report.containment, report.containment_reason),
        Err(error) => (None, error.to_string()),
    };
    let namespace = probe_containment(Some(Containment::Namespace));
    let namespace_advice = advise_on_namespace(&namespace, &restrictions);
    let mut checks = vec![
        Check::new(
            "namespace",
            namespace,
            "a PID namespace with its own /proc can be set up",
            &namespace_advice,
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
            &format!(
                "--stop-with-parent and the libraries need it; {}",
                advice::for_system_call("5.3", &restrictions)
            ),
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
    checks.extend(sandbox_checks(&restrictions));
    checks.push(filtered_network_check(&checks));
    checks.push(workspace_check(&checks));
    checks.extend(image_checks(&checks));
    checks.push(cgroup_check());
    Diagnosis {
        version: 1,
        containment,
        reason,
        checks,
    }
}

/// Checks each layer of the sandbox. If the namespaces or the mounts are refused, the cure for that
/// replaces the advice for each layer that needs them.
fn sandbox_checks(restrictions: &Restrictions) -> Vec<Check> {
    let mut probe = probe_sandbox(Some(Containment::Namespace));
    let mut common_advice = None;
    if probe.is_err() {
        common_advice = Some(advise_on_namespace(&probe, restrictions));
        probe = probe_sandbox(None);
    }
    let common_advice = common_advice.as_deref();
    let needs_linux = |kernel| {
        let advice = advice::for_system_call(kernel, restrictions);
        format!("{advice}; --sandbox=best-effort runs without it")
    };
    let enforces = |layer| require_layer(&probe, layer);
    let check_namespace = |name, layer, kind, success| {
        let probe = enforces(layer);
        let advice = match (&probe, common_advice) {
            (Err(error), None) => advice::for_namespace(kind, &error.cause(), restrictions),
            (_, advice) => advice.unwrap_or_default().to_owned(),
        };
        Check::new(name, probe, success, &advice)
    };
    vec![
        Check::new(
            SANDBOX_FILES,
            enforces(SandboxLayer::Files),
            "read-only, private and hidden folders",
            common_advice.unwrap_or_default(),
        ),
        Check::new(
            "sandbox-overlay",
            enforces(SandboxLayer::Overlay),
            "writes can be thrown away",
            common_advice.unwrap_or(
                "it takes the host's overlay module, or caches are read-only; an ordinary user \
                 needs Linux 6.6 to replace folders in one",
            ),
        ),
        check_namespace(
            PRIVATE_NETWORK,
            SandboxLayer::Network,
            "net",
            "a private loopback",
        ),
        check_namespace("sandbox-ipc", SandboxLayer::Ipc, "ipc", "private IPC"),
        check_namespace(
            "sandbox-hostname",
            SandboxLayer::Hostname,
            "uts",
            "a private host name",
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

/// The filtered network needs the sandbox's private one, so the cure for that comes first.
fn filtered_network_check(earlier: &[Check]) -> Check {
    let success = "hosts can be allowed, and ports published";
    let mut check = Check::new("filtered-network", probe_filtered_network(), success, "");
    if !check.ok {
        let (cause, cure) = cause_and_cure(&check.detail);
        check.advice = Some(
            advice_of(earlier, PRIVATE_NETWORK)
                .unwrap_or(cure)
                .to_owned(),
        );
        check.detail = cause.to_owned();
    }
    check
}

fn advice_of<'a>(checks: &'a [Check], name: &str) -> Option<&'a str> {
    let check = checks.iter().find(|check| check.name == name)?;
    check.advice.as_deref()
}

fn workspace_check(earlier: &[Check]) -> Check {
    let advice = advice_of(earlier, SANDBOX_FILES).unwrap_or(
        "--workspace NAME is refused; it takes the host's overlay module, and XDG_STATE_HOME or \
         else HOME on ext4, XFS or Btrfs",
    );
    let success = "a workspace can keep a run's changes";
    let mut check = Check::new("workspace", probe_workspace(), success, advice);
    check.detail = cause_and_cure(&check.detail).0.to_owned();
    check
}

fn image_checks(earlier: &[Check]) -> [Check; 2] {
    let advice = advice_of(earlier, SANDBOX_FILES).unwrap_or(
        "--image is refused; it takes a user namespace, for root too, and the host's overlay module",
    );
    let range = id_range::find().map_err(|reason| Error::Refused(reason.into()));
    [
        Check::new(
            "image",
            probe_image(),
            "an image can be run, as root inside",
            advice,
        ),
        Check::new(
            "image-ids",
            range,
            "an image has users and groups of its own",
            "changes of owner and user are pretended; install newuidmap (Debian's uidmap), and run \
             `sudo usermod --add-subuids FIRST-LAST --add-subgids FIRST-LAST $USER` with 65,536 ids \
             that /etc/subuid gives nobody else",
        ),
    ]
}

fn cgroup_check() -> Check {
    let probe = limits::try_cgroup();
    let controllers = probe.as_deref().unwrap_or_default().join(", ");
    let success = format!("a cgroup can be made, with: {controllers}");
    let advice = format!(
        "--cpus is refused and the other limits fall back; {}",
        limits::how_to_delegate()
    );
    Check::new("cgroup", probe, &success, &advice)
}

/// Returns the cure for a probe whose namespaces or mounts were refused.
fn advise_on_namespace(probe: &Result<Report>, restrictions: &Restrictions) -> String {
    match probe {
        Ok(_) => String::new(),
        Err(Error::Step(refusal)) if refusal.is(Errno::NOSYS) => {
            advice::for_system_call("5.12", restrictions)
        }
        Err(Error::Unavailable { refusal, .. } | Error::Step(refusal)) => {
            advice::for_refusal(refusal, restrictions)
        }
        Err(Error::Refused(_)) => "--containment subreaper needs no namespace".into(),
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
            let Some(advice) = &check.advice else {
                continue;
            };
            let indent = " ".repeat(DETAIL_COLUMN);
            let first = self
                .checks
                .iter()
                .find(|other| other.advice == check.advice);
            let advice = match first {
                Some(first) if first.name != check.name => format!("as for {}", first.name),
                _ => advice.replace('\n', &format!("\n{indent}   ")),
            };
            let _ = writeln!(text, "{indent}-> {advice}");
        }
        text
    }
}
