//! Tests the end of a whole boundary, whether it is stopped or killed.

use boundary_tests::processes::{self, BOUNDARY};
use boundary_tests::*;
use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use crate::{can_detach, fixture_count};

#[test]
fn every_command_and_job_gets_one_term_and_the_grace() {
    everywhere(|ctx| {
        let boundary = ctx.hold("--grace 1h");
        let app = |name| format!("fixture --name {name} app --cleanup-until gate --exit 7");
        // The boundary's grace is the one that counts.
        let client = ctx
            .exec(&format!(
                "--grace 0 --report report.json {}",
                app("command")
            ))
            .start();
        let job = ctx.start_job("", &format!("exec {}", app("job")));
        ctx.exec_sh("--leftovers keep", &format!("{} &", app("kept")))
            .output();
        let all = ["command", "job", "kept"];
        for name in all {
            ctx.await_ready(name);
        }

        let waiter = ctx.client("wait", "").start();
        let first = ctx.client("stop", "").start();
        for name in all {
            ctx.await_signal(name, SIGTERM);
        }
        let second = ctx.client("stop", "").start();
        boundary.signal(SIGTERM);
        assert_eq!(ctx.status()["stopping"], true);
        ctx.exec("touch ran")
            .finish_client()
            .assert_refused("stopping");

        ctx.touch("gate");
        first.finish_client().success();
        assert_eq!(fixture_count(), 0);
        second.finish_client().success();
        waiter.finish_client().success();
        assert_eq!(client.finish_client().ending, Exited(7));
        assert_eq!(boundary.finish().ending, Exited(0));

        for name in all {
            assert_eq!(
                (ctx.signals(name), ctx.finished(name)),
                (vec![SIGTERM], true),
                "{name}"
            );
        }
        for report in [ctx.report(), ctx.await_job(job)] {
            assert_eq!(
                (report.cause.as_str(), report.exit_code, report.escalated),
                ("stop_file", Some(7), false)
            );
        }
        assert!(!ctx.exists("ran"));
    });
}

#[test]
fn what_ignores_term_is_killed_after_the_grace() {
    everywhere(|ctx| {
        let boundary = ctx.hold("--grace 0.3");
        let client = ctx
            .exec("--grace 1h --report report.json fixture app --stubborn")
            .start_until_ready(&["app"]);
        let asked = monotonic_seconds();
        ctx.client("stop", "").output();
        assert!(monotonic_seconds() - asked >= 0.3);
        assert_eq!(client.finish_client().ending, Killed(SIGKILL));
        assert_eq!(boundary.finish().ending, Exited(0));
        assert_eq!(ctx.report().main_process(), (None, Some("KILL")));
        assert!(ctx.report().escalated && ctx.state_report().escalated);
    });
}

#[test]
fn the_report_and_the_event_log_outlast_the_boundary() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.touch("state/stop");
        assert_eq!(boundary.finish().ending, Exited(0));

        let report = ctx.state_report();
        assert_eq!(
            (report.cause.as_str(), report.main_process()),
            ("stop_file", (None, None))
        );
        assert_eq!(report.containment, ctx.setting.containment.name());
        let events = Event::parse_log(&ctx.read("state/events.jsonl"));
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
            ctx.client("logs", "").output().lines().count(),
            events.len()
        );
        assert_eq!(
            Report::parse(&ctx.client("wait", "--json").output()).cause,
            "stop_file"
        );
        assert_eq!(ctx.client("stop", "").output(), "");
    });
}

#[test]
fn a_command_can_stop_its_own_boundary() {
    everywhere(|ctx| {
        let boundary = ctx.hold("--grace 1h");
        ctx.exec("boundary stop --state state").finish_client();
        assert_eq!(boundary.finish().ending, Exited(0));
    });
}

/// Starts a boundary with a command and a job, lets `kill` kill one of its layers, and checks that
/// nothing is left. Returns how the launcher ended.
fn kill_a_busy_boundary(ctx: &TestContext, kill: impl FnOnce(&Run)) -> Ending {
    let mut boundary = ctx.hold("--grace 1h");
    let job = ctx.start_job(
        "",
        "echo last words; exec setsid fixture --name job app --stubborn",
    );
    let client = ctx
        .exec("--report report.json fixture app --stubborn")
        .start_until_ready(&["app", "job"]);
    await_that("the job's output", || ctx.job_log(job) == "last words\n");
    kill(&boundary);

    let ending = client.finish_client().ending;
    assert!(
        [Exited(125), Killed(SIGKILL)].contains(&ending),
        "{ending:?}"
    );
    assert!(["launcher_lost", "supervisor_lost"].contains(&ctx.report().cause.as_str()));
    let ending = boundary.await_exit();
    boundary.finish_without_parent();
    assert_eq!(ctx.client("status", "").finish_client().ending, Exited(3));
    assert_eq!(ctx.job_log(job), "last words\n");
    let waited = ctx.client("wait", &format!("--job {job}")).finish_client();
    assert!(
        waited.ending == Exited(137) || waited.stderr.contains("killed"),
        "{waited:?}"
    );
    ctx.exec("true")
        .finish_client()
        .assert_refused("no boundary is live");
    ctx.client("stop", "").output();
    ending
}

#[test]
fn a_killed_launcher_takes_everything_with_it() {
    everywhere(|ctx| {
        kill_a_busy_boundary(ctx, |boundary| boundary.signal(SIGKILL));
        if ctx.is_init() {
            // The kernel ends every layer at once.
            ctx.client("wait", "")
                .finish_client()
                .assert_refused("left no report");
        } else {
            assert_eq!(ctx.state_report().cause, "launcher_lost");
        }
    });
}

#[test]
fn a_killed_boundary_process_takes_everything_with_it() {
    everywhere(|ctx| {
        let ending = kill_a_busy_boundary(ctx, |_| {
            processes::signal(processes::await_named(BOUNDARY), SIGKILL);
        });
        assert_eq!(ending, Exited(125));
        assert_eq!(ctx.state_report().cause, "supervisor_lost");
    });
}

#[test]
fn the_survivor_of_an_earlier_command_fails_the_stop() {
    // As PID 1 the launcher cannot exit before the survivor has.
    only_where(can_detach, |ctx| {
        let boundary = ctx.hold("--kill-wait 0.3");
        let mut client = ctx
            .exec("--grace 0 --kill-wait 0.3 fixture app")
            .start_until_ready(&["app"]);
        let unkillable = trace::Unkillable::new(processes::await_named("fixture"));
        client.signal(SIGTERM);
        assert_eq!(client.await_exit(), Exited(125));
        ctx.client("stop", "")
            .finish_client()
            .assert_refused("fixture");
        assert_eq!(ctx.state_report().survivor_count, 1);
        let events = ctx.read("state/events.jsonl");
        assert!(events.contains("stop_requested") && !events.contains("tree_empty"));
        drop(unkillable);
        assert_eq!(boundary.finish_without_parent().ending, Exited(125));
    });
}

#[test]
fn stop_does_not_wait_for_ever_for_a_suspended_launcher() {
    // No shell suspends a PID 1.
    only_where(can_detach, |ctx| {
        let boundary = ctx.hold("");
        boundary.signal(SIGSTOP);
        for _ in 0..2 {
            let reply = ctx.client("stop", "").finish_client();
            assert!(
                reply.ending == Exited(0) && reply.stderr.contains("suspended"),
                "{reply:?}"
            );
        }
        boundary.signal(SIGCONT);
        assert_eq!(boundary.finish().ending, Exited(0));
    });
}
