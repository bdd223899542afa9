//! Compares the `timeout` drop-in with GNU timeout.

use boundary_tests::*;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGKILL, SIGQUIT, SIGTERM, SIGUSR1};
use rustix::process::{Pid, getpgid};

use crate::comparison::{
    LEAVES_A_CHILD, TREE_SCRIPT, TREE_WORKLOADS, Tool, ToolPair, below_pid_1, count_escapes,
    signal_and_await,
};

fn compare(test: impl Fn(&TestContext, ToolPair)) {
    crate::comparison::compare(&["timeout"], below_pid_1, test);
}

/// Prepares the tool with TERM blocked from the start, so that TERM cannot end the command even
/// before the command has set its handler.
fn with_term_blocked<'ctx>(tool: Tool<'ctx>, words: &str) -> Launch<'ctx> {
    tool.command(words).called_by("fixture exec --block 15 --")
}

/// Starts the tool, and waits until the workloads are ready and a real `timeout` sleeps. GNU
/// timeout abandons its command if a signal comes before its `fork` has returned.
fn start<'ctx>(launch: Launch<'ctx>, workloads: &[&str]) -> Run<'ctx> {
    let run = launch.start_until_ready(workloads);
    await_that("timeout to wait", || {
        processes::named("timeout")
            .iter()
            .all(|real| real.state == 'S')
    });
    run
}

#[test]
fn the_same_durations_and_signals_are_accepted() {
    compare(|_, pair| {
        let ending = |words: &[&str]| {
            let (_, ending) =
                pair.assert_same(|tool| (words, tool.command("").args(words).finish().ending));
            ending
        };
        for text in [
            "0", "0s", "-0", "99.", ".5h", "+99", " 99", "1e3", "1E3m", "inf", "infd", "1e999",
            "0x1d", "0x1p9",
        ] {
            assert_eq!(ending(&["-k", text, "--", text, "true"]), Exited(0));
        }
        for text in [
            "", "s", "-1", "nan", "1 ", "1S", "1ss", "1ms", "1h30m", "1e", "1,5", "0x", "0x1p",
            "++1",
        ] {
            assert_eq!(
                [
                    ending(&["--", text, "true"]),
                    ending(&["-k", text, "1h", "true"])
                ],
                [Exited(125); 2]
            );
        }
        for signal in [
            "HUP", "sigint", "9", "SIG15", "143", "265", "0", "EXIT", "RTMIN+1", "RTMAX-1", "64",
        ] {
            assert_eq!(ending(&["-s", signal, "1h", "true"]), Exited(0));
        }
        for signal in ["", "NOPE", "65", "255", "15x", "SIGSIGINT"] {
            assert_eq!(ending(&["-s", signal, "1h", "true"]), Exited(125));
        }
    });
}

#[test]
fn command_lines_end_alike() {
    compare(|_, pair| {
        for (words, ending) in [
            ("", Exited(125)),
            ("1h", Exited(125)),
            ("-x 1h true", Exited(125)),
            ("--ver 1h true", Exited(125)),
            ("1h missing", Exited(127)),
            ("1h -v true", Exited(127)),
            ("1h -- true", Exited(127)),
            ("1h /etc/passwd", Exited(126)),
            ("--fore --pres --sig=INT -k1 -k 2 1h false", Exited(1)),
            ("0 sleep 0.1", Exited(0)),
            ("0.05 sleep 3600", Exited(124)),
            ("--foreground 0.05 sleep 3600", Exited(124)),
            ("--preserve-status 0.05 sleep 3600", Exited(143)),
            ("--preserve-status -s INT 0.05 sleep 3600", Exited(130)),
            ("-s KILL 0.05 sleep 3600", Killed(SIGKILL)),
            ("--foreground -s KILL 0.05 sleep 3600", Exited(137)),
            ("-s 0 -k 0.05 0.05 sleep 3600", Killed(SIGKILL)),
        ] {
            assert_eq!(pair.assert_same_ending(words), ending, "{words}");
        }
        for (script, ending) in [
            ("exit 124", Exited(124)),
            ("kill $$", Killed(SIGTERM)),
            ("kill -9 $$", Killed(9)),
        ] {
            assert_eq!(
                pair.assert_same(|tool| tool.sh("1h", script).finish().ending),
                ending
            );
        }
    });
}

#[test]
fn flag_k_sends_kill_and_flag_v_logs_each_signal() {
    compare(|_, pair| {
        let log_line = |signal| format!("timeout: sending signal {signal} to command 'fixture'\n");
        let seen = pair.assert_same(|tool| {
            let outcome = tool
                .command("-v -s CONT -k 0.05 0.05 fixture app")
                .start()
                .finish_without_parent();
            (outcome.ending, outcome.stderr)
        });
        assert_eq!(
            seen,
            (Killed(SIGKILL), log_line("CONT") + &log_line("KILL"))
        );
    });
}

#[test]
fn a_command_may_outlast_its_deadline_without_flag_k() {
    compare(|ctx, pair| {
        for (flags, status) in [("", 124), ("-k 0", 124), ("--preserve-status", 3)] {
            let ending = pair.assert_same(|tool| {
                let run = with_term_blocked(
                    tool,
                    &format!("{flags} 0.05 fixture app --cleanup-until done --exit 3"),
                )
                .start();
                ctx.await_signal("app", SIGTERM);
                ctx.touch("done");
                run.finish().ending
            });
            assert_eq!(ending, Exited(status));
        }
    });
}

#[test]
fn the_command_inherits_the_same_signal_state() {
    compare(|_, pair| {
        for words in ["1h", "-s USR2 1h", "--foreground 1h"] {
            pair.assert_same_inheritance(words);
        }
    });
}

#[test]
fn a_signal_reaches_the_children_and_leaves_the_status_to_the_command() {
    compare(|ctx, pair| {
        let ending = pair.assert_same(|tool| {
            let run = start(tool.sh("-s USR1 1h", TREE_SCRIPT), &TREE_WORKLOADS);
            for signal in [SIGHUP, SIGINT, SIGQUIT, SIGUSR1, SIGTERM] {
                signal_and_await(ctx, &run, signal, &["main", "child"]);
            }
            // GNU timeout leaves the daemon running, and the drop-in stops it.
            let survivors = if tool.is_real { 1 } else { 0 };
            await_that("the child to end", || {
                processes::named("fixture").len() <= survivors
            });
            count_escapes(run).0
        });
        assert_eq!(ending, Exited(0));
    });
}

#[test]
fn a_signal_starts_the_timer_of_flag_k() {
    compare(|_, pair| {
        let ending = pair.assert_same(|tool| {
            let run = start(tool.command("-k 0.05 1h fixture app"), &["app"]);
            run.signal(SIGHUP);
            run.finish_without_parent().ending
        });
        assert_eq!(ending, Killed(SIGKILL));
    });
}

#[test]
fn a_signal_that_the_command_survives_does_not_lift_the_deadline() {
    compare(|_, pair| {
        let ending = pair.assert_same(|tool| {
            let run = start(with_term_blocked(tool, "1 fixture app"), &["app"]);
            run.signal(SIGHUP);
            run.finish().ending
        });
        assert_eq!(ending, Exited(124));
    });
}

#[test]
fn alrm_sends_the_deadlines_signal() {
    compare(|_, pair| {
        let endings = pair.run_both(|tool| {
            let run = start(
                tool.command("-s INT 1h fixture app --stop-signal 2 --exit 3"),
                &["app"],
            );
            run.signal(SIGALRM);
            run.finish().ending
        });
        assert_eq!(endings, [Exited(124), Exited(124)]);
    });
}

#[test]
fn it_leads_a_group_that_a_script_can_signal() {
    compare(|_, pair| {
        let leads = pair.assert_same(|tool| {
            let run = start(tool.command("1h fixture app"), &["app"]);
            let pid = Pid::from_raw(run.pid());
            let leads = getpgid(pid).ok() == pid;
            run.stop();
            leads
        });
        assert!(leads);
    });
}

#[test]
fn the_command_can_signal_other_processes() {
    compare(|_, pair| {
        let caller = r#"sleep 3600 & "$@" $!; wait $!"#;
        assert_eq!(
            pair.assert_same(|tool| tool
                .command("1h kill -KILL")
                .called_by_sh(caller)
                .finish()
                .ending),
            Exited(137)
        );
    });
}

#[test]
fn no_daemon_escapes_a_stop() {
    compare(|_, pair| {
        let escapes = pair.run_both(|tool| {
            let script = "fixture app --name daemon --new-session --stubborn & exec fixture app";
            let run = start(tool.sh("1h", script), &["app", "daemon"]);
            run.signal(SIGTERM);
            count_escapes(run)
        });
        assert_eq!(escapes, [(Exited(0), 1), (Exited(0), 0)]);
    });
}

#[test]
fn no_daemon_escapes_the_deadline() {
    compare(|_, pair| {
        let escapes = pair.run_both(|tool| {
            let script = "fixture app --name daemon --new-session --stubborn & \
                          exec fixture app --cleanup-until daemon.ready";
            // Unlike dash, bash keeps the signal mask.
            count_escapes(
                with_term_blocked(tool, "0.2 bash -c")
                    .args([script])
                    .start(),
            )
        });
        assert_eq!(escapes, [(Exited(124), 1), (Exited(124), 0)]);
    });
}

#[test]
fn children_are_left_alone_after_a_natural_exit_and_in_the_foreground() {
    compare(|ctx, pair| {
        assert_eq!(
            pair.assert_same(|tool| count_escapes(tool.sh("1h", LEAVES_A_CHILD).start())),
            (Exited(0), 1)
        );
        let seen = pair.assert_same(|tool| {
            let run = start(
                tool.sh("--foreground -k 1h 1h", TREE_SCRIPT),
                &TREE_WORKLOADS,
            );
            run.signal(SIGTERM);
            (count_escapes(run), ctx.signals("child"))
        });
        assert_eq!(seen, ((Exited(0), 2), vec![]));
    });
}

#[test]
fn only_foreground_shares_the_callers_group() {
    compare(|_, pair| {
        let caller = r#"exec "$@" "$(cut -d' ' -f5 /proc/$$/stat)""#;
        let script = r#"[ "$(cut -d' ' -f5 /proc/$$/stat)" = "$0" ]"#;
        for (words, status) in [("--foreground 1h", 0), ("1h", 1)] {
            assert_eq!(
                pair.assert_same(|tool| tool
                    .sh(words, script)
                    .called_by_sh(caller)
                    .finish()
                    .ending),
                Exited(status)
            );
        }
    });
}
