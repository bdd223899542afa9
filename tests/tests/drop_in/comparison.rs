//! Runs one scenario with a real tool and with its drop-in, and compares the results.

use std::fmt::Debug;

use boundary_tests::*;
use libc::SIGKILL;

/// This script starts a main process, a child in its process group, and a daemon outside that
/// group.
pub(crate) const TREE_SCRIPT: &str = "fixture app --name child & \
    fixture app --name daemon --new-session & \
    exec fixture app --name main";
pub(crate) const TREE_WORKLOADS: [&str; 3] = ["main", "child", "daemon"];

/// This script exits by itself, and leaves a child behind.
pub(crate) const LEAVES_A_CHILD: &str =
    "fixture app --name child & until [ -e child.ready ]; do sleep 0.01; done";

/// The real program, or `boundary` in its place.
#[derive(Clone, Copy)]
pub(crate) struct Tool<'ctx> {
    ctx: &'ctx TestContext,
    pub(crate) name: &'static str,
    pub is_real: bool,
}

impl<'ctx> Tool<'ctx> {
    /// Prepares the tool with these arguments.
    pub(crate) fn command(self, words: &str) -> Launch<'ctx> {
        let launch = if !self.is_real {
            self.ctx.boundary("as")
        } else if self.ctx.is_init() {
            // The harness starts only `boundary` as PID 1, so a shell takes that word away again.
            self.ctx.boundary("").called_by_sh(r#"shift; exec "$@""#)
        } else {
            self.ctx.unwrapped("")
        };
        launch.args([self.name]).args(words.split_whitespace())
    }

    /// Prepares the tool with a shell script as its command.
    pub(crate) fn sh(self, words: &str, script: &str) -> Launch<'ctx> {
        self.command(words).args(["sh", "-c", script])
    }
}

/// The real program and its drop-in, in that order.
pub(crate) struct ToolPair<'ctx>([Tool<'ctx>; 2]);

impl<'ctx> ToolPair<'ctx> {
    pub(crate) fn name(&self) -> &'static str {
        self.0[0].name
    }

    /// Runs the scenario with the real program and then with the drop-in, and returns both results.
    pub(crate) fn run_both<T>(&self, scenario: impl Fn(Tool<'ctx>) -> T) -> [T; 2] {
        let [real, ours] = self.0;
        real.ctx.clear();
        let real_result = scenario(real);
        ours.ctx.clear();
        [real_result, scenario(ours)]
    }

    /// Asserts that the scenario has the same result with both programs, and returns that result.
    #[track_caller]
    pub(crate) fn assert_same<T: PartialEq + Debug>(
        &self,
        scenario: impl Fn(Tool<'ctx>) -> T,
    ) -> T {
        let [real, ours] = self.run_both(scenario);
        assert_eq!(real, ours, "the real {} is on the left", self.name());
        ours
    }

    /// Asserts that both programs end in the same way with these arguments, and returns how.
    #[track_caller]
    pub(crate) fn assert_same_ending(&self, words: &str) -> Ending {
        // The words are part of the result so that a mismatch shows them.
        let (_, ending) = self.assert_same(|tool| {
            let run = tool.command(words).start();
            let outcome = if tool.is_real {
                // A real tool may end before its command has been reaped.
                run.finish_without_parent()
            } else {
                run.finish()
            };
            (words, outcome.ending)
        });
        ending
    }

    /// Asserts that under both programs the command starts with the same signals blocked and
    /// ignored, and leads a process group under both or under neither.
    #[track_caller]
    pub(crate) fn assert_same_inheritance(&self, words: &str) {
        let facts = self.assert_same(|tool| {
            let caller = "fixture exec --block 10,15,17 --ignore 1,2,3,12,13,14,21,22,40 --";
            tool.command(words)
                .args(["fixture", "state"])
                .called_by(caller)
                .finish();
            let is_wanted = |fact: &String| {
                ["SigBlk", "SigIgn", "leads"]
                    .iter()
                    .any(|name| fact.starts_with(name))
            };
            tool.ctx
                .log("app")
                .into_iter()
                .filter(is_wanted)
                .collect::<Vec<_>>()
        });
        assert_eq!(facts.len(), 3);
    }
}

/// Runs a test for each of these tools, in the settings that apply.
pub(crate) fn compare(
    names: &[&'static str],
    applies: fn(Setting) -> bool,
    test: impl Fn(&TestContext, ToolPair),
) {
    only_where(applies, |ctx| {
        for &name in names {
            if !ctx.has_program(name) {
                return skip(&format!("{name} is not installed"));
            }
            test(
                ctx,
                ToolPair([true, false].map(|is_real| Tool { ctx, name, is_real })),
            );
        }
    });
}

/// Selects the settings as PID 1 and below it. The drop-ins create no namespace, so there is no
/// third case.
pub(crate) fn as_or_below_pid_1(setting: Setting) -> bool {
    setting.containment != Containment::Namespace
}

pub(crate) fn below_pid_1(setting: Setting) -> bool {
    setting.containment == Containment::Subreaper
}

pub(crate) fn as_pid_1(setting: Setting) -> bool {
    setting.containment == Containment::Init
}

/// Waits for the outermost process. Returns how it ended and how many workloads outlived it, and
/// kills those.
pub(crate) fn count_escapes(mut run: Run) -> (Ending, usize) {
    let ending = run.await_exit();
    let escaped = processes::named("fixture");
    for process in &escaped {
        processes::signal(process.pid, SIGKILL);
    }
    run.finish_without_parent();
    (ending, escaped.len())
}

/// Sends a signal to the tool, and waits until it has reached these workloads.
#[track_caller]
pub(crate) fn signal_and_await(ctx: &TestContext, run: &Run, signal: i32, workloads: &[&str]) {
    run.signal(signal);
    for workload in workloads {
        ctx.await_signal(workload, signal);
    }
}
