//! Checks the filtered network by making a whole run that has one. It has no rules, and its command
//! is our own `--version`, so nothing is looked up or sent.

use std::process::{Command, Stdio};

use boundary_report::Report;
use boundary_sys::error::Step;

use crate::error::{Result, refuse};

const OWN_PROGRAM: &str = "/proc/self/exe";

/// The mode is best-effort because the sandbox's other layers have checks of their own.
const TRIAL: &str = "run --quiet --sandbox=best-effort --net=filtered --read=/ --cwd=/ \
                     --timeout=30s --report=/dev/stdout";

const USUAL_CURE: &str = "it takes a network namespace in which nftables can be configured; the \
                          kernel's log says if a security module refused";

pub(super) fn probe_filtered_network() -> Result<()> {
    let output = Command::new(OWN_PROGRAM)
        .args(TRIAL.split_whitespace())
        .args(["--", OWN_PROGRAM, "--version"])
        .stdin(Stdio::null())
        .output()
        .step("start a trial run")?;
    let Ok(report) = serde_json::from_str::<Report>(&last_line(&output.stdout)) else {
        // A run that is refused for its settings, such as a proxy variable, has no report.
        let message = last_line(&output.stderr);
        match message.strip_prefix("boundary: ") {
            Some(error) => refuse!("{error}"),
            None => refuse!("a trial run left no report ({})", output.status),
        }
    };
    match (report.network, report.error) {
        (Some(network), _) if network.gateway_lost => refuse!("the gateway died after its set-up"),
        (Some(_), _) => Ok(()),
        (None, Some(error)) => refuse!("{error}"),
        (None, None) => refuse!("a trial run ended before its set-up did: {}", report.cause),
    }
}

/// Splits an error of the trial run into its cause and its cure.
pub(super) fn cause_and_cure(error: &str) -> (&str, &str) {
    error.split_once("; ").unwrap_or((error, USUAL_CURE))
}

fn last_line(output: &[u8]) -> String {
    let text = String::from_utf8_lossy(output);
    text.lines().last().unwrap_or_default().to_owned()
}
