//! Checks the flags and behaviour that are specific to dumb-init.

use boundary_tests::*;
use libc::{SIGCONT, SIGHUP, SIGQUIT, SIGTERM, SIGTSTP, SIGUSR1, SIGUSR2};

use crate::comparison::{LEAVES_A_CHILD, ToolPair, as_or_below_pid_1, below_pid_1, count_escapes};

fn compare(applies: fn(Setting) -> bool, test: impl Fn(&TestContext, ToolPair)) {
    crate::comparison::compare(&["dumb-init"], applies, test);
}

#[test]
fn bad_usage_is_1_and_a_failed_start_is_2() {
    compare(as_or_below_pid_1, |_, pair| {
        for words in ["", "-c", "-x true", "--ver true"] {
            assert_eq!(pair.assert_same_ending(words), Exited(1));
        }
        for rule in ["15", "0:1", "32:1", "1:32", "1:-1", "TERM:INT", ":"] {
            assert_eq!(
                pair.assert_same_ending(&format!("-r {rule} true")),
                Exited(1)
            );
        }
        assert_eq!(
            ["missing", "/etc/passwd"].map(|words| pair.assert_same_ending(words)),
            [Exited(2); 2]
        );
    });
}

#[test]
fn flags_end_at_the_command_and_may_be_shortened() {
    compare(below_pid_1, |_, pair| {
        let words = "--single --rew=1:2 -cr1:3 echo a -c -- --help";
        assert_eq!(
            pair.assert_same(|tool| tool.command(words).finish().stdout),
            "a -c -- --help\n"
        );
        pair.assert_same_inheritance("-c");
    });
}

#[test]
fn signals_are_rewritten_once_and_by_the_last_rule() {
    compare(as_or_below_pid_1, |ctx, pair| {
        for mode in ["", "-c"] {
            let seen = pair.assert_same(|tool| {
                let rules = "-r 1:0 -r 10:2 -r 10:12 -r 12:1 -r 15:3";
                let run = tool
                    .command(&format!("{mode} {rules} fixture app --stop-signal 3"))
                    .start_until_ready(&["app"]);
                run.signal(SIGHUP);
                run.signal(SIGUSR1);
                ctx.await_signal("app", SIGUSR2);
                (run.stop().ending, ctx.signals("app"))
            });
            assert_eq!(seen, (Exited(0), vec![SIGUSR2, SIGQUIT]));
        }
    });
}

#[test]
fn term_can_be_dropped() {
    compare(as_or_below_pid_1, |ctx, pair| {
        let seen = pair.assert_same(|tool| {
            let run = tool
                .command("-r 15:0 fixture app --stop-signal 40")
                .start_until_ready(&["app"]);
            run.signal(SIGTERM);
            run.signal(40);
            (run.finish().ending, ctx.signals("app"))
        });
        assert_eq!(seen, (Exited(0), vec![40]));
    });
}

#[test]
fn tstp_suspends_a_job_and_cont_resumes_it() {
    compare(below_pid_1, |_, pair| {
        let command_is_in = |state| {
            processes::named("sleep")
                .iter()
                .any(|sleep| sleep.state == state)
        };
        let ending = pair.assert_same(|tool| {
            // The init runs as a shell's job would, in a group of its own. The kernel does not
            // suspend a group that has no parent to resume it.
            let run = tool
                .command("sleep 3600")
                .called_by("fixture exec --new-group --")
                .start();
            processes::await_named("sleep");
            run.signal(SIGTSTP);
            await_that("the command to be suspended", || command_is_in('T'));
            let init_is_suspended = || {
                processes::all()
                    .iter()
                    .any(|init| init.pid == run.pid() && init.state == 'T')
            };
            await_that("the init to be suspended", init_is_suspended);
            run.signal(SIGCONT);
            await_that("the command to be resumed", || command_is_in('S'));
            run.stop().ending
        });
        assert_eq!(ending, Exited(143));
    });
}

#[test]
fn a_natural_exit_stops_the_children_unless_single_child() {
    compare(below_pid_1, |ctx, pair| {
        let signals = pair.assert_same(|tool| {
            tool.sh("", LEAVES_A_CHILD).start().finish_without_parent();
            ctx.signals("child")
        });
        assert_eq!(signals, [SIGTERM]);
        assert_eq!(
            pair.assert_same(|tool| count_escapes(tool.sh("-c", LEAVES_A_CHILD).start())),
            (Exited(0), 1)
        );
    });
}

#[test]
fn it_logs_only_when_asked() {
    compare(as_or_below_pid_1, |_, pair| {
        for (words, debug, logs) in [
            ("-v true", "0", true),
            ("true", "1", true),
            ("true", "yes", false),
        ] {
            let stderr = |launch: Launch| launch.env("DUMB_INIT_DEBUG", debug).finish().stderr;
            assert_eq!(
                pair.assert_same(|tool| stderr(tool.command(words)).starts_with("[dumb-init] ")),
                logs
            );
        }
    });
}
