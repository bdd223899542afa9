//! The drop-ins and `--user`, compared with the real tini, dumb-init, GNU timeout and gosu.
//!
//! A test plays one scene with each program. Where the two differ on purpose it checks both sides, so that
//! `docs/migrating.md` stays true.

mod dumb_init;
mod inits;
mod names;
mod timeout;
mod tini;
mod user;

use std::fmt::Debug;

use boundary_tests::*;
use libc::SIGKILL;

/// A main process, a child in its process group, and a daemon outside it.
const FAMILY: &str = "fixture app --name child & fixture app --name daemon --new-session & exec fixture app --name main";
const MEMBERS: [&str; 3] = ["main", "child", "daemon"];

/// A command that exits by itself, and leaves a child behind.
const LEAVES_A_CHILD: &str =
    "fixture app --name child & until [ -e child.ready ]; do sleep 0.01; done";

/// The real program, or `boundary` in its place.
#[derive(Clone, Copy)]
struct Tool<'ctx> {
    ctx: &'ctx TestContext,
    name: &'static str,
    is_real: bool,
}

impl<'ctx> Tool<'ctx> {
    fn with(self, words: &str) -> Launch<'ctx> {
        let launch = match (self.is_real, self.ctx.is_init()) {
            (false, _) => self.ctx.boundary("as"),
            (true, false) => self.ctx.unwrapped(""),
            // Only `boundary` is started as PID 1, so a shell takes that word away again.
            (true, true) => self.ctx.boundary("").called_by_sh(r#"shift; exec "$@""#),
        };
        launch.args([self.name]).args(words.split_whitespace())
    }

    fn sh(self, words: &str, script: &str) -> Launch<'ctx> {
        self.with(words).args(["sh", "-c", script])
    }
}

/// The real program and our stand-in for it.
struct Pair<'ctx>([Tool<'ctx>; 2]);

impl<'ctx> Pair<'ctx> {
    /// What a scene comes to with the real program, and with ours.
    fn play<T>(&self, scene: impl Fn(Tool<'ctx>) -> T) -> [T; 2] {
        self.0.map(|tool| {
            tool.ctx.clear();
            scene(tool)
        })
    }

    /// What a scene comes to with either.
    #[track_caller]
    fn agree<T: PartialEq + Debug>(&self, scene: impl Fn(Tool<'ctx>) -> T) -> T {
        let [real, ours] = self.play(scene);
        assert_eq!(real, ours, "the real {} is on the left", self.0[0].name);
        ours
    }

    #[track_caller]
    fn agree_on_ending(&self, words: &str) -> Ending {
        // A real tool may end before its command has been reaped.
        let finish = |tool: Tool<'ctx>, run: Run| {
            if tool.is_real {
                run.finish_without_parent()
            } else {
                run.finish()
            }
        };
        self.agree(|tool| (words, finish(tool, tool.with(words).start()).ending))
            .1
    }

    /// Checks that the command starts with the same signals blocked and ignored, and leads a group or not.
    #[track_caller]
    fn agree_on_inheritance(&self, words: &str) {
        let facts = self.agree(|tool| {
            let caller = "fixture exec --block 10,15,17 --ignore 1,2,3,12,13,14,21,22,40 --";
            tool.with(words)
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
fn compare(
    names: &[&'static str],
    applies: fn(Setting) -> bool,
    test: impl Fn(&TestContext, Pair),
) {
    only_where(applies, |ctx| {
        for &name in names {
            if !ctx.has_program(name) {
                return skip(&format!("{name} is not installed"));
            }
            test(
                ctx,
                Pair([true, false].map(|is_real| Tool { ctx, name, is_real })),
            );
        }
    });
}

/// The drop-ins make no namespace, so they are PID 1 or they are not.
fn anywhere(setting: Setting) -> bool {
    setting.containment != Containment::Namespace
}

fn below_pid_1(setting: Setting) -> bool {
    setting.containment == Containment::Subreaper
}

fn as_pid_1(setting: Setting) -> bool {
    setting.containment == Containment::Init
}

/// Waits for the outermost process. Returns how it ended and how many workloads outlived it, and kills those.
fn count_escapes(mut run: Run) -> (Ending, usize) {
    let ending = run.await_exit();
    let escaped = processes::named("fixture");
    escaped
        .iter()
        .for_each(|process| processes::signal(process.pid, SIGKILL));
    run.finish_without_parent();
    (ending, escaped.len())
}

/// Has a signal passed on, and waits until it has reached these workloads.
#[track_caller]
fn relay(ctx: &TestContext, run: &Run, signal: i32, workloads: &[&str]) {
    run.signal(signal);
    workloads
        .iter()
        .for_each(|workload| ctx.await_signal(workload, signal));
}
