//! An interactive shell on a pty, in which `$RUN` is `boundary run` in the ctx's containment.

use std::ops::{Deref, DerefMut};

use boundary_tests::pty::{CTRL_Z, Pty};
use boundary_tests::*;

use crate::ASK;

const PROMPT: &str = "prompt> ";

/// The terminal lent at once, lent on demand, and each of those through a second boundary.
pub const WRAPPINGS: [&str; 4] = [
    "$RUN",
    "</dev/null $RUN",
    "$RUN $RUN",
    "</dev/null $RUN $RUN",
];

pub struct Shell<'ctx> {
    pub ctx: &'ctx TestContext,
    pub pty: Pty,
    run: Run<'ctx>,
}

/// Runs the test in every setting that has a caller.
pub fn with_a_caller(test: impl FnOnce(&TestContext)) {
    only_where(|setting| setting.containment != Containment::Init, test);
}

/// Runs the test under bash and under dash, and checks that each is still well and that nothing is left.
pub fn in_each_shell(test: impl Fn(&mut Shell)) {
    in_each_shell_with(&[()], |shell, ()| test(shell));
}

/// The same, in a new shell for each case.
pub fn in_each_shell_with<Case: Copy>(cases: &[Case], test: impl Fn(&mut Shell, Case)) {
    with_a_caller(|ctx| {
        for program in ["bash --norc -i", "dash -i"] {
            for &case in cases {
                let mut shell = Shell::start(ctx, program);
                test(&mut shell, case);
                shell.leave();
            }
        }
    });
}

impl<'ctx> Shell<'ctx> {
    pub fn start(ctx: &'ctx TestContext, program: &str) -> Self {
        ctx.clear();
        ctx.write_executable("ask", ASK);
        let pty = Pty::open();
        let wrapper = format!(
            "boundary run --containment {}",
            ctx.setting.containment.name()
        );
        let launch = ctx
            .unwrapped(program)
            .env("PS1", PROMPT)
            .env("HISTFILE", "")
            .env("RUN", wrapper);
        let run = pty.attach(launch).start();
        let mut shell = Self { ctx, pty, run };
        shell.await_prompt();
        shell
    }

    /// Returns what was shown before it.
    #[track_caller]
    pub fn await_prompt(&mut self) -> String {
        self.expect(PROMPT)
    }

    /// Runs a command line to its end, and returns what it showed.
    #[track_caller]
    pub fn run(&mut self, line: &str) -> String {
        self.enter(line);
        self.await_prompt()
    }

    /// Waits for the foreground job to end or stop, and returns `$?`.
    #[track_caller]
    pub fn await_status(&mut self) -> i32 {
        self.await_prompt();
        self.enter(r#"echo "status"=$?."#);
        self.expect("status=");
        let status = self.expect(".").parse().expect("a status");
        self.await_prompt();
        status
    }

    /// Answers `./ask`.
    #[track_caller]
    pub fn answer(&mut self, answer: &str) {
        self.expect("question?");
        self.enter(answer);
        self.expect(&format!("got {answer}."));
    }

    #[track_caller]
    pub fn suspend(&mut self) {
        self.press(CTRL_Z);
        self.expect("Stopped");
        self.await_prompt();
    }

    /// Waits until the shell knows that its background job is stopped.
    #[track_caller]
    pub fn await_stopped_job(&mut self) {
        await_that("the job to stop", || self.run("jobs").contains("Stopped"));
    }

    pub fn pid(&self) -> i32 {
        self.run.pid()
    }

    #[track_caller]
    pub fn leave(self) {
        self.enter("exit 42");
        assert_eq!(self.run.finish_without_parent().ending, Exited(42));
    }

    #[track_caller]
    pub fn hang_up(self) {
        drop(self.pty);
        self.run.finish_without_parent();
    }
}

impl Deref for Shell<'_> {
    type Target = Pty;

    fn deref(&self) -> &Pty {
        &self.pty
    }
}

impl DerefMut for Shell<'_> {
    fn deref_mut(&mut self) -> &mut Pty {
        &mut self.pty
    }
}
