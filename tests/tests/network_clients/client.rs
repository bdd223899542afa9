//! Runs a client in a sandbox, with and without its allowance, and checks the evidence.

use std::time::{Duration, Instant};

use boundary_tests::live::ClientOutcome;
use boundary_tests::*;
use serde_json::Value;

use crate::servers::AUTHORITY;

/// The C library's words for a name that does not exist. A lookup that timed out has others.
pub(crate) const NO_SUCH_NAME: &str = "Name or service not known";
/// The words of curl's library, which git and Cargo use too.
pub(crate) const CURL_NO_SUCH_NAME: &str = "Could not resolve host";

/// This leaves a busy machine time to start the client, and is far less than a connection takes to
/// time out.
const REFUSAL_LIMIT: Duration = Duration::from_secs(10);

/// A shell script that needs one port of one host. It finds that host's name in `$HOST`.
pub(crate) struct Client<'a> {
    pub(crate) script: &'a str,
    pub(crate) port: u16,
    /// What it prints when it is allowed.
    pub(crate) output: &'a str,
    /// A part of its error when the host's name is refused.
    pub(crate) complaint: &'a str,
}

impl Client<'_> {
    /// Checks that the client fails without an allowance for the host, and works with one.
    #[track_caller]
    pub(crate) fn assert_needs(&self, ctx: &TestContext, host: &str) {
        let (script, port) = (format!("HOST={host}\n{}", self.script), self.port);
        let refused = sandboxed(ctx, "--allow-host example.net:*", &script);
        assert_fails_at_once(refused, self.complaint);
        assert_evidence(ctx, &[], &[&format!("{host} not_allowed")]);

        let rule = match port {
            80 | 443 => format!("--allow-host {host}"),
            _ => format!("--allow-host {host}:{port}"),
        };
        assert_eq!(sandboxed(ctx, &rule, &script).output(), self.output);
        assert_evidence(ctx, &[&format!("{host}:{port}")], &[]);
    }
}

/// Prepares a script in a sandbox with these options.
pub(crate) fn sandboxed<'ctx>(ctx: &'ctx TestContext, options: &str, script: &str) -> Launch<'ctx> {
    let command = ctx.run(&format!("--sandbox --quiet {options} -- sh -ec"));
    trusting_authority(ctx, command.args([script]))
}

/// Names the test's certificate authority as a user would name a company's.
pub(crate) fn trusting_authority<'ctx>(
    ctx: &TestContext,
    mut command: Launch<'ctx>,
) -> Launch<'ctx> {
    for variable in [
        "CARGO_HTTP_CAINFO",
        "CURL_CA_BUNDLE",
        "GIT_SSL_CAINFO",
        "NODE_EXTRA_CA_CERTS",
        "SSL_CERT_FILE",
    ] {
        command = command.env(variable, ctx.path(AUTHORITY));
    }
    command
}

/// Checks that the command soon fails, with this text in its error.
#[track_caller]
pub(crate) fn assert_fails_at_once(command: Launch, complaint: &str) {
    let started = Instant::now();
    let ClientOutcome { ending, stderr, .. } = command.finish_client();
    let elapsed = started.elapsed();
    assert!(matches!(ending, Exited(1..)), "{ending:?}");
    assert!(stderr.contains(complaint), "no {complaint:?} in {stderr}");
    assert!(elapsed < REFUSAL_LIMIT, "the refusal took {elapsed:?}");
}

/// Checks that the latest run's report lists exactly these destinations and refusals.
#[track_caller]
pub(crate) fn assert_evidence(ctx: &TestContext, allowed: &[&str], denied: &[&str]) {
    assert_eq!(evidence(ctx, "report.json", "allowed"), allowed);
    assert_eq!(evidence(ctx, "report.json", "denied"), denied);
}

/// Returns a list of a report's `network`, with each entry as `HOST[:PORT] [REASON]`.
#[track_caller]
pub(crate) fn evidence(ctx: &TestContext, report: &str, list: &str) -> Vec<String> {
    let network = &serde_json::from_str::<Value>(&ctx.read(report)).unwrap()["network"];
    assert_eq!(network["gateway_lost"], false);
    let entries = network[list].as_array().unwrap();
    entries.iter().map(describe).collect()
}

fn describe(entry: &Value) -> String {
    let mut text = entry["host"].as_str().unwrap().to_owned();
    if let Some(port) = entry["port"].as_u64() {
        text += &format!(":{port}");
    }
    if let Some(reason) = entry["reason"].as_str() {
        text += &format!(" {reason}");
    }
    text
}
