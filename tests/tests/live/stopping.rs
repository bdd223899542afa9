//! The end of a whole boundary, asked for or not.

use boundary_tests::processes::{self, BOUNDARY};
use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::fixtures;

#[test]
fn every_command_and_job_gets_one_term_and_the_grace() {
    everywhere(|lab| {
        let boundary = lab.hold("--grace 1h");
        let app = |name| format!("fixture --name {name} app --cleanup-until gate --exit 7");
        // The boundary's grace is the one that counts.
        let client = lab
            .exec(&format!(
                "--grace 0 --report report.json {}",
                app("command")
            ))
            .start();
        let job = lab.start_job("", &format!("exec {}", app("job")));
        lab.exec_sh("--leftovers keep", &format!("{} &", app("kept")))
            .output();
        let all = ["command", "job", "kept"];
        all.iter().for_each(|name| lab.await_ready(name));

        let waiter = lab.client("wait", "").start();
        let first = lab.client("stop", "").start();
        all.iter().for_each(|name| lab.await_signal(name, SIGTERM));
        let second = lab.client("stop", "").start();
        boundary.signal(SIGTERM);
        assert_eq!(lab.status()["stopping"], true);
        lab.exec("touch ran").reply().assert_refused("stopping");

        lab.touch("gate");
        first.reply().success();
        assert_eq!(fixtures(), 0);
        second.reply().success();
        waiter.reply().success();
        assert_eq!(client.reply().ending, Exited(7));
        assert_eq!(boundary.finish().ending, Exited(0));

        for name in all {
            assert_eq!(
                (lab.signals(name), lab.finished(name)),
                (vec![SIGTERM], true),
                "{name}"
            );
        }
        for report in [lab.report(), lab.await_job(job)] {
            assert_eq!(
                (report.cause.as_str(), report.exit_code, report.escalated),
                ("stop_file", Some(7), false)
            );
        }
        assert!(!lab.exists("ran"));
    });
}

#[test]
fn what_ignores_term_is_killed_after_the_grace() {
    everywhere(|lab| {
        let boundary = lab.hold("--grace 0.3");
        let client = lab
            .exec("--grace 1h --report report.json fixture app --stubborn")
            .start_until_ready(&["app"]);
        let asked = monotonic_seconds();
        lab.client("stop", "").output();
        assert!(monotonic_seconds() - asked >= 0.3);
        assert_eq!(client.reply().ending, Killed(SIGKILL));
        assert_eq!(boundary.finish().ending, Exited(0));
        assert_eq!(lab.report().main_process(), (None, Some("KILL")));
        assert!(lab.report().escalated && lab.state_report().escalated);
    });
}

#[test]
fn the_evidence_outlasts_the_boundary() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        lab.touch("state/stop");
        assert_eq!(boundary.finish().ending, Exited(0));

        let report = lab.state_report();
        assert_eq!(
            (report.cause.as_str(), report.main_process()),
            ("stop_file", (None, None))
        );
        assert_eq!(report.containment, lab.setting.containment.name());
        let events = Event::parse_log(&lab.read("state/events.jsonl"));
        for layer in ["launcher", "boundary"] {
            for step in ["started", "stop_requested", "layer_exited"] {
                assert!(
                    events
                        .iter()
                        .any(|it| it.layer == layer && it.event == step),
                    "{layer} lacks {step}"
                );
            }
        }
        assert_eq!(
            lab.client("logs", "").output().lines().count(),
            events.len()
        );
        assert_eq!(
            Report::parse(&lab.client("wait", "--json").output()).cause,
            "stop_file"
        );
        assert_eq!(lab.client("stop", "").output(), "");
    });
}

#[test]
fn a_command_can_stop_its_own_boundary() {
    everywhere(|lab| {
        let boundary = lab.hold("--grace 1h");
        lab.exec("boundary stop --state state").reply();
        assert_eq!(boundary.finish().ending, Exited(0));
    });
}

/// Lets `kill` strike a boundary that has a command and a job.
fn strike(lab: &Lab, kill: impl FnOnce(&Run)) -> Ending {
    let mut boundary = lab.hold("--grace 1h");
    let job = lab.start_job(
        "",
        "echo last words; exec setsid fixture --name job app --stubborn",
    );
    let client = lab
        .exec("--report report.json fixture app --stubborn")
        .start_until_ready(&["app", "job"]);
    await_that("the job's output", || lab.job_log(job) == "last words\n");
    kill(&boundary);

    let ending = client.reply().ending;
    assert!(
        [Exited(125), Killed(SIGKILL)].contains(&ending),
        "{ending:?}"
    );
    assert!(["launcher_lost", "supervisor_lost"].contains(&lab.report().cause.as_str()));
    let ending = boundary.await_exit();
    boundary.wind_down();
    assert_eq!(lab.client("status", "").reply().ending, Exited(3));
    assert_eq!(lab.job_log(job), "last words\n");
    let waited = lab.client("wait", &format!("--job {job}")).reply();
    assert!(
        waited.ending == Exited(137) || waited.stderr.contains("killed"),
        "{waited:?}"
    );
    lab.exec("true")
        .reply()
        .assert_refused("no boundary is live");
    lab.client("stop", "").output();
    ending
}

#[test]
fn a_killed_launcher_takes_everything_with_it() {
    everywhere(|lab| {
        strike(lab, |boundary| boundary.signal(SIGKILL));
        if lab.is_init() {
            // The kernel ends every layer at once.
            lab.client("wait", "")
                .reply()
                .assert_refused("left no report");
        } else {
            assert_eq!(lab.state_report().cause, "launcher_lost");
        }
    });
}

#[test]
fn a_killed_boundary_process_takes_everything_with_it() {
    everywhere(|lab| {
        assert_eq!(
            strike(lab, |_| processes::signal(
                processes::await_named(BOUNDARY),
                SIGKILL
            )),
            Exited(125)
        );
        assert_eq!(lab.state_report().cause, "supervisor_lost");
    });
}
