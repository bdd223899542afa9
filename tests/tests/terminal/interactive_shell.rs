//! Drives an interactive shell on a pty. In that shell, `$RUN` is `boundary run` with the
//! containment of the current setting.

use std::ops::{Deref, DerefMut};

use boundary_tests::pty::{CTRL_Z, Pty};
use boundary_tests::*;

use crate::ASK_SCRIPT;

const PROMPT: &str = "prompt> ";

/// These prefixes cover the ways in which a command gets the terminal: at once, on demand (when
/// stdin is not the terminal), and each of those through a second boundary.
pub(crate) const RUN_PREFIXES: [&str; 4] = [
    "$RUN",
    "</dev/null $RUN",
    "$RUN $RUN",
    "</dev/null $RUN $RUN",
];

/// An interactive shell. It dereferences to its pty, so a test can type at it directly.
pub(crate) struct Shell<'ctx> {
    pub(crate) ctx: &'ctx TestContext,
    pub(crate) pty: Pty,
    run: Run<'ctx>,
}

/// Runs the test in every setting in which `boundary` has a parent, and so is not PID 1.
pub(crate) fn below_pid_1(test: impl FnOnce(&TestContext)) {
    only_where(|setting| setting.containment != Containment::Init, test);
}

/// Runs the test under bash and under dash. Afterwards it checks that the shell still takes
/// commands and that no process is left.
pub(crate) fn in_each_shell(test: impl Fn(&mut Shell)) {
    in_each_shell_with(&[()], |shell, ()| test(shell));
}

/// Runs the test as [`in_each_shell`] does, in a new shell for each case.
pub(crate) fn in_each_shell_with<Case: Copy>(cases: &[Case], test: impl Fn(&mut Shell, Case)) {
    below_pid_1(|ctx| {
        for program in ["bash --norc -i", "dash -i"] {
            for &case in cases {
                let mut shell = Shell::start(ctx, program);
                test(&mut shell, case);
                shell.exit();
            }
        }
    });
}

impl<'ctx> Shell<'ctx> {
    /// Starts the shell in a working folder that holds only `./ask`, and waits for its prompt.
    pub(crate) fn start(ctx: &'ctx TestContext, program: &str) -> Self {
        ctx.clear();
        ctx.write_executable("ask", ASK_SCRIPT);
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

    /// Waits for the next prompt, and returns what the terminal showed before it.
    #[track_caller]
    pub(crate) fn await_prompt(&mut self) -> String {
        self.expect(PROMPT)
    }

    /// Runs a command line to its end, and returns what it showed.
    #[track_caller]
    pub(crate) fn run(&mut self, line: &str) -> String {
        self.enter(line);
        self.await_prompt()
    }

    /// Waits for the foreground job to end or stop, and returns `$?`.
    #[track_caller]
    pub(crate) fn await_status(&mut self) -> i32 {
        self.await_prompt();
        self.enter(r#"echo "status"=$?."#);
        self.expect("status=");
        let status = self.expect(".").parse().expect("a status");
        self.await_prompt();
        status
    }

    /// Answers `./ask`.
    #[track_caller]
    pub(crate) fn answer(&mut self, answer: &str) {
        self.expect("question?");
        self.enter(answer);
        self.expect(&format!("got {answer}."));
    }

    /// Presses Ctrl-Z, and waits until the shell has reported the job as stopped.
    #[track_caller]
    pub(crate) fn suspend(&mut self) {
        self.press(CTRL_Z);
        self.expect("Stopped");
        self.await_prompt();
    }

    /// Waits until the shell knows that its background job is stopped.
    #[track_caller]
    pub(crate) fn await_stopped_job(&mut self) {
        await_that("the job to stop", || self.run("jobs").contains("Stopped"));
    }

    pub(crate) fn pid(&self) -> i32 {
        self.run.pid()
    }

    /// Makes the shell exit, which shows that it still reads the terminal.
    #[track_caller]
    pub(crate) fn exit(self) {
        self.enter("exit 42");
        assert_eq!(self.run.finish_without_parent().ending, Exited(42));
    }

    /// Closes the terminal, and waits until every process has ended.
    #[track_caller]
    pub(crate) fn hang_up(self) {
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
