//! Plays a round whose command comes by `exec`, and checks the boundary that is held for it.

use std::fs;
use std::time::Duration;

use boundary_tests::live::STATE;
use boundary_tests::processes::{self, is_alive};
use boundary_tests::{Ending, Exited, Killed, Outcome, Run, await_that};
use libc::SIGTERM;

use crate::check::Observed;
use crate::command_line;
use crate::fault::Targets;
use crate::host::{Host, RECORD};
use crate::network::Traffic;
use crate::plan::{Mode, Plan, Request, Shortage, Target};
use crate::timeline::{self, Happened};

/// A live boundary with all the processes that it has between two commands.
struct HeldBoundary<'a> {
    host: &'a Host,
    plan: &'a Plan,
    launcher: Run<'a>,
    residents: Vec<i32>,
    descriptor_counts: Vec<usize>,
}

pub fn play(host: &Host, plan: &Plan) -> Observed {
    let held = HeldBoundary::start(host, plan);
    let mut client = command_line::exec(host, plan).start();
    let targets = Targets {
        started: client.pid(),
        launcher: held.launcher.pid(),
        is_sandboxed: plan.parts.sandbox,
        residents: &held.residents,
    };
    let happened = timeline::play(host, plan, &targets);
    let ending = held.await_client(&mut client, &happened);

    let has_ended = plan.request == Request::StopBoundary
        || happened.has_killed(&[Target::Launcher, Target::Boundary]);
    let mut traffic = host.servers.collect();
    if !has_ended {
        held.check_as_before(&mut traffic);
    }
    held.stop(&happened);
    traffic.add(host.servers.collect());
    Observed {
        happened,
        ending,
        stdout: client.stdout.text(),
        stderr: client.stderr.text(),
        traffic,
    }
}

impl<'a> HeldBoundary<'a> {
    fn start(host: &'a Host, plan: &'a Plan) -> Self {
        let mut launcher = command_line::hold(host, plan).start();
        await_that("the boundary to be idle", || {
            if !is_alive(launcher.pid()) {
                let ending = launcher.await_exit();
                panic!("`hold` ended ({ending:?}): {}", launcher.stderr.text());
            }
            !processes::named(processes::BOUNDARY).is_empty() && are_all_asleep()
        });
        if plan.mode == Mode::ExecBesideJob {
            command_line::job(host).output();
            host.ctx.await_ready(&format!("{RECORD}/job"));
            await_that("the job to be idle", are_all_asleep);
        }
        let residents: Vec<_> = processes::all().iter().map(|it| it.pid).collect();
        Self {
            host,
            plan,
            launcher,
            descriptor_counts: residents.iter().copied().map(count_descriptors).collect(),
            residents,
        }
    }

    /// Waits for the client's end, and checks that its command and its pipes end with it.
    fn await_client(&self, client: &mut Run, happened: &Happened) -> Ending {
        let ending = client.await_exit();
        let is_command_gone = || {
            let all = processes::all();
            all.iter().all(|it| self.residents.contains(&it.pid))
        };
        // A client that died of an early TERM cannot wait for its command, any more than a killed one.
        let has_died = happened.has_killed(&[Target::Client]) || ending == Killed(SIGTERM);
        // A request that was withdrawn holds the pipes until the late boundary discards it.
        let may_have_withdrawn = matches!(self.plan.request, Request::Term | Request::StopFile)
            && self.host.workload_log().is_empty();
        if has_died || may_have_withdrawn {
            client.await_that("the pipes to close", |client| {
                client.stdout.at_eof() && client.stderr.at_eof()
            });
            await_that("the command to be killed", is_command_gone);
        }
        assert!(
            client.reaches_eof_within(Duration::ZERO),
            "the client ended ({ending:?}) and its output is still open"
        );
        assert!(
            is_command_gone(),
            "the client ended ({ending:?}) and left its command"
        );
        ending
    }

    /// Checks that the command has left no descriptor in any process, and has not harmed the job.
    fn check_as_before(&self, traffic: &mut Traffic) {
        let has_job = self.plan.mode == Mode::ExecBesideJob;
        // The watchdog opens a pidfd of the job once it has found it idle.
        let for_watchdog = usize::from(has_job && self.plan.parts.memory_limit);
        for (&pid, &before) in self.residents.iter().zip(&self.descriptor_counts) {
            let most = before + for_watchdog;
            let what = format!("process {pid} to have no more than {most} descriptors");
            await_that(&what, || {
                // The gateway may pass a connection on only now, and keeps it until we close it.
                traffic.add(self.host.servers.collect());
                count_descriptors(pid) <= most
            });
        }
        if has_job {
            let signals = self.host.ctx.signals(&format!("{RECORD}/job"));
            let is_running = processes::named("fixture").len() == 1;
            assert!(is_running && signals.is_empty(), "the job was harmed");
        }
    }

    /// Stops the boundary unless it has ended, and checks its status and its own report.
    fn stop(self, happened: &Happened) {
        let words = format!("stop --state {}", self.host.path(STATE));
        let stop = self.host.client(&words).finish_client();
        assert_eq!(stop.ending, Exited(0), "`stop` failed: {}", stop.stderr);
        let outcome = if happened.has_killed(&[Target::Launcher]) {
            self.launcher.finish_without_parent()
        } else {
            self.launcher.finish()
        };
        check_own_report(self.host, self.plan, happened, &outcome);
    }
}

fn check_own_report(host: &Host, plan: &Plan, happened: &Happened, outcome: &Outcome) {
    let lost_launcher = happened.has_killed(&[Target::Launcher]);
    if !host.ctx.exists("state/report.json") {
        let is_disk_full = matches!(plan.shortage, Some(Shortage::Disk(..)));
        let says_why = outcome.ending == Exited(125) && outcome.stderr.contains("No space left");
        let is_excused =
            (lost_launcher && host.ctx.is_init()) || (is_disk_full && (says_why || lost_launcher));
        assert!(is_excused, "`hold` has no report: {outcome:?}");
        return;
    }
    let report = host.ctx.state_report();
    let is_true = match (report.cause.as_str(), report.exit_status) {
        ("stop_file", 0) => true,
        ("signal", 0) => plan.request == Request::StopBoundary,
        ("launcher_lost", _) => lost_launcher,
        ("supervisor_lost", 125) => happened.has_killed(&[Target::Boundary]),
        _ => false,
    };
    assert!(
        is_true && (lost_launcher || outcome.ending == Exited(report.exit_status)),
        "the report of `hold` is false: {outcome:?}"
    );
}

/// Until then, a process may have yet to open or close descriptors, or to reap a fork.
fn are_all_asleep() -> bool {
    processes::all().iter().all(|it| it.state == 'S')
}

/// A process that has been killed has none.
fn count_descriptors(pid: i32) -> usize {
    fs::read_dir(format!("/proc/{pid}/fd")).map_or(0, Iterator::count)
}
