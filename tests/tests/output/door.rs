//! Plays one test through `run`, and again through `exec`.

use std::fs::{self, File};
use std::io::{ErrorKind, Read};
use std::thread;
use std::time::Duration;

use boundary_tests::*;
use serde::Deserialize;

/// One of the two ways to have a command supervised.
pub struct Door<'ctx> {
    pub ctx: &'ctx TestContext,
    is_exec: bool,
}

/// The report's account of the output.
#[derive(Debug, Deserialize, PartialEq)]
pub struct Counts {
    pub stdout_bytes: Option<usize>,
    pub stderr_bytes: Option<usize>,
    pub truncated: bool,
    pub dropped_bytes: usize,
}

const STATE: &str = "state";

pub fn through_both(test: impl Fn(&Door)) {
    through_both_where(|_| true, test);
}

pub fn through_both_where(applies: impl Fn(Setting) -> bool, test: impl Fn(&Door)) {
    only_where(applies, |ctx| {
        eprintln!("through run");
        test(&Door {
            ctx,
            is_exec: false,
        });

        eprintln!("through exec");
        let door = Door { ctx, is_exec: true };
        door.clear();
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
        test(&door);
        assert_eq!(hold.stop().ending, Exited(0));
    });
}

impl<'ctx> Door<'ctx> {
    pub fn sh(&self, options: &str, script: &str) -> Launch<'ctx> {
        if !self.is_exec {
            return self.ctx.run_sh(options, script);
        }
        let exec = format!(
            "boundary exec --state {STATE} --report report.json --events events.jsonl {options}"
        );
        self.ctx.unwrapped(&exec).args(["--", "sh", "-c", script])
    }

    #[track_caller]
    pub fn run(&self, options: &str, script: &str) -> Outcome {
        self.finish(self.sh(options, script).start())
    }

    /// [`Run::finish`], which allows for a boundary that lives on.
    #[track_caller]
    pub fn finish(&self, mut run: Run) -> Outcome {
        if !self.is_exec {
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
        let (stdout, stderr) = (run.stdout.text(), run.stderr.text());
        Outcome {
            ending,
            dumped_core: false,
            stdout,
            stderr,
            elapsed: Duration::ZERO,
        }
    }

    /// Reaps the layers that a killed launcher leaves. Those of `exec` are the live boundary's to reap.
    pub fn await_orphans(&self) {
        if !self.is_exec {
            processes::await_none();
        }
    }

    #[track_caller]
    pub fn counts(&self) -> Counts {
        serde_json::from_str(&self.ctx.read("report.json")).expect("a report with counts")
    }

    /// Empties the working folder, but for the live boundary's.
    pub fn clear(&self) {
        for name in self.ctx.files().into_iter().filter(|name| name != STATE) {
            fs::remove_file(self.ctx.path(&name)).expect("remove a file");
        }
    }

    /// Starts a script whose stdout is a FIFO, which is read only when the test says so.
    pub fn start_piped(&self, options: &str, script: &str) -> (Run<'ctx>, Reader) {
        self.clear();
        let reader = Reader {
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

pub struct Reader {
    pipe: File,
    bytes: Vec<u8>,
}

impl Reader {
    /// Plays a slow reader for this many pages.
    #[track_caller]
    pub fn dawdle(&mut self, pages: usize, pause: Duration) {
        for _ in 0..pages {
            await_value("output", || self.read_page());
            thread::sleep(pause);
        }
    }

    /// All that was ever written, once the writer has closed the pipe.
    #[track_caller]
    pub fn read_all(mut self) -> String {
        while await_value("output or its end", || self.read_page()) > 0 {}
        String::from_utf8(self.bytes).expect("text")
    }

    fn read_page(&mut self) -> Option<usize> {
        let mut page = [0; 4096];
        let read = self
            .pipe
            .read(&mut page)
            .inspect_err(|error| assert_eq!(error.kind(), ErrorKind::WouldBlock));
        read.ok()
            .inspect(|&count| self.bytes.extend(&page[..count]))
    }
}
