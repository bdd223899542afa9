//! Tests which command lines are accepted, and how the others are refused.

use boundary_tests::*;

use crate::assert_refused;

#[track_caller]
fn assert_values_refused(ctx: &TestContext, flag: &str, values: &[&str]) {
    for value in values {
        let outcome = ctx
            .boundary("run")
            .args([&format!("{flag}={value}"), "--", "touch", "ran"])
            .finish();
        assert_refused(ctx, &outcome, flag);
    }
}

#[test]
fn nan_negative_and_zero_timeouts_are_refused() {
    everywhere(|ctx| {
        assert_values_refused(
            ctx,
            "--timeout",
            &["NaN", "nan", "-1", "-0.5s", "0", "0s", "0.0", "0h0m"],
        )
    });
}

#[test]
fn malformed_durations_are_refused() {
    only_where(one_containment, |ctx| {
        let malformed = [
            "",
            "inf",
            "infinity",
            "nan",
            "-1",
            "1e999",
            "99999999999999999999d",
            "5x",
            "s",
            "1..2",
        ];
        for flag in [
            "--timeout",
            "--grace",
            "--kill-wait",
            "--leftover-grace",
            "--heartbeat",
        ] {
            assert_values_refused(ctx, flag, &malformed);
        }
        assert_refused(
            ctx,
            &ctx.run("-- touch ran")
                .env("BOUNDARY_GRACE", "soon")
                .finish(),
            "soon",
        );
    });
}

#[test]
fn every_form_of_duration_is_accepted() {
    only_where(one_containment, |ctx| {
        for duration in ["30", "1.5", "500ms", "0.3s", "2m", "1h30m", "1d"] {
            assert_eq!(
                ctx.run(&format!("--grace {duration} -- true"))
                    .finish()
                    .ending,
                Exited(0)
            );
        }
        assert_eq!(ctx.run("--timeout none -- true").finish().ending, Exited(0));
    });
}

#[test]
fn unknown_names_are_refused() {
    only_where(one_containment, |ctx| {
        assert_values_refused(ctx, "--signal", &["", "NOPE", "0", "-15", "65", "RTMIN+99"]);
        assert_values_refused(ctx, "--stop-on", &["HUP,NOPE", "KILL", "STOP"]);
        for flag in [
            "--containment",
            "--stop-order",
            "--leftovers",
            "--no-such-flag",
        ] {
            assert_values_refused(ctx, flag, &["other"]);
        }
    });
}

#[test]
fn a_missing_command_is_bad_usage() {
    only_where(one_containment, |ctx| {
        for words in [
            "",
            "run",
            "run --",
            "--",
            "run --grace 1",
            "no-such-subcommand",
        ] {
            assert_refused(ctx, &ctx.boundary(words).finish(), "Usage");
        }
    });
}

#[test]
fn run_and_the_double_dash_are_each_optional() {
    everywhere(|ctx| {
        for prefix in ["run --", "run", "--", "run --grace 1"] {
            let outcome = ctx
                .boundary(&format!("{prefix} echo word -v --grace 2"))
                .finish();
            assert_eq!(
                (outcome.stdout.as_str(), outcome.stderr.as_str()),
                ("word -v --grace 2\n", "")
            );
        }
    });
}

#[test]
fn help_and_version_go_to_stdout() {
    only_where(one_containment, |ctx| {
        for (words, expected) in [
            ("--help", "Examples"),
            ("run --help", "--stop-file"),
            ("--version", "boundary "),
        ] {
            let outcome = ctx.boundary(words).finish();
            assert_eq!((outcome.ending, outcome.stderr.as_str()), (Exited(0), ""));
            assert!(
                outcome.stdout.contains(expected),
                "{expected:?} is not in:\n{}",
                outcome.stdout
            );
        }
    });
}
