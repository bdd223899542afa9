//! Checks that a stop hangs up on an interactive shell under `--tty`, and on nothing else.
//!
//! The grace is an hour, so a run that ends has not waited for it.

use std::fs::File;
use std::io::Write;

use boundary_tests::*;
use libc::{SIGHUP, SIGTERM};

use crate::runner::{Runner, under_run_and_exec, under_run_and_exec_where};

const SHELLS: [&str; 2] = ["bash --norc", "sh -i"];

/// Starts a script under `--tty`, types a line, and waits until the workload `app` is ready. The
/// input stays open for as long as the returned file does.
fn start<'ctx>(
    runner: &Runner<'ctx>,
    options: &str,
    script: &str,
    line: &str,
) -> (Run<'ctx>, File) {
    runner.clear();
    let _reader = runner.ctx.fifo("keys");
    let mut keys = File::options()
        .write(true)
        .open(runner.ctx.path("keys"))
        .unwrap();
    writeln!(keys, "{line}").unwrap();
    let launch = runner.sh(&format!("--tty --grace 1h {options}"), script);
    (launch.redirect("<keys").start_until_ready(&["app"]), keys)
}

#[test]
fn a_shell_is_hung_up_on_whatever_it_is_doing() {
    under_run_and_exec(|runner| {
        for shell in SHELLS {
            for work in [":", "while :; do sleep 1; done"] {
                let line = format!(": >app.ready; {work}");
                let (run, _keys) = start(runner, "", &format!("exec {shell}"), &line);
                run.signal(SIGTERM);
                runner.finish(run);
                let report = runner.ctx.report();
                assert_eq!(
                    (report.exit_status, report.escalated),
                    (128 + SIGHUP, false)
                );
            }
        }
    });
}

#[test]
fn a_program_in_the_shell_finishes_its_clean_up_first() {
    under_run_and_exec_where(one_containment, |runner| {
        let ctx = runner.ctx;
        for (order, line) in [
            ("all", "fixture app --cleanup-until go"),
            ("all", "fixture app --cleanup-until go &"),
            ("all", "sh -c 'fixture app --cleanup-until go; :'"),
            ("all", "sh -i\nfixture app --cleanup-until go"),
            ("main-first", "fixture app --cleanup-until go"),
        ] {
            let options = format!("--heartbeat 50ms --stop-order {order}");
            let (mut run, _keys) = start(runner, &options, "exec bash --norc", line);
            run.signal(SIGTERM);
            ctx.await_signal("app", SIGTERM);
            run.await_more_stderr_lines(5);
            assert_eq!(processes::named("bash").len(), 1, "{line}");
            ctx.touch("go");
            runner.finish(run);
            assert_eq!(
                (ctx.signals("app"), ctx.finished("app")),
                (vec![SIGTERM], true),
                "{line}"
            );
        }
    });
}

#[test]
fn what_is_written_before_and_after_the_hang_up_arrives() {
    under_run_and_exec_where(one_containment, |runner| {
        let line = r#"trap 'seq 7000 7999' EXIT; sh -c 'trap "seq 5000; exit" TERM; : >app.ready; while :; do sleep 0.01; done'"#;
        let (run, _keys) = start(runner, "", "exec bash --norc", line);
        run.signal(SIGTERM);
        let output = runner.finish(run).stdout.replace('\r', "");
        assert!(output.contains(&crate::numbers(5000)), "{output}");
        assert!(output.contains("\n7998\n7999\n"), "{output}");
    });
}

#[test]
fn a_wrapper_that_handles_term_outlives_its_shell() {
    under_run_and_exec_where(one_containment, |runner| {
        let script = "trap 'exit 3' TERM; bash --norc";
        let (run, _keys) = start(runner, "", script, ": >app.ready");
        run.signal(SIGTERM);
        assert_eq!(runner.finish(run).ending, Exited(3));
    });
}

#[test]
fn a_shell_that_survives_hup_finds_the_end_of_its_input() {
    under_run_and_exec_where(one_containment, |runner| {
        for shell in SHELLS {
            let line = "trap '' HUP; : >app.ready";
            let (run, _keys) = start(runner, "", &format!("exec {shell}"), line);
            run.signal(SIGTERM);
            assert_eq!(runner.finish(run).ending, Exited(0));
        }
    });
}

#[test]
fn a_script_that_ignores_term_keeps_its_grace() {
    under_run_and_exec_where(one_containment, |runner| {
        for ignored in ["TERM", "TERM TSTP TTIN TTOU"] {
            let wait = until_exists("go");
            let script = format!("trap '' {ignored}; : >app.ready; {wait}; exit 3");
            let (mut run, _keys) = start(runner, "--heartbeat 50ms", &script, "");
            run.signal(SIGTERM);
            runner.ctx.await_event("signal_sent");
            run.await_more_stderr_lines(5);
            runner.ctx.touch("go");
            assert_eq!(runner.finish(run).ending, Exited(3), "{ignored}");
        }
    });
}

#[test]
fn a_shell_that_catches_another_stop_signal_is_hung_up_on() {
    under_run_and_exec_where(one_containment, |runner| {
        for shell in SHELLS {
            let script = format!("exec {shell}");
            let (run, _keys) = start(runner, "--signal INT", &script, ": >app.ready");
            run.signal(SIGTERM);
            runner.finish(run);
            assert_eq!(runner.ctx.report().exit_status, 128 + SIGHUP, "{shell}");
        }
    });
}

#[test]
fn a_bash_that_catches_term_is_hung_up_on_after_its_trap() {
    under_run_and_exec_where(one_containment, |runner| {
        let ctx = runner.ctx;
        let wait = until_exists("go");
        let line = format!("trap ': >trapped; {wait}; : >cleaned' TERM; fixture app");
        let (mut run, _keys) = start(runner, "--heartbeat 50ms", "exec bash --norc", &line);
        run.signal(SIGTERM);
        ctx.await_file("trapped");
        run.await_more_stderr_lines(5);
        ctx.touch("go");
        runner.finish(run);
        assert!(ctx.exists("cleaned"));
        assert_eq!(ctx.report().exit_status, 128 + SIGHUP);
    });
}

#[test]
fn a_wrapper_that_dies_of_term_does_not_cut_a_clean_up_short() {
    under_run_and_exec(|runner| {
        let ctx = runner.ctx;
        for order in ["all", "main-first"] {
            let options = format!("--heartbeat 20ms --stop-order {order}");
            let script = "fixture app --cleanup-until go; : >went-on";
            let (mut run, _keys) = start(runner, &options, script, "");
            run.signal(SIGTERM);
            ctx.await_signal("app", SIGTERM);
            run.await_more_stderr_lines(3);
            ctx.touch("go");
            runner.finish(run);
            assert_eq!(ctx.signals("app"), [SIGTERM], "{order}");
            assert!(ctx.finished("app") && !ctx.exists("went-on"), "{order}");
            let report = ctx.report();
            assert_eq!(
                (report.exit_status, report.escalated),
                (128 + SIGTERM, false)
            );
        }
    });
}

#[test]
fn a_clean_up_below_a_wrapper_keeps_its_terminal() {
    under_run_and_exec_where(one_containment, |runner| {
        let handler = "sleep 0.1; stty sane && echo cleaned >/dev/tty; exit";
        let script =
            format!(r#"sh -c 'trap "{handler}" TERM; : >app.ready; while :; do :; done'; :"#);
        let (run, _keys) = start(runner, "", &script, "");
        run.signal(SIGTERM);
        let output = runner.finish(run).stdout;
        assert!(output.contains("cleaned"), "{output}");
    });
}

#[test]
fn a_wrapper_dies_of_term_even_if_its_program_needs_kill() {
    under_run_and_exec_where(one_containment, |runner| {
        runner.clear();
        let launch = runner.sh("--tty --grace 200ms", "fixture app --cleanup-until go; :");
        let run = launch.start_until_ready(&["app"]);
        run.signal(SIGTERM);
        runner.finish(run);
        let report = runner.ctx.report();
        assert_eq!(
            (report.exit_status, report.escalated),
            (128 + SIGTERM, true)
        );
    });
}

#[test]
fn a_program_that_ignores_term_is_hung_up_on_when_its_wrapper_dies() {
    under_run_and_exec_where(one_containment, |runner| {
        let script = "(trap '' TERM; : >app.ready; exec sleep 3600); :";
        let (run, _keys) = start(runner, "", script, "");
        run.signal(SIGTERM);
        runner.finish(run);
        assert_eq!(runner.ctx.report().exit_status, 128 + SIGTERM);
    });
}
