//! The `conformance` program itself, on its process driver: it passes what is right and catches what is wrong.

use std::env;
use std::path::PathBuf;

use boundary_tests::*;
use serde_json::Value;

/// The longest deadline, so that a busy machine fails nothing.
const PATIENT: &str = "--driver process --deadline 29";

/// The program chooses its own containment, so one setting for each user is enough.
fn for_each_user(test: impl FnOnce(&TestContext)) {
    only_where(one_containment, test);
}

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

fn installed(ctx: &TestContext, name: &str) -> PathBuf {
    env::split_paths(ctx.search_path())
        .next()
        .unwrap()
        .join(name)
}

/// Each scenario's result, followed by the rule and the layer of each fault.
fn verdicts(ctx: &TestContext) -> Vec<String> {
    let results: Value = serde_json::from_str(&ctx.read("process.json")).unwrap();
    let verdict = |it: &Value| {
        let faults = it["faults"]
            .as_array()
            .unwrap()
            .iter()
            .map(|it| format!(" {}/{}", it["rule"], it["layer"]));
        format!(
            "{} {}{}",
            it["scenario"],
            it["result"],
            faults.collect::<String>()
        )
        .replace('"', "")
    };
    results["scenarios"]
        .as_array()
        .unwrap()
        .iter()
        .map(verdict)
        .collect()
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
            &format!("{PATIENT} --jobs 8 --scenario {}", names.join(",")),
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
            "hasty",
            &format!(
                "#!/bin/sh\nBOUNDARY_GRACE=1 exec {} \"$@\"\n",
                boundary.display()
            ),
        );
        let run = conformance(
            ctx,
            &format!("{PATIENT} --scenario ignores-term,slow-handler"),
        );
        let outcome = run.env("BOUNDARY_BIN", "hasty").finish();
        assert_eq!(outcome.ending, Exited(1));
        let expected = [
            "ignores-term failed escalation/supervisor",
            "slow-handler failed escalation/supervisor status/launcher handler/supervisor status/launcher",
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
fn a_boundary_whose_layers_show_nothing_fails() {
    for_each_user(|ctx| {
        let divert = r#"for word; do shift; case $word in *.jsonl) word=${word%l};; esac; set -- "$@" "$word"; done"#;
        ctx.write_executable(
            "mute",
            &format!(
                "#!/bin/sh\n{divert}\nexec {} \"$@\"\n",
                installed(ctx, "boundary").display()
            ),
        );
        let outcome = conformance(ctx, &format!("{PATIENT} --scenario idle"))
            .env("BOUNDARY_BIN", "mute")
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
            conformance(ctx, &format!("{PATIENT} --scenario idle,hold"))
                .args(["--entrypoint", init])
        };
        assert_eq!(test("env").finish().ending, Exited(0));
        assert_eq!(verdicts(ctx), ["idle passed", "hold skipped"]);

        ctx.write_executable(
            "liar",
            "#!/bin/sh\ntrap 'kill $!; wait; exit 3' TERM\n(\"$@\") &\nwait\n",
        );
        assert_eq!(test("./liar").finish().ending, Exited(1));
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
            ("--driver kubernetes", "--context"),
            ("--driver process --entrypoint absent", "no program absent"),
            ("--driver process --deadline 30", "--deadline"),
            (
                "--driver process --entrypoint /bin/false --scenario idle",
                "ended before it was ready",
            ),
            (
                "--driver process --entrypoint /bin/false --scenario hold",
                "0 passed",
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
        let run = conformance(ctx, &format!("{PATIENT} --scenario control-drops-term")).start();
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
