//! tini's own flags.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::{LEAVES_A_CHILD, Pair, anywhere, below_pid_1, count_escapes};

fn compare(applies: fn(Setting) -> bool, test: impl Fn(&TestContext, Pair)) {
    crate::compare(&["tini"], applies, test);
}

#[test]
fn bad_usage_is_1_and_a_failed_start_is_as_in_a_shell() {
    compare(anywhere, |_, pair| {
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
            assert_eq!(pair.agree_on_ending(words), Exited(1));
        }
        assert_eq!(
            ["missing", "/etc/passwd"].map(|words| pair.agree_on_ending(words)),
            [Exited(127), Exited(126)]
        );
    });
}

#[test]
fn expected_statuses_become_0() {
    compare(anywhere, |_, pair| {
        for (script, status) in [
            ("exit 3", 0),
            ("exit 125", 0),
            ("kill $$", 0),
            ("exit 4", 4),
        ] {
            assert_eq!(
                pair.agree(|tool| tool.sh("-e 3 -e143 -se 125 --", script).finish().ending),
                Exited(status)
            );
        }
        assert_eq!(pair.agree_on_ending("-e 127 missing"), Exited(0));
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
            assert_eq!(pair.agree(|tool| tool.with(words).finish().stdout), output);
        }
        assert_eq!(
            pair.agree(|tool| tool
                .with("echo a -g")
                .env("POSIXLY_CORRECT", "1")
                .finish()
                .stdout),
            "a -g\n"
        );
        assert_eq!(
            pair.play(|tool| tool.sh("", "exit 3").finish().ending),
            [Exited(1), Exited(3)]
        );
    });
}

#[test]
fn w_warns_of_each_orphan_unless_silenced() {
    compare(anywhere, |_, pair| {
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
                pair.agree(|tool| stderr(tool.sh(flags, script)).replace(char::is_numeric, "")),
                wanted
            );
        }
    });
}

#[test]
fn v_narrates_on_stderr_where_tini_uses_stdout() {
    compare(anywhere, |_, pair| {
        let streams = |outcome: Outcome| {
            [outcome.stdout, outcome.stderr].map(|text| text.starts_with("[INFO  tini ("))
        };
        let wanted = [[true, false], [false, true]];
        assert_eq!(
            pair.play(|tool| streams(tool.with("-s -v true").finish())),
            wanted
        );
        assert_eq!(
            pair.play(|tool| streams(tool.with("-s true").env("TINI_VERBOSITY", "2").finish())),
            wanted
        );
    });
}

#[test]
fn p_passes_on_the_parents_death() {
    compare(below_pid_1, |ctx, pair| {
        let signals = pair.agree(|tool| {
            let launch = tool
                .with("-p SIGTERM -- fixture app")
                .called_by_sh(r#""$@"; exit"#);
            launch.start_until_ready(&["app"]).kill();
            ctx.signals("app")
        });
        assert_eq!(signals, [SIGTERM]);
    });
}

#[test]
fn a_kill_of_the_init_takes_the_command_along() {
    compare(below_pid_1, |_, pair| {
        pair.play(|tool| {
            let run = tool
                .with("-- fixture app --stubborn")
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
            pair.agree(|tool| count_escapes(tool.sh("-s -g --", LEAVES_A_CHILD).start())),
            (Exited(0), 1)
        );
    });
}
