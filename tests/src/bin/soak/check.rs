//! Checks the exit status and the report against what the round did and what the workload logged.

use boundary_tests::{Ending, Event, Exited, Killed, Report};
use libc::{SIGKILL, SIGTERM};
use serde_json::Value;

use crate::command_line::EXIT_CODE;
use crate::host::Host;
use crate::network::Traffic;
use crate::plan::{Mode, Plan, Request, Shortage, Target};
use crate::timeline::Happened;

/// What a round saw from the outside.
#[derive(Debug)]
pub struct Observed {
    pub happened: Happened,
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
    pub traffic: Traffic,
}

/// Checks a finished round, and returns the report's cause. Panics if anything is false or missing.
pub fn check_evidence(host: &Host, plan: &Plan, observed: &Observed) -> String {
    let round = Round {
        host,
        plan,
        observed,
        log: host.workload_log(),
        // Parsing the event log fails on a torn line.
        events: host.ctx.events(),
    };
    let stderr = &observed.stderr;
    round.require(
        !stderr.contains("panicked") && !stderr.contains("fixture:"),
        "a program failed",
    );
    let text = if plan.is_report_piped {
        observed.stdout.clone()
    } else {
        host.ctx.read("report.json")
    };
    if plan.parts.network {
        round.check_network(&text);
    }
    if text.is_empty() {
        round.require(round.may_lack_report(), "there is no report");
        return "no report".into();
    }
    round.require(text.lines().count() == 1, "the report is written twice");
    let report = Report::parse(&text);
    round.require(round.allows_cause(&report.cause), "the cause is false");
    round.require(report.survivor_count == 0, "a survivor is claimed");
    round.check_status(&report);
    let has_all_events = observed.happened.killed().is_none() && !round.is_disk_full();
    // The launcher of a held boundary logs its KILL in the state folder.
    let state_events = Event::parse_log(&host.ctx.read("state/events.jsonl"));
    let events = round.events.iter().chain(&state_events);
    round.require(
        !has_all_events || agree_on_kill(events, &report),
        "the events and the report disagree on KILL",
    );
    if report.enforcement_of("memory") == Some("cgroup") {
        return format!("{}, in a cgroup", report.cause);
    }
    report.cause
}

fn agree_on_kill<'a>(events: impl Iterator<Item = &'a Event>, report: &Report) -> bool {
    let mut kills = events.filter(|event| event.event == "escalated");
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
    host: &'a Host,
    plan: &'a Plan,
    observed: &'a Observed,
    /// The lines that the workload logged.
    log: Vec<String>,
    events: Vec<Event>,
}

impl Round<'_> {
    #[track_caller]
    fn require(&self, holds: bool, complaint: &str) {
        assert!(holds, "{complaint}: {:?}", self.observed);
    }

    fn logged(&self, line: &str) -> bool {
        self.log.iter().any(|logged| logged == line)
    }

    fn has_killed(&self, targets: &[Target]) -> bool {
        self.observed.happened.has_killed(targets)
    }

    /// Returns whether the process whose status we saw was killed.
    fn lost_caller_facing_process(&self) -> bool {
        self.has_killed(&[self.plan.caller_facing_process()])
    }

    /// Returns whether the launcher was killed as PID 1, which ends every other layer at once.
    fn lost_pid_1(&self) -> bool {
        self.host.ctx.is_init() && self.has_killed(&[Target::Launcher])
    }

    fn is_disk_full(&self) -> bool {
        matches!(self.plan.shortage, Some(Shortage::Disk(..)))
    }

    /// Returns whether `boundary` has failed, and has named the shortage that the round made.
    fn has_failed_of_shortage(&self) -> bool {
        let causes: &[&str] = match self.plan.shortage {
            Some(Shortage::Descriptors(_)) => &["Too many open files", "ulimit -n"],
            Some(Shortage::Processes(_)) => &["temporarily unavailable"],
            Some(Shortage::Disk(..)) => &["No space left on device"],
            None => return false,
        };
        // A process that is killed may not come to say it.
        let stderr = &self.observed.stderr;
        self.lost_caller_facing_process()
            || (self.observed.ending == Exited(125) && causes.iter().any(|it| stderr.contains(it)))
    }

    fn may_lack_report(&self) -> bool {
        let died_of_early_term = self.plan.request == Request::Term
            && self.observed.ending == Killed(SIGTERM)
            && self.events.is_empty();
        let died_before_start =
            (self.lost_caller_facing_process() || died_of_early_term) && !self.logged("started");
        let lost_all_layers = self.lost_pid_1() && !self.plan.mode.is_exec();
        // A shortage of anything but room can only keep the report from being opened.
        let had_no_means = self.has_failed_of_shortage()
            && ((self.is_disk_full() && !self.plan.is_report_piped) || !self.logged("started"));
        died_before_start || lost_all_layers || had_no_means
    }

    /// Returns whether something happened that justifies this cause.
    fn allows_cause(&self, cause: &str) -> bool {
        let request = self.plan.request;
        match cause {
            "exited" => self.logged("done"),
            "signal" => request == Request::Term || request == Request::StopBoundary,
            "stop_file" => request == Request::StopFile,
            "timeout" => request == Request::Timeout,
            "launcher_lost" => self.has_killed(&[Target::Launcher, Target::Client]),
            "supervisor_lost" => {
                self.has_killed(&[Target::Boundary, Target::Supervisor]) || self.lost_pid_1()
            }
            "start_failed" => !self.logged("started") && self.may_fail_to_start(),
            _ => false,
        }
    }

    fn may_fail_to_start(&self) -> bool {
        // The gateway and the helper end with the launcher, so even its death can fail a start.
        let has_lost_a_process = self.observed.happened.killed().is_some();
        has_lost_a_process
            || self.plan.request == Request::StopBoundary
            || self.has_failed_of_shortage()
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
        // The state folder's report is written second, and losing it makes the status 125.
        let lost_second_report =
            self.plan.mode == Mode::LiveRun && self.is_disk_full() && self.has_failed_of_shortage();
        self.require(
            actual == expected
                || lost_second_report
                || (self.lost_caller_facing_process() && actual == 128 + SIGKILL),
            "the status is not the report's",
        );
    }

    /// Returns the main process's status as the report gives it. Panics if the process cannot have
    /// ended that way.
    fn main_process_status(&self, report: &Report) -> Option<i32> {
        let lost_a_layer = self.observed.happened.killed().is_some();
        match report.main_process() {
            (Some(EXIT_CODE), None) if self.logged("done") || self.logged("stopped") => {
                Some(EXIT_CODE)
            }
            // The workload blocks TERM before it is ready.
            (None, Some("TERM")) if !self.host.is_workload_ready() => Some(128 + SIGTERM),
            (None, Some("KILL")) if report.escalated => Some(128 + SIGKILL),
            (None, None) if lost_a_layer || !self.logged("started") => None,
            _ => panic!(
                "the main process did not end like that: {:?}",
                self.observed
            ),
        }
    }

    /// Checks the traffic against the workload's log, and against the report that counts it.
    fn check_network(&self, commands_report: &str) {
        let traffic = &self.observed.traffic;
        let lost_gateway = self.has_killed(&[Target::Gateway]) || self.lost_pid_1();
        // Without its launcher the gateway closes the network, and without descriptors it refuses.
        let is_short = matches!(self.plan.shortage, Some(Shortage::Descriptors(_)));
        if !lost_gateway && !is_short && !self.has_killed(&[Target::Launcher]) {
            traffic.check_nothing_is_lost(&self.log);
        }
        let text = if self.plan.mode.is_exec() {
            &self.host.ctx.read("state/report.json")
        } else {
            commands_report
        };
        let Some(line) = text.lines().next() else {
            return;
        };
        let report: Value = serde_json::from_str(line).expect("a report in JSON");
        let network = &report["network"];
        if network.is_null() {
            return self.require(!self.logged("started"), "the report lacks the network");
        }
        self.require(
            network["gateway_lost"] == false || lost_gateway,
            "the gateway is falsely reported as lost",
        );
        traffic.check_counts(network);
    }
}
