//! Tests that a run has one report, even if a layer is killed just as it has been written.

use std::cell::Cell;
use std::fs::File;
use std::io::read_to_string;

use boundary_tests::processes::{BOUNDARY, SUPERVISOR};
use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::has_a_caller;

const COMMAND: &str = "-- fixture app --exit 4";

/// Each is an option of `run` with a redirection, and sends the report to `out`.
const DESTINATIONS: [(&str, &str); 2] = [("--report out", ""), ("--report /dev/fd/5", "5>out")];

/// Ends the command, and kills its supervisor in the system call that makes `is_due` true.
fn kill_supervisor_once(is_due: impl Fn() -> bool) {
    let supervisor = processes::await_named(SUPERVISOR);
    let end_command = || processes::signal(processes::await_named("fixture"), SIGTERM);
    let _held = trace::Starved::after_call(supervisor, end_command, is_due);
    processes::signal(supervisor, SIGKILL);
}

/// Ends the command, and kills the boundary process before it has heard of the report in `out`.
fn kill_boundary_after_report(ctx: &TestContext) {
    let boundary = processes::await_named(BOUNDARY);
    let starved = trace::Starved::new(boundary);
    processes::signal(processes::await_named("fixture"), SIGTERM);
    await_that("the report", || ctx.read("out").ends_with('\n'));
    processes::signal(boundary, SIGKILL);
    drop(starved);
}

#[track_caller]
fn assert_one_true_report(text: &str, ending: Ending) {
    assert_eq!(text.lines().count(), 1, "{text}");
    let report = Report::parse(text);
    assert_eq!((report.cause.as_str(), report.exit_status), ("exited", 4));
    assert_eq!(ending, Exited(4));
}

fn has_input(pipe: &File) -> bool {
    rustix::io::ioctl_fionread(pipe).unwrap() > 0
}

#[test]
fn a_supervisor_that_is_killed_as_it_writes_to_a_pipe_is_not_repeated() {
    only_where(has_a_caller, |ctx| {
        for (option, redirection) in DESTINATIONS {
            ctx.clear();
            let reader = ctx.fifo("out");
            let launch = ctx.run(&format!("{option} {COMMAND}"));
            let run = launch.redirect(redirection).start_until_ready(&["app"]);
            kill_supervisor_once(|| has_input(&reader));
            let ending = run.finish().ending;
            assert_one_true_report(&read_to_string(reader).unwrap(), ending);
        }
    });
}

#[test]
fn a_supervisor_that_is_killed_as_it_writes_to_a_file_is_not_repeated() {
    only_where(has_a_caller, |ctx| {
        for (option, redirection) in DESTINATIONS {
            ctx.clear();
            let launch = ctx.run(&format!("{option} {COMMAND}"));
            let run = launch.redirect(redirection).start_until_ready(&["app"]);
            kill_supervisor_once(|| !ctx.read("out").is_empty());
            let ending = run.finish().ending;
            assert_one_true_report(&ctx.read("out"), ending);
        }
    });
}

#[test]
fn a_long_file_gets_one_more_line_wherever_the_supervisor_is_killed_before_its_write() {
    only_where(has_a_caller, |ctx| {
        // This is more than a layer searches, so it must know where the report was to begin.
        const EARLIER_BYTES: u64 = 9 << 20;
        let has_grown = || ctx.path("out").metadata().unwrap().len() > EARLIER_BYTES;
        for stops_after_storing in 0.. {
            ctx.clear();
            let out = File::create(ctx.path("out")).unwrap();
            out.set_len(EARLIER_BYTES).unwrap();
            let launch = ctx.run(&format!("--report /dev/fd/5 {COMMAND}"));
            let run = launch.redirect("5>>out").start_until_ready(&["app"]);
            let supervisor = processes::await_named(SUPERVISOR);
            let (stops, has_written) = (Cell::new(0), Cell::new(false));
            kill_supervisor_once(|| {
                // The supervisor stops twice in each call, and stores the report with `pwrite64`.
                if stops.get() > 0 || trace::current_call(supervisor) == Some(libc::SYS_pwrite64) {
                    stops.set(stops.get() + 1);
                }
                has_written.set(has_grown());
                stops.get() == 2 + stops_after_storing
            });
            let ending = run.finish().ending;
            assert_one_true_report(&ctx.read("out")[EARLIER_BYTES as usize..], ending);
            if has_written.get() {
                break;
            }
        }
    });
}

#[test]
fn a_supervisor_that_is_killed_as_it_makes_the_file_leaves_no_draft() {
    only_where(has_a_caller, |ctx| {
        let run = ctx.run(COMMAND).start_until_ready(&["app"]);
        let has_draft = || ctx.files().iter().any(|name| name.starts_with('.'));
        kill_supervisor_once(|| has_draft() || ctx.has_report());
        let ending = run.finish().ending;
        assert_one_true_report(&ctx.read("report.json"), ending);
        assert!(!has_draft());
    });
}

#[test]
fn a_boundary_process_that_is_killed_after_the_report_changes_nothing() {
    only_where(has_a_caller, |ctx| {
        for (option, redirection) in DESTINATIONS {
            ctx.clear();
            let launch = ctx.run(&format!("{option} {COMMAND}"));
            let run = launch.redirect(redirection).start_until_ready(&["app"]);
            kill_boundary_after_report(ctx);
            let ending = run.finish().ending;
            assert_one_true_report(&ctx.read("out"), ending);
        }
    });
}

#[test]
fn exec_keeps_the_report_of_a_supervisor_or_a_boundary_that_is_then_killed() {
    everywhere(|ctx| {
        let holder = ctx.hold("");
        let exec = || {
            let _ = std::fs::remove_file(ctx.path("app.ready"));
            let launch = ctx.exec(&format!("--report /dev/fd/5 {COMMAND}"));
            launch.redirect("5>out").start_until_ready(&["app"])
        };
        let client = exec();
        kill_supervisor_once(|| !ctx.read("out").is_empty());
        let ending = client.finish_client().ending;
        assert_one_true_report(&ctx.read("out"), ending);
        assert!(
            ctx.read("state/events.jsonl")
                .contains(r#""exit_status":4"#)
        );

        let client = exec();
        kill_boundary_after_report(ctx);
        let ending = client.finish_client().ending;
        assert_one_true_report(&ctx.read("out"), ending);
        assert_eq!(holder.finish().ending, Exited(125));
    });
}

#[test]
fn parallel_runs_that_share_a_file_lose_no_report() {
    only_where(one_containment, |ctx| {
        let launch = ctx.boundary("run --report /dev/stdout -- true");
        let parallel = r#"seq 300 | xargs -P16 -I{} "$@" >out"#;
        assert_eq!(launch.called_by_sh(parallel).finish().ending, Exited(0));
        assert_eq!(ctx.read("out").lines().map(Report::parse).count(), 300);
    });
}

#[test]
fn a_pipe_that_is_read_later_holds_many_reports() {
    only_where(one_containment, |ctx| {
        let reader = ctx.fifo("out");
        let launch = ctx.boundary("run --report /dev/fd/5 -- true");
        let in_turn = r#"for _ in $(seq 24); do "$@" || exit; done 5>out"#;
        assert_eq!(launch.called_by_sh(in_turn).finish().ending, Exited(0));
        assert_eq!(read_to_string(reader).unwrap().lines().count(), 24);
    });
}
