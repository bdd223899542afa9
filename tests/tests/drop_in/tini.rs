//! Checks the flags and behaviour that are specific to tini.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::comparison::{LEAVES_A_CHILD, ToolPair, as_or_below_pid_1, below_pid_1, count_escapes};

fn compare(applies: fn(Setting) -> bool, test: impl Fn(&TestContext, ToolPair)) {
    crate::comparison::compare(&["tini"], applies, test);
}

#[test]
fn bad_usage_is_1_and_a_failed_start_is_as_in_a_shell() {
    compare(as_or_below_pid_1, |_, pair| {
        for words in [
            "",
            "--",
            "-x true",
            "-e 256 true",
            "-e -1 true",
            "-e x true",
            "-p SIGNOPE true",
            "-e",
        ] {
            assert_eq!(pair.assert_same_ending(words), Exited(1));
        }
        assert_eq!(
            ["missing", "/etc/passwd"].map(|words| pair.assert_same_ending(words)),
            [Exited(127), Exited(126)]
        );
    });
}

#[test]
fn expected_statuses_become_0() {
    compare(as_or_below_pid_1, |_, pair| {
        for (script, status) in [
            ("exit 3", 0),
            ("exit 125", 0),
            ("kill $$", 0),
            ("exit 4", 4),
        ] {
            assert_eq!(
                pair.assert_same(|tool| tool.sh("-e 3 -e143 -se 125 --", script).finish().ending),
                Exited(status)
            );
        }
        assert_eq!(pair.assert_same_ending("-e 127 missing"), Exited(0));
    });
}

#[test]
fn flags_may_follow_the_command() {
    compare(below_pid_1, |_, pair| {
        for (words, output) in [
            ("echo a -g b", "a b\n"),
            ("echo -- a -g", "a -g\n"),
            ("-- echo a -- b", "a -- b\n"),
        ] {
            assert_eq!(
                pair.assert_same(|tool| tool.command(words).finish().stdout),
                output
            );
        }
        assert_eq!(
            pair.assert_same(|tool| tool
                .command("echo a -g")
                .env("POSIXLY_CORRECT", "1")
                .finish()
                .stdout),
            "a -g\n"
        );
        assert_eq!(
            pair.run_both(|tool| tool.sh("", "exit 3").finish().ending),
            [Exited(1), Exited(3)]
        );
    });
}

#[test]
fn flag_w_warns_of_each_orphan_unless_silenced() {
    compare(as_or_below_pid_1, |_, pair| {
        let script = "orphan=$(sh -c 'sleep 3600 >&- & echo $!'); kill $orphan; \
                      while [ -e /proc/$orphan ]; do sleep 0.01; done";
        let warning = "[WARN  tini ()] Reaped zombie process with pid=\n";
        for (flags, verbosity, wanted) in [
            ("-s -w --", "1", warning),
            ("-s -w --", "0", ""),
            ("-s --", "1", ""),
        ] {
            let stderr = |launch: Launch| launch.env("TINI_VERBOSITY", verbosity).finish().stderr;
            assert_eq!(
                pair.assert_same(
                    |tool| stderr(tool.sh(flags, script)).replace(char::is_numeric, "")
                ),
                wanted
            );
        }
    });
}

#[test]
fn flag_v_logs_to_stderr_where_tini_uses_stdout() {
    compare(as_or_below_pid_1, |_, pair| {
        let streams = |outcome: Outcome| {
            [outcome.stdout, outcome.stderr].map(|text| text.starts_with("[INFO  tini ("))
        };
        let wanted = [[true, false], [false, true]];
        assert_eq!(
            pair.run_both(|tool| streams(tool.command("-s -v true").finish())),
            wanted
        );
        assert_eq!(
            pair.run_both(|tool| streams(
                tool.command("-s true").env("TINI_VERBOSITY", "2").finish()
            )),
            wanted
        );
    });
}

#[test]
fn flag_p_signals_the_command_when_the_parent_dies() {
    compare(below_pid_1, |ctx, pair| {
        let signals = pair.assert_same(|tool| {
            let launch = tool
                .command("-p SIGTERM -- fixture app")
                .called_by_sh(r#""$@"; exit"#);
            launch.start_until_ready(&["app"]).kill();
            ctx.signals("app")
        });
        assert_eq!(signals, [SIGTERM]);
    });
}

#[test]
fn killing_the_init_kills_the_command_too() {
    compare(below_pid_1, |_, pair| {
        pair.run_both(|tool| {
            let run = tool
                .command("-- fixture app --stubborn")
                .start_until_ready(&["app"]);
            run.signal(SIGKILL);
            if tool.is_real {
                assert_eq!(count_escapes(run), (Killed(SIGKILL), 1));
            } else {
                assert_eq!(run.finish_without_parent().ending, Killed(SIGKILL));
            }
        });
    });
}

#[test]
fn a_natural_exit_leaves_background_processes_alone() {
    compare(below_pid_1, |_, pair| {
        assert_eq!(
            pair.assert_same(|tool| count_escapes(tool.sh("-s -g --", LEAVES_A_CHILD).start())),
            (Exited(0), 1)
        );
    });
}
