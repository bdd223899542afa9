//! Checks the exit status and the report against what the round did and what the workload logged.

use boundary_tests::{Ending, Event, Exited, Killed, Report, TestContext};
use libc::{SIGKILL, SIGTERM};

use crate::plan::{EXIT_CODE, Fault, FaultKind, Layer, Mode, Plan, Request};

/// What a round saw from the outside.
#[derive(Debug)]
pub struct Observed {
    /// The fault, if its layer was alive to receive it.
    pub fault: Option<Fault>,
    pub ending: Ending,
    pub stderr: String,
}

/// Returns the layer that the fault killed, if it killed one.
pub fn killed_layer(fault: Option<Fault>) -> Option<Layer> {
    match fault {
        Some(fault) if fault.kind == FaultKind::Kill => Some(fault.layer),
        _ => None,
    }
}

/// Checks a finished round, and returns the report's cause. Panics if anything is false or missing.
pub fn check_round(ctx: &TestContext, plan: &Plan, observed: &Observed) -> String {
    let round = Round {
        ctx,
        plan,
        observed,
        killed: killed_layer(observed.fault),
        log: ctx.log("app"),
    };
    let stderr = &observed.stderr;
    round.require(
        !stderr.contains("panicked") && !stderr.contains("fixture:"),
        "a program failed",
    );

    // Parsing the event log fails on a torn line.
    let events = ctx.events();
    let died_early =
        plan.request == Request::Term && observed.ending == Killed(SIGTERM) && events.is_empty();
    // Only a process that dies before it has finished the report may leave the temporary file.
    let has_temporary_file = ctx.files().iter().any(|name| name.starts_with('.'));
    round.require(
        !has_temporary_file || round.killed.is_some() || died_early,
        "a temporary file is left",
    );

    if !ctx.has_report() {
        let lost_all_layers = round.lost_launcher() && ctx.is_init() && plan.mode != Mode::Exec;
        let died_before_start = (round.lost_launcher() || died_early) && !round.logged("started");
        round.require(lost_all_layers || died_before_start, "there is no report");
        return "no report".into();
    }
    let report = ctx.report();
    round.require(round.allows_cause(&report.cause), "the cause is false");
    round.require(report.survivor_count == 0, "a survivor is claimed");
    round.check_status(&report);
    round.require(
        round.killed.is_some() || agree_on_kill(&events, &report),
        "the events and the report disagree on KILL",
    );
    report.cause
}

fn agree_on_kill(events: &[Event], report: &Report) -> bool {
    let mut kills = events.iter().filter(|event| event.event == "escalated");
    if report.escalated {
        return kills.next().is_some();
    }
    // A layer above a late supervisor may send KILL to a process that is already exiting. That
    // KILL was sent but not needed, so nothing may have died of it.
    let endings = report.leftover_endings();
    kills.all(|event| event.layer != "supervisor")
        && endings.iter().all(|(_, signal)| *signal != Some("KILL"))
}

/// The facts of one round, which the report must agree with.
struct Round<'a> {
    ctx: &'a TestContext,
    plan: &'a Plan,
    observed: &'a Observed,
    killed: Option<Layer>,
    /// The lines that the workload logged.
    log: Vec<String>,
}

impl Round<'_> {
    #[track_caller]
    fn require(&self, holds: bool, complaint: &str) {
        assert!(holds, "{complaint}: {:?}", self.observed);
    }

    fn logged(&self, line: &str) -> bool {
        self.log.iter().any(|logged| logged == line)
    }

    fn lost_launcher(&self) -> bool {
        self.killed == Some(Layer::Launcher)
    }

    /// Returns whether something happened that justifies this cause.
    fn allows_cause(&self, cause: &str) -> bool {
        let lost_inner_layer = self.killed.is_some() && !self.lost_launcher();
        match cause {
            "exited" => self.logged("done"),
            "signal" => self.plan.request == Request::Term,
            "stop_file" => self.plan.request == Request::StopFile,
            "timeout" => self.plan.request == Request::Timeout,
            "launcher_lost" => self.lost_launcher(),
            "supervisor_lost" => lost_inner_layer,
            "start_failed" => lost_inner_layer && !self.logged("started"),
            _ => false,
        }
    }

    /// Checks that the report's status follows from its cause, and is the status that we saw.
    fn check_status(&self, report: &Report) {
        self.require(
            report.error.is_some() == (report.exit_status == 125),
            "the error and the status disagree",
        );
        let main_status = self.main_process_status(report);
        let expected = match report.cause.as_str() {
            "supervisor_lost" | "start_failed" => 125,
            "timeout" => 124,
            _ => main_status.unwrap_or(128 + SIGTERM),
        };
        self.require(
            report.exit_status == expected,
            "the status does not follow from the cause",
        );
        let actual = match self.observed.ending {
            Exited(code) => code,
            Killed(signal) => 128 + signal,
        };
        self.require(
            actual == expected || (self.lost_launcher() && actual == 128 + SIGKILL),
            "the status is not the report's",
        );
    }

    /// Returns the main process's status as the report gives it. Panics if the process cannot have
    /// ended that way.
    fn main_process_status(&self, report: &Report) -> Option<i32> {
        match report.main_process() {
            (Some(EXIT_CODE), None) if self.logged("done") || self.logged("stopped") => {
                Some(EXIT_CODE)
            }
            // The workload blocks TERM before it is ready.
            (None, Some("TERM")) if !self.ctx.exists("app.ready") => Some(128 + SIGTERM),
            (None, Some("KILL")) if report.escalated => Some(128 + SIGKILL),
            (None, None) if self.killed.is_some() || !self.logged("started") => None,
            _ => panic!(
                "the main process did not end like that: {:?}",
                self.observed
            ),
        }
    }
}
