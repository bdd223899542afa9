//! What holds for tini and dumb-init alike.

use boundary_tests::*;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH};

use crate::{
    FAMILY, MEMBERS, Tool, anywhere, as_pid_1, below_pid_1, compare, count_escapes, relay,
};

const INITS: &[&str] = &["tini", "dumb-init"];

/// Ways to ask for the command alone, or for its children too, as a variable and as flags.
fn modes(tool: Tool, with_children: bool) -> [Launch; 2] {
    match (tool.name, with_children) {
        ("tini", false) => [tool.with("--"), tool.with("-s --")],
        ("tini", true) => [
            tool.with("-g --"),
            tool.with("--").env("TINI_KILL_PROCESS_GROUP", ""),
        ],
        (_, false) => [
            tool.with("--single-child"),
            tool.with("").env("DUMB_INIT_SETSID", "0"),
        ],
        (_, true) => [tool.with("--"), tool.with("").env("DUMB_INIT_SETSID", "1")],
    }
}

#[test]
fn the_status_is_the_commands_and_a_signal_is_128_more() {
    compare(INITS, anywhere, |_, pair| {
        for (script, status) in [
            ("true", 0),
            ("exit 125", 125),
            ("kill $$", 143),
            ("kill -KILL $$", 137),
        ] {
            assert_eq!(
                pair.agree(|tool| tool.sh("--", script).finish().ending),
                Exited(status)
            );
        }
    });
}

#[test]
fn the_command_inherits_the_same_signal_state() {
    compare(INITS, below_pid_1, |_, pair| {
        pair.agree_on_inheritance("--")
    });
}

#[test]
fn signals_reach_the_command_or_its_group() {
    compare(INITS, anywhere, |ctx, pair| {
        let signals = [
            SIGHUP,
            SIGINT,
            SIGQUIT,
            SIGUSR1,
            SIGALRM,
            SIGWINCH,
            libc::SIGRTMIN() + 3,
        ];
        for (with_children, spelling) in [(false, 0), (false, 1), (true, 0), (true, 1)] {
            let reached = &MEMBERS[..if with_children { 2 } else { 1 }];
            let seen = pair.agree(|tool| {
                let launch = modes(tool, with_children)
                    .into_iter()
                    .nth(spelling)
                    .unwrap();
                let run = launch
                    .args(["sh", "-c", FAMILY])
                    .start_until_ready(&MEMBERS);
                signals
                    .iter()
                    .for_each(|&signal| relay(ctx, &run, signal, reached));
                let seen = MEMBERS.map(|member| ctx.signals(member).len());
                processes::named("fixture")
                    .iter()
                    .rev()
                    .for_each(|app| processes::signal(app.pid, libc::SIGKILL));
                run.finish_without_parent();
                seen
            });
            assert_eq!(
                seen,
                [
                    signals.len(),
                    if with_children { signals.len() } else { 0 },
                    0
                ]
            );
        }
    });
}

#[test]
fn every_term_is_passed_on_and_none_leads_to_kill() {
    compare(INITS, anywhere, |ctx, pair| {
        let seen = pair.agree(|tool| {
            // The clean-up outlasts the grace that other processes get.
            let run = tool.with("-- fixture app --cleanup-ms 1500 --cleanup-until done --exit 3");
            let run = run.start_until_ready(&["app"]);
            relay(ctx, &run, SIGTERM, &["app"]);
            run.signal(SIGTERM);
            await_that("the second TERM", || ctx.signals("app").len() == 2);
            ctx.touch("done");
            (run.finish().ending, ctx.signals("app"))
        });
        assert_eq!(seen, (Exited(3), vec![SIGTERM; 2]));
    });
}

#[test]
fn no_daemon_escapes_a_stop() {
    compare(INITS, below_pid_1, |_, pair| {
        for with_children in [false, true] {
            let escapes = pair.play(|tool| {
                let [launch, _] = modes(tool, with_children);
                let script =
                    "fixture app --name daemon --new-session --stubborn & exec fixture app";
                let run = launch
                    .args(["sh", "-c", script])
                    .start_until_ready(&["app", "daemon"]);
                run.signal(SIGTERM);
                count_escapes(run)
            });
            assert_eq!(escapes, [(Exited(0), 1), (Exited(0), 0)]);
        }
    });
}

#[test]
fn as_pid_1_a_daemon_gets_term_before_the_container_ends() {
    compare(INITS, as_pid_1, |ctx, pair| {
        let finished = pair.play(|tool| {
            assert_eq!(
                tool.sh("--", FAMILY)
                    .start_until_ready(&MEMBERS)
                    .stop()
                    .ending,
                Exited(0)
            );
            ctx.finished("daemon")
        });
        assert_eq!(finished, [false, true]);
    });
}

#[test]
fn orphans_are_reaped_while_the_command_runs() {
    compare(INITS, as_pid_1, |_, pair| {
        let script = "orphan=$(sleep 0 & echo $!); while [ -e /proc/$orphan ]; do sleep 0.01; done";
        assert_eq!(
            pair.agree(|tool| tool.sh("--", script).finish().ending),
            Exited(0)
        );
    });
}
