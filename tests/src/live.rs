//! A live boundary in the ctx's folder `state`, and its clients.
//!
//! Clients start beside the boundary, whatever its containment, and end while it lives on. So they are awaited with
//! [`Run::finish_client`], and the check that nothing is left comes when the boundary itself [finishes](Run::finish).

use std::fs;
use std::time::Duration;

use serde_json::Value;

use crate::{Ending, Exited, Launch, Report, Run, TestContext, await_that, processes};

pub const STATE: &str = "state";

/// How a client ended.
#[derive(Debug)]
pub struct ClientOutcome {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl TestContext {
    /// `boundary hold` in this setting's containment.
    pub fn hold_command(&self, options: &str) -> Launch<'_> {
        let place = if options.contains("--state") || options.contains("--name") {
            ""
        } else {
            "--state state"
        };
        self.boundary(&format!(
            "hold --containment {} {place} {options}",
            self.setting.containment.name()
        ))
    }

    /// Starts a [holder](TestContext::holder), and waits until it takes commands.
    #[track_caller]
    pub fn hold(&self, options: &str) -> Run<'_> {
        let boundary = self.hold_command(options).start();
        self.await_live();
        boundary
    }

    #[track_caller]
    pub fn await_live(&self) {
        await_that("the boundary to be live", || {
            self.client("status", "").finish_client().ending == Exited(0)
        });
        // A fork of the boundary has answered, and a test may count processes next.
        await_that("the clerk to be reaped", || {
            let boundaries: Vec<_> = processes::all()
                .into_iter()
                .filter(|it| it.name == processes::BOUNDARY)
                .collect();
            boundaries
                .iter()
                .all(|child| boundaries.iter().all(|it| it.pid != child.parent))
        });
    }

    pub fn client(&self, subcommand: &str, words: &str) -> Launch<'_> {
        self.unwrapped(&format!("boundary {subcommand} --state {STATE} {words}"))
    }

    pub fn exec(&self, words: &str) -> Launch<'_> {
        self.client("exec", words)
    }

    pub fn exec_sh(&self, options: &str, script: &str) -> Launch<'_> {
        self.exec(options).args(["--", "sh", "-c", script])
    }

    /// Starts a script with `exec --detach`, and returns the job's id.
    #[track_caller]
    pub fn start_job(&self, options: &str, script: &str) -> u64 {
        let id = self
            .exec_sh(&format!("--detach {options}"), script)
            .output();
        id.strip_suffix('\n')
            .and_then(|id| id.parse().ok())
            .expect("a line with the job's id")
    }

    #[track_caller]
    pub fn job_log(&self, job: u64) -> String {
        self.client("logs", &format!("--job {job}")).output()
    }

    #[track_caller]
    pub fn await_job(&self, job: u64) -> Report {
        Report::parse(
            &self
                .client("wait", &format!("--json --job {job}"))
                .finish_client()
                .stdout,
        )
    }

    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.client("status", "--json").finish_client().stdout)
            .expect("a status in JSON")
    }

    #[track_caller]
    pub fn report_in(&self, name: &str) -> Report {
        Report::parse(&self.read(name))
    }

    /// The report that the boundary has left in its folder.
    #[track_caller]
    pub fn state_report(&self) -> Report {
        self.report_in("state/report.json")
    }

    pub fn remove_state(&self) {
        fs::remove_dir_all(self.path(STATE)).expect("remove the state folder");
    }
}

impl Launch<'_> {
    #[track_caller]
    pub fn finish_client(self) -> ClientOutcome {
        self.start().finish_client()
    }

    /// The stdout of a client that must succeed, and have nothing to complain of.
    #[track_caller]
    pub fn output(self) -> String {
        self.finish_client().success()
    }
}

impl Run<'_> {
    /// Waits for a client's end, and checks that at that moment nothing holds its pipes.
    #[track_caller]
    pub fn finish_client(mut self) -> ClientOutcome {
        let ending = self.await_exit();
        assert!(
            self.reaches_eof_within(Duration::ZERO),
            "the client ended and its output is still open"
        );
        ClientOutcome {
            ending,
            stdout: self.stdout.text(),
            stderr: self.stderr.text(),
        }
    }
}

impl ClientOutcome {
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!((self.ending, self.stderr.as_str()), (Exited(0), ""));
        self.stdout
    }

    #[track_caller]
    pub fn assert_refused(&self, culprit: &str) {
        assert_eq!(
            (self.ending, self.stdout.as_str()),
            (Exited(125), ""),
            "{}",
            self.stderr
        );
        assert!(
            self.stderr.contains(culprit),
            "{:?} does not mention {culprit:?}",
            self.stderr
        );
    }
}
