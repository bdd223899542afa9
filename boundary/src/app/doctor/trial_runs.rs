//! Checks the filtered network, workspaces and images by making a whole run with each. The command
//! is our own `--version`, and the network has no rules, so nothing is looked up or sent.

use std::ffi::OsString;
use std::process::{Command, Stdio};

use boundary_report::Report;
use boundary_sys::error::Step;

use crate::error::{Result, refuse};

const OWN_PROGRAM: &str = "/proc/self/exe";

/// The mode is best-effort because the sandbox's other layers have checks of their own.
const TRIAL: &str = "run --quiet --sandbox=best-effort --cwd=/ --timeout=30s --report=/dev/stdout";

const USUAL_CURE: &str = "it takes a network namespace in which nftables can be configured; the \
                          kernel's log says if a security module refused";

pub(super) fn probe_filtered_network() -> Result<()> {
    let report = run_trial(&["--net=filtered".into(), "--read=/".into()])?;
    match &report.network {
        Some(network) if network.gateway_lost => refuse!("the gateway died after its set-up"),
        Some(_) => Ok(()),
        None => failure_of(report),
    }
}

/// The image is an empty folder, so the store is not touched.
pub(super) fn probe_image() -> Result<()> {
    let folder = tempfile::tempdir().step("make a temporary folder")?;
    let report = run_trial(&["--image".into(), folder.path().into()])?;
    match report.image {
        Some(_) => Ok(()),
        None => failure_of(report),
    }
}

/// The workspace is on the file system of the named ones, whose own folder is not touched.
pub(super) fn probe_workspace() -> Result<()> {
    let Some(named) = boundary_workspace::named_workspaces_folder() else {
        refuse!("neither HOME nor XDG_STATE_HOME is set");
    };
    let existing = named.ancestors().find(|above| above.is_dir());
    let existing = existing.unwrap_or(&named);
    let storage = tempfile::tempdir_in(existing)
        .step_with(|| format!("make a temporary folder in {existing:?}"))?;
    let workspace = storage.path().join("workspace");
    let report = run_trial(&[
        "--read=/".into(),
        "--workspace".into(),
        workspace.clone().into(),
    ]);
    // The kernel leaves folders in there that only this can remove.
    let mut removal = Command::new(OWN_PROGRAM);
    let _ = removal
        .args(["workspace", "remove"])
        .arg(workspace)
        .output();
    let report = report?;
    match report.sandbox {
        Some(_) => Ok(()),
        None => failure_of(report),
    }
}

fn run_trial(options: &[OsString]) -> Result<Report> {
    let output = Command::new(OWN_PROGRAM)
        .args(TRIAL.split_whitespace())
        .args(options)
        .args(["--", OWN_PROGRAM, "--version"])
        .stdin(Stdio::null())
        .output()
        .step("start a trial run")?;
    if let Ok(report) = serde_json::from_str(&last_line(&output.stdout)) {
        return Ok(report);
    }
    // A run that is refused for its settings, such as a proxy variable, has no report.
    match last_line(&output.stderr).strip_prefix("boundary: ") {
        Some(error) => refuse!("{error}"),
        None => refuse!("a trial run left no report ({})", output.status),
    }
}

fn failure_of(report: Report) -> Result<()> {
    match report.error {
        Some(error) => refuse!("{error}"),
        None => refuse!("a trial run ended before its set-up did: {}", report.cause),
    }
}

/// Splits an error of a trial run into its cause and its cure, which by default is the network's.
pub(super) fn cause_and_cure(error: &str) -> (&str, &str) {
    error.split_once("; ").unwrap_or((error, USUAL_CURE))
}

fn last_line(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    text.lines().last().unwrap_or_default().to_owned()
}
