//! Checks the behaviour that tini and dumb-init have in common.

use boundary_tests::*;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGWINCH};

use crate::comparison::{
    TREE_SCRIPT, TREE_WORKLOADS, Tool, as_or_below_pid_1, as_pid_1, below_pid_1, compare,
    count_escapes, signal_and_await,
};

const INITS: &[&str] = &["tini", "dumb-init"];

/// The processes to which an init forwards signals.
#[derive(Clone, Copy)]
enum Target {
    Command,
    Group,
}

/// Returns two ways to ask the init for this target, through its flags or its environment.
fn ways_to_select(tool: Tool, target: Target) -> [Launch; 2] {
    match (tool.name, target) {
        ("tini", Target::Command) => [tool.command("--"), tool.command("-s --")],
        ("tini", Target::Group) => [
            tool.command("-g --"),
            tool.command("--").env("TINI_KILL_PROCESS_GROUP", ""),
        ],
        (_, Target::Command) => [
            tool.command("--single-child"),
            tool.command("").env("DUMB_INIT_SETSID", "0"),
        ],
        (_, Target::Group) => [
            tool.command("--"),
            tool.command("").env("DUMB_INIT_SETSID", "1"),
        ],
    }
}

#[test]
fn the_status_is_the_commands_or_128_plus_its_signal() {
    compare(INITS, as_or_below_pid_1, |_, pair| {
        for (script, status) in [
            ("true", 0),
            ("exit 125", 125),
            ("kill $$", 143),
            ("kill -KILL $$", 137),
        ] {
            assert_eq!(
                pair.assert_same(|tool| tool.sh("--", script).finish().ending),
                Exited(status)
            );
        }
    });
}

#[test]
fn the_command_inherits_the_same_signal_state() {
    compare(INITS, below_pid_1, |_, pair| {
        pair.assert_same_inheritance("--")
    });
}

#[test]
fn signals_reach_the_command_or_its_group() {
    compare(INITS, as_or_below_pid_1, |ctx, pair| {
        let signals = [
            SIGHUP,
            SIGINT,
            SIGQUIT,
            SIGUSR1,
            SIGALRM,
            SIGWINCH,
            libc::SIGRTMIN() + 3,
        ];
        for (target, way) in [
            (Target::Command, 0),
            (Target::Command, 1),
            (Target::Group, 0),
            (Target::Group, 1),
        ] {
            let (reached, expected_counts) = match target {
                Target::Command => (&TREE_WORKLOADS[..1], [signals.len(), 0, 0]),
                Target::Group => (&TREE_WORKLOADS[..2], [signals.len(), signals.len(), 0]),
            };
            let seen = pair.assert_same(|tool| {
                let launch = ways_to_select(tool, target).into_iter().nth(way).unwrap();
                let run = launch
                    .args(["sh", "-c", TREE_SCRIPT])
                    .start_until_ready(&TREE_WORKLOADS);
                for signal in signals {
                    signal_and_await(ctx, &run, signal, reached);
                }
                let seen = TREE_WORKLOADS.map(|member| ctx.signals(member).len());
                processes::signal_all("fixture", libc::SIGKILL);
                run.finish_without_parent();
                seen
            });
            assert_eq!(seen, expected_counts);
        }
    });
}

#[test]
fn every_term_is_passed_on_and_none_leads_to_kill() {
    compare(INITS, as_or_below_pid_1, |ctx, pair| {
        let seen = pair.assert_same(|tool| {
            // The clean-up outlasts the grace that other processes get.
            let run =
                tool.command("-- fixture app --cleanup-ms 1500 --cleanup-until done --exit 3");
            let run = run.start_until_ready(&["app"]);
            signal_and_await(ctx, &run, SIGTERM, &["app"]);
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
        for target in [Target::Command, Target::Group] {
            let escapes = pair.run_both(|tool| {
                let [launch, _] = ways_to_select(tool, target);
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
        let finished = pair.run_both(|tool| {
            assert_eq!(
                tool.sh("--", TREE_SCRIPT)
                    .start_until_ready(&TREE_WORKLOADS)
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
            pair.assert_same(|tool| tool.sh("--", script).finish().ending),
            Exited(0)
        );
    });
}
