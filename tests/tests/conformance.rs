//! Tests the `conformance` program on its process driver. It must pass a correct init and catch a
//! faulty one.

use std::env;
use std::path::PathBuf;

use boundary_tests::*;
use serde_json::Value;

/// Options with the longest deadline that is allowed, so that a busy machine fails nothing.
const LONG_DEADLINE: &str = "--driver process --deadline 29";

/// The program chooses its own containment, so one setting for each user is enough.
fn for_each_user(test: impl FnOnce(&TestContext)) {
    only_where(one_containment, test);
}

/// Prepares the program, with its results and its scratch folder in the working folder.
fn conformance<'ctx>(ctx: &'ctx TestContext, words: &str) -> Launch<'ctx> {
    let program = PathBuf::from(
        env::var_os("CONFORMANCE_BIN").unwrap_or(env!("CARGO_BIN_EXE_conformance").into()),
    );
    if !ctx.exists("programs") {
        ctx.import(program.parent().unwrap(), "programs");
    }
    ctx.unwrapped(&format!(
        "programs/conformance --output . --scratch . {words}"
    ))
    .env("TMPDIR", ctx.folder())
    .env("BOUNDARY_BIN", installed(ctx, "boundary"))
    .env("FIXTURE_BIN", installed(ctx, "fixture"))
}

/// Returns the path of the harness's copy of `boundary` or `fixture`.
fn installed(ctx: &TestContext, name: &str) -> PathBuf {
    env::split_paths(ctx.search_path())
        .next()
        .unwrap()
        .join(name)
}

/// Returns a line for each scenario, with its result and then the rule and the layer of each fault.
fn verdicts(ctx: &TestContext) -> Vec<String> {
    let results: Value = serde_json::from_str(&ctx.read("process.json")).unwrap();
    let mut verdicts = Vec::new();
    for scenario in results["scenarios"].as_array().unwrap() {
        let mut line = format!("{} {}", scenario["scenario"], scenario["result"]);
        for fault in scenario["faults"].as_array().unwrap() {
            line += &format!(" {}/{}", fault["rule"], fault["layer"]);
        }
        verdicts.push(line.replace('"', ""));
    }
    verdicts
}

#[track_caller]
fn assert_only_results_are_left(ctx: &TestContext) {
    assert_eq!(ctx.files(), ["process.json", "process.xml", "programs"]);
}

#[test]
fn boundary_passes_every_scenario() {
    for_each_user(|ctx| {
        let names = [
            "ignores-term",
            "slow-handler",
            "inside-handler",
            "exec",
            "idle",
            "hold",
            "start-up",
            "forced",
        ];
        let outcome = conformance(
            ctx,
            &format!("{LONG_DEADLINE} --jobs 8 --scenario {}", names.join(",")),
        )
        .start()
        .finish_without_parent();
        assert_eq!(outcome.ending, Exited(0));
        assert_eq!(verdicts(ctx), names.map(|name| format!("{name} passed")));
        assert!(
            ctx.read("process.xml")
                .contains(r#"tests="8" failures="0" errors="0" skipped="0""#)
        );
        assert_only_results_are_left(ctx);
    });
}

#[test]
fn the_controls_are_caught_and_their_processes_removed() {
    for_each_user(|ctx| {
        let words =
            "--driver process --deadline 3 --scenario control-drops-term,control-exits-early";
        assert_eq!(
            conformance(ctx, words)
                .start()
                .finish_without_parent()
                .ending,
            Exited(0)
        );
        let caught = |name| format!("{name} passed term/entrypoint deadline/entrypoint");
        assert_eq!(
            verdicts(ctx),
            ["control-drops-term", "control-exits-early"].map(caught)
        );
    });
}

#[test]
fn a_boundary_with_too_short_a_grace_fails_and_the_layer_is_named() {
    for_each_user(|ctx| {
        let boundary = installed(ctx, "boundary");
        ctx.write_executable(
            "short-grace",
            &format!(
                "#!/bin/sh\nBOUNDARY_GRACE=1 exec {} \"$@\"\n",
                boundary.display()
            ),
        );
        let run = conformance(
            ctx,
            &format!("{LONG_DEADLINE} --scenario ignores-term,slow-handler"),
        );
        let outcome = run.env("BOUNDARY_BIN", "short-grace").finish();
        assert_eq!(outcome.ending, Exited(1));
        let expected = [
            "ignores-term failed escalation/supervisor",
            "slow-handler failed escalation/supervisor status/launcher handler/supervisor \
             status/launcher",
        ];
        assert_eq!(verdicts(ctx), expected);
        for text in [outcome.stdout, ctx.read("process.xml")] {
            assert!(
                text.contains("at fault: supervisor: workload was cut short")
                    && text.contains("delete_called")
            );
        }
    });
}

#[test]
fn a_boundary_that_logs_no_events_fails() {
    for_each_user(|ctx| {
        // The wrapper renames the event log, so that the program finds none.
        let divert = concat!(
            "for word; do shift; case $word in *.jsonl) word=${word%l};; esac; ",
            r#"set -- "$@" "$word"; done"#
        );
        ctx.write_executable(
            "no-events",
            &format!(
                "#!/bin/sh\n{divert}\nexec {} \"$@\"\n",
                installed(ctx, "boundary").display()
            ),
        );
        let outcome = conformance(ctx, &format!("{LONG_DEADLINE} --scenario idle"))
            .env("BOUNDARY_BIN", "no-events")
            .finish();
        assert_eq!(outcome.ending, Exited(1));
        assert!(
            verdicts(ctx)[0].starts_with("idle failed layers/launcher"),
            "{:?}",
            verdicts(ctx)
        );
    });
}

#[test]
fn another_entrypoint_is_judged_without_events() {
    for_each_user(|ctx| {
        let test = |init| {
            conformance(ctx, &format!("{LONG_DEADLINE} --scenario idle,hold"))
                .args(["--entrypoint", init])
        };
        assert_eq!(test("env").finish().ending, Exited(0));
        assert_eq!(verdicts(ctx), ["idle passed", "hold skipped"]);

        ctx.write_executable(
            "wrong-status",
            "#!/bin/sh\ntrap 'kill $!; wait; exit 3' TERM\n(\"$@\") &\nwait\n",
        );
        assert_eq!(test("./wrong-status").finish().ending, Exited(1));
        assert_eq!(
            verdicts(ctx),
            ["idle failed status/entrypoint", "hold skipped"]
        );
    });
}

#[test]
fn what_cannot_be_tested_is_an_error_and_never_a_pass() {
    for_each_user(|ctx| {
        for (words, cause) in [
            ("--driver docker", "cannot run docker"),
            ("--driver podman", "cannot run podman"),
            ("--driver kubernetes --context none", "cannot run kubectl"),
            ("--driver kubernetes", "not provided:\n  --context"),
            ("--driver process --entrypoint absent", "no program absent"),
            (
                "--driver process --deadline 30",
                "invalid value '30' for '--deadline",
            ),
            (
                "--driver process --entrypoint /bin/false --scenario idle",
                "ended before it was ready",
            ),
            (
                "--driver process --entrypoint /bin/false --scenario hold",
                "0 passed, 0 failed, 1 skipped, 0 in error",
            ),
        ] {
            let outcome = conformance(ctx, words)
                .env("PATH", ctx.path("nothing"))
                .finish();
            assert_eq!(outcome.ending, Exited(2), "{words}");
            assert!(
                (outcome.stderr + &outcome.stdout).contains(cause),
                "{words}"
            );
        }
    });
}

#[test]
fn an_interrupted_run_removes_what_it_made() {
    for_each_user(|ctx| {
        let run = conformance(
            ctx,
            &format!("{LONG_DEADLINE} --scenario control-drops-term"),
        )
        .start();
        await_that("the init and its workload", || {
            processes::named("fixture").len() == 2
        });
        run.signal(libc::SIGINT);
        let outcome = run.finish_without_parent();
        assert_eq!(
            (outcome.ending, outcome.stderr.as_str()),
            (Exited(2), "conformance: interrupted\n")
        );
        assert_only_results_are_left(ctx);
    });
}
