//! Checks the filtered network, workspaces and images by making a whole run with each. The command
//! is our own `--version`, and the network has no rules, so nothing is looked up or sent.

use std::path::Path;
use std::process::{Command, Stdio};

use boundary_image::Store;
use boundary_report::Report;
use boundary_sys::error::Step;
use tempfile::TempDir;

use crate::error::{Result, refuse};

const OWN_PROGRAM: &str = "/proc/self/exe";

/// The mode is best-effort because the sandbox's other layers have checks of their own.
const TRIAL: &str = "run --quiet --sandbox=best-effort --cwd=/ --timeout=30s --report=/dev/stdout";

const USUAL_CURE: &str = "it takes a network namespace in which nftables can be configured; the \
                          kernel's log says if a security module refused";

pub(super) fn probe_filtered_network() -> Result<()> {
    let report = report_of(trial().args(["--net=filtered", "--read=/"]))?;
    match &report.network {
        Some(network) if network.gateway_lost => refuse!("the gateway died after its set-up"),
        Some(_) => Ok(()),
        None => failure_of(report),
    }
}

/// The image is an empty folder. Before Linux 6.6 its writes are kept in the store, so the trial
/// gets a store of its own on the same file system.
pub(super) fn probe_image() -> Result<()> {
    let folder = tempfile::tempdir().step("make a temporary folder")?;
    let cache = Store::location().and_then(|store| temporary_folder_near(&store).ok());
    let mut trial = trial();
    trial.arg("--image").arg(folder.path());
    if let Some(cache) = &cache {
        trial.env("XDG_CACHE_HOME", cache.path());
    }
    let report = report_of(&mut trial)?;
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
    let storage = temporary_folder_near(&named)?;
    let workspace = storage.path().join("workspace");
    let report = report_of(trial().args(["--read=/", "--workspace"]).arg(&workspace));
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

/// Makes a temporary folder in the nearest folder that exists on the way to `path`.
fn temporary_folder_near(path: &Path) -> Result<TempDir> {
    let existing = path.ancestors().find(|above| above.is_dir());
    let existing = existing.unwrap_or(path);
    let made = tempfile::tempdir_in(existing);
    Ok(made.step_with(|| format!("make a temporary folder in {existing:?}"))?)
}

/// Begins the command line of a trial run. The caller adds its options.
fn trial() -> Command {
    let mut command = Command::new(OWN_PROGRAM);
    command.args(TRIAL.split_whitespace());
    command
}

fn report_of(trial: &mut Command) -> Result<Report> {
    let output = trial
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
