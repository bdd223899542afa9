//! Checks where the processes and the diagnosis appear: in each kind of report, and at a terminal.

use boundary_tests::hang::*;
use boundary_tests::image::Image;
use boundary_tests::pty::Pty;
use boundary_tests::*;
use rustix::mount::{MountFlags, mount};

const PROMPT: &str = "/bin/head -n 1; :";
const DIAGNOSIS: &str = "head is waiting for input from stdin";

#[track_caller]
fn assert_lists_the_prompt(ctx: &TestContext) {
    let [shell, head] = &ctx.report().processes[..] else {
        panic!("expected two processes")
    };
    assert_eq!((&*shell.name, &*shell.waits_for), ("sh", "child"));
    assert_eq!(shell.detail, Some(format!("head (pid {})", head.pid)));
    assert_eq!((head.parent, &*head.command), (shell.pid, "/bin/head -n 1"));
    assert_eq!(head.waits_for, "input");
    assert_eq!(head.detail.as_deref(), Some("stdin"));
}

#[test]
fn run_and_exec_report_the_tree_in_every_containment() {
    everywhere(|ctx| {
        assert_prompts(ctx, "", PROMPT, DIAGNOSIS);
        assert_lists_the_prompt(ctx);

        ctx.clear();
        let input = SilentInput::new(ctx);
        let boundary = ctx.hold("");
        let exec = ctx.exec_sh(&format!("{STOP_AT_PROMPT} --report report.json"), PROMPT);
        let outcome = input.attach(exec).finish_client();
        assert_eq!((outcome.ending, &*outcome.stderr), (Exited(124), ""));
        assert_lists_the_prompt(ctx);
        boundary.stop();
    });
}

#[test]
fn a_sandbox_and_an_image_hide_nothing() {
    only_where(one_containment, |ctx| {
        let image = Image::empty().with_busybox();
        image.write_loadable(&ctx.path("image.tar"), "test:latest");
        let input = SilentInput::new(ctx);
        for options in ["--sandbox", "--image ./image.tar"] {
            let launch = ctx.run_sh(&format!("{STOP_AT_PROMPT} {options}"), PROMPT);
            let outcome = input.attach(launch.env("HOME", ctx.path("home"))).finish();
            assert_eq!(outcome.ending, Exited(124));
            assert_lists_the_prompt(ctx);
        }
    });
}

#[test]
fn the_timeout_of_a_live_boundary_reports_on_its_commands() {
    only_where(one_setting, |ctx| {
        let boundary = ctx.hold(&format!("--timeout {}", time_to_start()));
        ctx.start_job("--diagnosis-time 1s", "exec sleep 999");
        assert_eq!(boundary.finish().ending, Exited(124));
        let report = ctx.state_report();
        assert!(
            fits(report.diagnosis.as_deref(), "sleep is sleeping"),
            "{report:?}"
        );
    });
}

/// In a cgroup, the kernel would kill the largest process before it could be named.
fn hide_cgroups() {
    mount(
        "nothing",
        "/sys/fs/cgroup",
        "tmpfs",
        MountFlags::RDONLY,
        None,
    )
    .unwrap();
}

#[test]
fn a_limit_names_the_process_that_used_the_most() {
    only_where(one_setting, |ctx| {
        hide_cgroups();
        for (limit, expected) in [
            ("--memory 20M", "fixture is the largest process, with * MiB"),
            ("--cpu-time 0.2", "fixture has used the most CPU time *"),
        ] {
            let options = format!("{limit} --diagnosis-time 1s");
            ctx.run_sh(&options, "fixture hog --mib 24 --spin; :")
                .finish();
            assert_diagnosis(ctx, expected);
        }
    });
}

#[test]
fn the_limit_of_a_live_boundary_names_the_process_that_used_the_most_in_any_command() {
    only_where(one_setting, |ctx| {
        hide_cgroups();
        for (limit, expected) in [
            ("--memory 20M", "fixture is the largest process, with * MiB"),
            ("--cpu-time 1", "fixture has used the most CPU time *"),
        ] {
            let options = format!("{limit} --state state --diagnosis-time 1s");
            let boundary = ctx.run(&format!("{options} -- sleep 999")).start();
            ctx.await_live();
            ctx.exec("--detach -- sleep 999").finish_client();
            ctx.exec("--diagnosis-time 1s -- fixture hog --mib 24 --spin")
                .finish_client();
            boundary.finish();
            assert_diagnosis(ctx, expected);
        }
    });
}

#[test]
fn nothing_is_examined_without_a_deadline_or_without_time() {
    only_where(one_setting, |ctx| {
        ctx.run("-- fixture app").start_until_ready(&["app"]).stop();
        assert!(ctx.report().processes.is_empty());
        ctx.run("--timeout 50ms --diagnosis-time 0 -- sleep 999")
            .finish();
        let report = ctx.report();
        assert!(report.processes.is_empty() && report.diagnosis.is_none());
    });
}

#[test]
fn a_terminal_gets_one_line_unless_the_run_is_quiet() {
    only_where(one_setting, |ctx| {
        let shown_with = |options: &str| {
            let mut pty = Pty::open();
            let launch = ctx.run_sh(&format!("{STOP_AT_PROMPT} {options}"), PROMPT);
            assert_eq!(pty.attach(launch).finish().ending, Exited(124));
            pty.enter("end of test");
            pty.expect("end of test")
        };
        let line = shown_with("");
        let expected = "boundary: timed out after 0.01s without input: head is waiting for input \
                        from the terminal /dev/pts/*";
        assert!(fits(Some(&line), expected), "{line}");
        assert_eq!(line.lines().count(), 1, "{line}");
        assert_eq!(shown_with("--quiet"), "");
    });
}

#[test]
fn explain_draws_the_tree_and_keeps_hostile_names_as_text() {
    only_where(one_setting, |ctx| {
        let name = "a\x1b[2J\n) R \"";
        std::os::unix::fs::symlink("/bin/sh", ctx.path(name)).unwrap();
        let input = SilentInput::new(ctx);
        let launch = ctx.run_sh(
            &format!("{STOP_AT_PROMPT} --explain"),
            "./a* -c 'read x'; :",
        );
        let text = input.attach(launch).finish().stderr;
        assert_eq!(ctx.report().processes[1].name, name);
        assert_diagnosis(ctx, r#"a\u{1b}[2J\n) R " is waiting for input from stdin"#);
        assert!(text.contains("└─ ") && !text.contains('\x1b'), "{text:?}");
        assert_eq!(text.lines().count(), 3, "{text}");
    });
}
