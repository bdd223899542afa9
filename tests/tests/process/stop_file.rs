//! `--stop-file`.

use std::fs;

use boundary_tests::*;
use libc::SIGTERM;

/// Starts an app, lets `request` make the stop file appear, and checks the stop.
#[track_caller]
fn assert_stops(lab: &Lab, path: &str, request: impl FnOnce()) {
    let run = lab
        .run(&format!(
            "--grace 1h --stop-file {path} -- fixture app --exit 4"
        ))
        .start_until_ready(&["app"]);
    request();
    assert_eq!(run.finish().ending, Exited(4));
    assert_eq!(lab.signals("app"), [SIGTERM]);
    assert_eq!(lab.report().cause, "stop_file");
    assert!(lab.exists(path), "the stop file was deleted");
}

#[test]
fn creating_it_stops_the_run() {
    everywhere(|lab| assert_stops(lab, "stop", || lab.touch("stop")));
}

#[test]
fn renaming_a_file_to_it_stops_the_run() {
    everywhere(|lab| {
        lab.touch("draft");
        assert_stops(lab, "stop", || {
            fs::rename(lab.path("draft"), lab.path("stop")).unwrap()
        });
    });
}

#[test]
fn its_folder_need_not_exist_yet() {
    everywhere(|lab| assert_stops(lab, "not/yet/stop", || lab.touch("not/yet/stop")));
}

#[test]
fn it_is_seen_where_inotify_would_be_silent() {
    everywhere(|lab| {
        // A watch on the folder stays with the old one when its parent is swapped.
        fs::create_dir_all(lab.path("live/control")).unwrap();
        lab.touch("next/control/stop");
        assert_stops(lab, "live/control/stop", || {
            fs::rename(lab.path("live"), lab.path("old")).unwrap();
            fs::rename(lab.path("next"), lab.path("live")).unwrap();
        });
    });
}

#[test]
fn if_it_is_there_at_the_start_the_command_is_not_run() {
    everywhere(|lab| {
        lab.touch("halt-now");
        let outcome = lab.run("--stop-file halt-now -- touch ran").finish();
        assert_eq!(outcome.ending, Exited(143));
        assert!(!lab.exists("ran") && lab.exists("halt-now"));
        assert_eq!(outcome.stderr.lines().count(), 1);
        assert!(outcome.stderr.contains("halt-now"));
        let report = lab.report();
        assert_eq!(
            (report.cause.as_str(), report.main_process()),
            ("stop_file", (None, None))
        );
    });
}
