//! Runs one test under `run` and again under `exec`, since both must treat output alike.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::thread;
use std::time::Duration;

use boundary_tests::*;
use serde::Deserialize;

/// Starts commands under `run`, or under `exec` in a live boundary.
pub(crate) struct Runner<'ctx> {
    pub(crate) ctx: &'ctx TestContext,
    subcommand: Subcommand,
}

#[derive(PartialEq)]
enum Subcommand {
    Run,
    Exec,
}

/// Holds the fields of the report that describe the output.
#[derive(Debug, Deserialize, PartialEq)]
pub(crate) struct OutputCounts {
    pub(crate) stdout_bytes: Option<usize>,
    pub(crate) stderr_bytes: Option<usize>,
    pub(crate) truncated: bool,
    pub(crate) dropped_bytes: usize,
}

const STATE: &str = "state";

/// Runs the test in every setting, first under `run` and then under `exec`.
pub(crate) fn under_run_and_exec(test: impl Fn(&Runner)) {
    under_run_and_exec_where(|_| true, test);
}

/// Does what [`under_run_and_exec`] does, in the settings that `applies` selects.
pub(crate) fn under_run_and_exec_where(applies: impl Fn(Setting) -> bool, test: impl Fn(&Runner)) {
    only_where(applies, |ctx| {
        eprintln!("under run");
        test(&Runner {
            ctx,
            subcommand: Subcommand::Run,
        });

        eprintln!("under exec");
        let runner = Runner {
            ctx,
            subcommand: Subcommand::Exec,
        };
        runner.clear();
        let containment = ctx.setting.containment.name();
        let hold = ctx
            .boundary(&format!("hold --state {STATE} --containment {containment}"))
            .start();
        await_that("the boundary to be live", || {
            ctx.unwrapped(&format!("boundary status --state {STATE}"))
                .start()
                .await_exit()
                == Exited(0)
        });
        test(&runner);
        assert_eq!(hold.stop().ending, Exited(0));
    });
}

impl<'ctx> Runner<'ctx> {
    /// Prepares a shell script as the command, with a report and an event log.
    pub(crate) fn sh(&self, options: &str, script: &str) -> Launch<'ctx> {
        if self.subcommand == Subcommand::Run {
            return self.ctx.run_sh(options, script);
        }
        let exec = format!(
            "boundary exec --state {STATE} --report report.json --events events.jsonl {options}"
        );
        self.ctx.unwrapped(&exec).args(["--", "sh", "-c", script])
    }

    /// Runs a shell script to its end.
    #[track_caller]
    pub(crate) fn run(&self, options: &str, script: &str) -> Outcome {
        self.finish(self.sh(options, script).start())
    }

    /// Waits for the end and checks that nothing is left, as [`Run::finish`] does. Under `exec` the
    /// live boundary may stay.
    #[track_caller]
    pub(crate) fn finish(&self, mut run: Run) -> Outcome {
        if self.subcommand == Subcommand::Run {
            return run.finish();
        }
        let ending = run.await_exit();
        let mut left = processes::all();
        left.retain(|process| !process.name.starts_with("boundary"));
        assert!(
            left.is_empty(),
            "the command ended ({ending:?}) and left {left:?}"
        );
        assert!(
            run.reaches_eof_within(Duration::ZERO),
            "the command ended and its output is still open"
        );
        Outcome {
            ending,
            dumped_core: false,
            stdout: run.stdout.text(),
            stderr: run.stderr.text(),
            elapsed: Duration::ZERO,
        }
    }

    /// Reaps the layers that a killed launcher leaves. Under `exec` the live boundary reaps them.
    pub(crate) fn await_orphans(&self) {
        if self.subcommand == Subcommand::Run {
            processes::await_none();
        }
    }

    #[track_caller]
    pub(crate) fn counts(&self) -> OutputCounts {
        serde_json::from_str(&self.ctx.read("report.json")).expect("a report with counts")
    }

    /// Empties the working folder, except for the state folder of the live boundary.
    pub(crate) fn clear(&self) {
        for name in self.ctx.files().into_iter().filter(|name| name != STATE) {
            fs::remove_file(self.ctx.path(&name)).expect("remove a file");
        }
    }

    /// Starts a script whose stdout is a FIFO, which is read only when the test says so.
    pub(crate) fn start_piped(&self, options: &str, script: &str) -> (Run<'ctx>, PipeReader) {
        self.clear();
        let reader = PipeReader {
            pipe: self.ctx.fifo("pipe"),
            bytes: Vec::new(),
        };
        let run = self
            .sh(options, &format!(": >app.ready; {script}"))
            .redirect(">pipe")
            .start_until_ready(&["app"]);
        (run, reader)
    }
}

/// Reads a command's stdout from a FIFO, at the pace that the test sets.
pub(crate) struct PipeReader {
    pipe: File,
    bytes: Vec<u8>,
}

impl PipeReader {
    /// Reads this many pages, with a pause after each.
    #[track_caller]
    pub(crate) fn read_slowly(&mut self, pages: usize, pause: Duration) {
        for _ in 0..pages {
            await_value("output", || self.read_page());
            thread::sleep(pause);
        }
    }

    /// Reads until the writer closes the pipe, and returns all that was ever written.
    #[track_caller]
    pub(crate) fn read_all(mut self) -> String {
        while await_value("output or its end", || self.read_page()) > 0 {}
        String::from_utf8(self.bytes).expect("text")
    }

    /// Returns how many bytes were read, or `None` if the pipe is empty and still open.
    fn read_page(&mut self) -> Option<usize> {
        let mut page = [0; 4096];
        match self.pipe.read(&mut page) {
            Ok(count) => {
                self.bytes.extend(&page[..count]);
                Some(count)
            }
            Err(error) => {
                assert_eq!(error.kind(), ErrorKind::WouldBlock);
                None
            }
        }
    }
}
