//! Tests the command's working directory and environment: `--cwd`, `--env` and `LISTEN_PID`.

use boundary_tests::*;

use crate::assert_refused;

#[test]
fn cwd_moves_the_command_and_not_the_report() {
    everywhere(|ctx| {
        ctx.write_executable("app/where", "#!/bin/sh\npwd -P\n");
        let outcome = ctx.run("--cwd app -- ./where").finish();
        assert_eq!(outcome.stdout, format!("{}\n", ctx.path("app").display()));
        assert_eq!(ctx.report().exit_code, Some(0));
    });
}

#[test]
fn a_cwd_that_is_no_folder_is_125() {
    everywhere(|ctx| {
        ctx.touch("plain-file");
        for cwd in ["no-such-folder", "plain-file"] {
            let outcome = ctx
                .run("--cwd")
                .args([cwd, "--", "touch"])
                .args([ctx.path("ran")])
                .finish();
            assert_refused(ctx, &outcome, cwd);
        }
    });
}

#[test]
fn env_adds_and_replaces_variables_and_the_last_one_wins() {
    everywhere(|ctx| {
        let launch = ctx.run("--env OLD=new --env TWICE=1 --env TWICE=2 --env EMPTY= --env");
        let outcome = launch
            .args(["TEXT=a=b $c", "--", "env"])
            .env("OLD", "old")
            .env("OLDER", "kept")
            .finish();
        let mut variables: Vec<_> = outcome
            .stdout
            .lines()
            .filter(|line| !line.starts_with("PATH="))
            .collect();
        variables.sort_unstable();
        assert_eq!(
            variables,
            ["EMPTY=", "OLD=new", "OLDER=kept", "TEXT=a=b $c", "TWICE=2"]
        );
    });
}

#[test]
fn the_command_is_looked_for_in_the_path_that_env_sets() {
    everywhere(|ctx| {
        ctx.write_executable("tools/tool", "#!/bin/sh\nexit 7\n");
        assert_eq!(
            ctx.run("--env PATH=tools -- tool").finish().ending,
            Exited(7)
        );
    });
}

#[test]
fn env_needs_a_name_and_a_value() {
    everywhere(|ctx| {
        for assignment in ["NAME", "=value"] {
            assert_refused(
                ctx,
                &ctx.run(&format!("--env {assignment} -- touch ran"))
                    .finish(),
                "NAME=VALUE",
            );
        }
    });
}

#[test]
fn the_values_of_env_are_on_no_layers_command_line() {
    everywhere(|ctx| {
        let script = r#"echo $FIRST $SECOND; cat /proc/[0-9]*/cmdline | tr '\0' ' '"#;
        let stdout = ctx
            .run_sh("--env FIRST=one=secret --env=SECOND=twosecret", script)
            .finish()
            .stdout;
        let (values, command_lines) = stdout.split_once('\n').unwrap();
        assert_eq!(values, "one=secret twosecret");
        assert!(command_lines.contains("--env FIRST=********** --env=SECOND=********* "));
        assert!(!command_lines.contains("secret"), "{command_lines}");
    });
}

#[test]
fn a_prefix_sets_variables_and_its_own_are_not_passed_on() {
    everywhere(|ctx| {
        let outcome = ctx
            .run("--env-prefix MY_ --env BOTH=flag --unset-env PATH --unset-env GONE -- env")
            .env("MY_ONE", "a=b")
            .env("MY_BOTH", "prefix")
            .env("GONE", "1")
            .finish();
        assert_eq!(outcome.stdout, "ONE=a=b\nBOTH=flag\n");
    });
}

#[test]
fn clear_env_leaves_only_what_is_set() {
    everywhere(|ctx| {
        let launch = ctx.run("--env SET=1 --clear-env -- env");
        assert_eq!(launch.env("INHERITED", "1").finish().stdout, "SET=1\n");
    });
}

#[test]
fn the_cost_of_many_variables_is_not_quadratic() {
    only_where(one_containment, |ctx| {
        let count = 30_000;
        let mut launch = ctx.run("--env-prefix P_ --env V0=last -- env");
        for number in 0..count {
            launch = launch.env(format!("P_V{number}"), "1");
        }
        let outcome = launch.called_by("prlimit --cpu=10").finish();
        assert_eq!(outcome.ending, Exited(0));
        let lines = Vec::from_iter(outcome.stdout.lines().filter(|line| line.starts_with('V')));
        assert_eq!((lines.len(), lines.last()), (count, Some(&"V0=last")));
    });
}

/// Has the caller set `LISTEN_PID` to the shell word `word`. Returns the value that the command
/// sees, and the command's own PID.
fn listen_pid_and_own(ctx: &TestContext, options: &str, word: &str) -> (String, String) {
    let caller = format!(r#"LISTEN_PID={word} exec "$@""#);
    let outcome = ctx
        .run_sh(options, "echo $LISTEN_PID $$")
        .called_by_sh(&caller)
        .finish();
    let (listen_pid, own) = outcome.stdout.trim().split_once(' ').expect("two numbers");
    (listen_pid.into(), own.into())
}

#[test]
fn a_listen_pid_that_named_the_launcher_names_the_command() {
    everywhere(|ctx| {
        let (listen_pid, own) = listen_pid_and_own(ctx, "", "$$");
        assert_eq!(listen_pid, own);
    });
}

#[test]
fn any_other_listen_pid_is_left_alone() {
    everywhere(|ctx| {
        assert_eq!(listen_pid_and_own(ctx, "", "99999").0, "99999");
        assert_eq!(
            listen_pid_and_own(ctx, "--env LISTEN_PID=99999", "$$").0,
            "99999"
        );
    });
}
