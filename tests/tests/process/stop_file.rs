//! Tests `--stop-file`, which begins a stop when a file appears.

use std::fs;

use boundary_tests::*;
use libc::SIGTERM;

/// Starts an app, lets `request` make the stop file appear, and checks the stop.
#[track_caller]
fn assert_stops(ctx: &TestContext, path: &str, request: impl FnOnce()) {
    let run = ctx
        .run(&format!(
            "--grace 1h --stop-file {path} -- fixture app --exit 4"
        ))
        .start_until_ready(&["app"]);
    request();
    assert_eq!(run.finish().ending, Exited(4));
    assert_eq!(ctx.signals("app"), [SIGTERM]);
    assert_eq!(ctx.report().cause, "stop_file");
    assert!(ctx.exists(path), "the stop file was deleted");
}

#[test]
fn creating_the_stop_file_stops_the_run() {
    everywhere(|ctx| assert_stops(ctx, "stop", || ctx.touch("stop")));
}

#[test]
fn renaming_a_file_to_the_stop_file_stops_the_run() {
    everywhere(|ctx| {
        ctx.touch("draft");
        assert_stops(ctx, "stop", || {
            fs::rename(ctx.path("draft"), ctx.path("stop")).unwrap()
        });
    });
}

#[test]
fn the_stop_files_folder_need_not_exist_yet() {
    everywhere(|ctx| assert_stops(ctx, "not/yet/stop", || ctx.touch("not/yet/stop")));
}

#[test]
fn the_stop_file_is_seen_where_inotify_would_be_silent() {
    everywhere(|ctx| {
        // A watch on the folder stays with the old one when its parent is swapped.
        fs::create_dir_all(ctx.path("live/control")).unwrap();
        ctx.touch("next/control/stop");
        assert_stops(ctx, "live/control/stop", || {
            fs::rename(ctx.path("live"), ctx.path("old")).unwrap();
            fs::rename(ctx.path("next"), ctx.path("live")).unwrap();
        });
    });
}

#[test]
fn a_stop_file_that_exists_at_the_start_keeps_the_command_from_running() {
    everywhere(|ctx| {
        ctx.touch("halt-now");
        let outcome = ctx.run("--stop-file halt-now -- touch ran").finish();
        assert_eq!(outcome.ending, Exited(143));
        assert!(!ctx.exists("ran") && ctx.exists("halt-now"));
        assert_eq!(outcome.stderr.lines().count(), 1);
        assert!(outcome.stderr.contains("halt-now"));
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.main_process()),
            ("stop_file", (None, None))
        );
    });
}
