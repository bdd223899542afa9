//! Holds the status and the report against what the round did, and what the workload says of itself.

use boundary_tests::{Ending, Exited, Killed, TestContext};
use libc::{SIGKILL, SIGTERM};

use crate::plan::{Blow, Door, EXIT_CODE, Layer, Plan, Request};
use crate::round::killed;

#[derive(Debug)]
pub struct Seen {
    /// The blow, if it found its layer.
    pub blow: Option<Blow>,
    pub ending: Ending,
    pub stderr: String,
}

/// Returns the cause.
pub fn examine(ctx: &TestContext, plan: &Plan, seen: &Seen) -> String {
    let check = |holds: bool, fault: &str| assert!(holds, "{fault}: {seen:?}");
    let victim = killed(seen.blow);
    let lost_launcher = victim == Some(Layer::Launcher);
    let lost_inner = victim.is_some() && !lost_launcher;
    let log = ctx.log("app");
    let logged = |line: &str| log.iter().any(|it| it == line);

    check(
        !seen.stderr.contains("panicked") && !seen.stderr.contains("fixture:"),
        "a program failed",
    );
    // Only KILL in the midst of writing the report may leave its draft.
    let died_early =
        plan.request == Request::Term && seen.ending == Killed(SIGTERM) && ctx.events().is_empty();
    let has_draft = ctx.files().iter().any(|name| name.starts_with('.'));
    check(
        !has_draft || victim.is_some() || died_early,
        "a temporary file is left",
    );
    // This fails on a torn line.
    let events = ctx.events();

    if !ctx.has_report() {
        let took_all_layers = lost_launcher && ctx.is_init() && plan.door != Door::Exec;
        let was_alone = (lost_launcher || died_early) && !logged("started");
        check(took_all_layers || was_alone, "there is no report");
        return "no report".into();
    }
    let claims = ctx.report();
    let cause = claims.cause.as_str();
    let is_true = match cause {
        "exited" => logged("done"),
        "signal" => plan.request == Request::Term,
        "stop_file" => plan.request == Request::StopFile,
        "timeout" => plan.request == Request::Timeout,
        "launcher_lost" => lost_launcher,
        "supervisor_lost" => lost_inner,
        "start_failed" => lost_inner && !logged("started"),
        _ => false,
    };
    check(is_true, "the cause is false");
    check(claims.survivor_count == 0, "a survivor is claimed");
    check(
        claims.error.is_some() == (claims.exit_status == 125),
        "the error and the status disagree",
    );

    let own_status = match (claims.exit_code, claims.signal.as_deref()) {
        (Some(EXIT_CODE), None) if logged("done") || logged("stopped") => Some(EXIT_CODE),
        // The workload blocks TERM before it is ready.
        (None, Some("TERM")) if !ctx.exists("app.ready") => Some(128 + SIGTERM),
        (None, Some("KILL")) if claims.escalated => Some(128 + SIGKILL),
        (None, None) if victim.is_some() || !logged("started") => None,
        _ => panic!("the main process did not end like that: {seen:?}"),
    };
    let status = match cause {
        "supervisor_lost" | "start_failed" => 125,
        "timeout" => 124,
        _ => own_status.unwrap_or(128 + SIGTERM),
    };
    check(
        claims.exit_status == status,
        "the status does not follow from the cause",
    );
    let shown = match seen.ending {
        Exited(code) => code,
        Killed(signal) => 128 + signal,
    };
    check(
        shown == status || lost_launcher && shown == 128 + SIGKILL,
        "the status is not the report's",
    );
    let escalated = events.iter().any(|event| event.event == "escalated");
    check(
        victim.is_some() || escalated == claims.escalated,
        "the events and the report disagree on KILL",
    );
    claims.cause
}
