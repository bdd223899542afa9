//! Starts a live boundary in the test's `state` folder, and runs clients against it.
//!
//! Clients start beside the boundary, whatever its containment, and end while it is still running.
//! A test therefore waits for them with [`Run::finish_client`], and the check that nothing is left
//! comes when the boundary itself [finishes](Run::finish).

use std::fs;
use std::time::Duration;

use serde_json::Value;

use crate::{Ending, Exited, Launch, Report, Run, TestContext, await_that, processes};

/// The default state folder, relative to the working folder.
pub const STATE: &str = "state";

/// How a client ended.
#[derive(Debug)]
pub struct ClientOutcome {
    pub ending: Ending,
    pub stdout: String,
    pub stderr: String,
}

impl TestContext {
    /// Prepares `boundary hold` in this setting's containment. It uses [`STATE`] unless the options
    /// name another state folder.
    pub fn hold_command(&self, options: &str) -> Launch<'_> {
        let state_option = if options.contains("--state") || options.contains("--name") {
            ""
        } else {
            "--state state"
        };
        self.boundary(&format!(
            "hold --containment {} {state_option} {options}",
            self.setting.containment.name()
        ))
    }

    /// Starts [`TestContext::hold_command`], and waits until the boundary accepts commands.
    #[track_caller]
    pub fn hold(&self, options: &str) -> Run<'_> {
        let boundary = self.hold_command(options).start();
        self.await_live();
        boundary
    }

    /// Waits until the boundary in [`STATE`] accepts commands.
    #[track_caller]
    pub fn await_live(&self) {
        await_that("the boundary to be live", || {
            self.client("status", "").finish_client().ending == Exited(0)
        });
        // A fork of the boundary answered the request. It must be gone before the test counts
        // processes.
        await_that("the fork that answered `status` to be reaped", || {
            let mut boundaries = processes::all();
            boundaries.retain(|process| process.name == processes::BOUNDARY);
            let is_boundary = |pid| boundaries.iter().any(|process| process.pid == pid);
            !boundaries.iter().any(|process| is_boundary(process.parent))
        });
    }

    /// Prepares a client subcommand that talks to the boundary in [`STATE`].
    pub fn client(&self, subcommand: &str, words: &str) -> Launch<'_> {
        self.unwrapped(&format!("boundary {subcommand} --state {STATE} {words}"))
    }

    /// Prepares `boundary exec`.
    pub fn exec(&self, words: &str) -> Launch<'_> {
        self.client("exec", words)
    }

    /// Prepares `boundary exec` with a shell script as the command.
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

    /// Returns what `boundary logs` prints for the job.
    #[track_caller]
    pub fn job_log(&self, job: u64) -> String {
        self.client("logs", &format!("--job {job}")).output()
    }

    /// Waits for the job to end, and returns its report.
    #[track_caller]
    pub fn await_job(&self, job: u64) -> Report {
        let wait = self.client("wait", &format!("--json --job {job}"));
        Report::parse(&wait.finish_client().stdout)
    }

    /// Returns what `boundary status --json` prints.
    #[track_caller]
    pub fn status(&self) -> Value {
        serde_json::from_str(&self.client("status", "--json").finish_client().stdout)
            .expect("a status in JSON")
    }

    /// Parses the report in this file.
    #[track_caller]
    pub fn report_in(&self, name: &str) -> Report {
        Report::parse(&self.read(name))
    }

    /// Parses the report that the boundary has left in its state folder.
    #[track_caller]
    pub fn state_report(&self) -> Report {
        self.report_in("state/report.json")
    }

    /// Removes the state folder.
    pub fn remove_state(&self) {
        fs::remove_dir_all(self.path(STATE)).expect("remove the state folder");
    }
}

impl Launch<'_> {
    /// Starts a client and [waits for its end](Run::finish_client).
    #[track_caller]
    pub fn finish_client(self) -> ClientOutcome {
        self.start().finish_client()
    }

    /// Runs a client that must succeed with nothing on stderr, and returns its stdout.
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
    /// Checks that the client succeeded with nothing on stderr, and returns its stdout.
    #[track_caller]
    pub fn success(self) -> String {
        assert_eq!((self.ending, self.stderr.as_str()), (Exited(0), ""));
        self.stdout
    }

    /// Checks that the client exited with 125, printed nothing on stdout and named the culprit on
    /// stderr.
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
