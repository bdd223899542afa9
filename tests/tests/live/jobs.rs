//! Tests jobs, which are the commands and leftovers that outlive their caller.

use std::io::Read;

use boundary_tests::*;
use libc::SIGTERM;

use crate::fixture_count;

const MIB: usize = 1024 * 1024;

#[test]
fn kept_leftovers_close_the_callers_pipes_and_write_to_the_log() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let mut extra = ctx.fifo("extra");
        let script = format!(
            "({}; echo later; echo error >&2) & echo now; exit 3",
            until_exists("gate")
        );
        let reply = ctx
            .exec_sh("--leftovers keep", &script)
            .redirect("5>extra")
            .finish_client();
        assert_eq!((reply.ending, reply.stdout.as_str()), (Exited(3), "now\n"));
        assert_eq!(extra.read(&mut [0]).unwrap(), 0);

        let job = ctx.status()["jobs"][0]["id"].as_u64().unwrap();
        ctx.touch("gate");
        assert_eq!(ctx.await_job(job).exit_code, Some(3));
        let mut lines: Vec<_> = ctx.job_log(job).lines().map(String::from).collect();
        lines.sort();
        assert_eq!(lines, ["error", "later"]);
        boundary.stop();
    });
}

#[test]
fn the_report_names_a_job_only_if_something_was_kept() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let job_of = |script| {
            let report = ctx
                .exec_sh("--leftovers keep --report /dev/stdout", script)
                .output();
            serde_json::from_str::<serde_json::Value>(&report).unwrap()["job"].as_u64()
        };
        assert_eq!(job_of("true"), None);
        let job = job_of("sleep 999 &").unwrap();
        assert_eq!(ctx.status()["jobs"][0]["id"], job);
        boundary.stop();
    });
}

#[test]
fn a_timeout_does_not_reach_what_was_kept() {
    everywhere(|ctx| {
        let boundary = ctx.hold("--exec-timeout 2");
        ctx.exec_sh("--leftovers keep", "fixture app &").output();
        assert_eq!(ctx.exec("sleep 999").finish_client().ending, Exited(124));
        assert_eq!((fixture_count(), ctx.signals("app")), (1, vec![]));
        boundary.stop();
    });
}

#[test]
fn a_cancelled_command_keeps_nothing() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let client = ctx
            .exec_sh("--leftovers keep", "setsid fixture app & wait")
            .start_until_ready(&["app"]);
        client.signal(SIGTERM);
        assert_eq!(
            (client.finish_client().ending, fixture_count()),
            (Killed(SIGTERM), 0)
        );
        boundary.stop();
    });
}

#[test]
fn a_detached_job_has_no_input_one_log_and_a_status_to_wait_for() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let script = format!(
            "cat; echo out; echo err >&2; {}; echo end; exit 9",
            until_exists("gate")
        );
        // If the job inherited the caller's stdin, `cat` would copy this text to the log.
        ctx.write("input", "the caller's input\n");
        let launch = ctx.exec_sh("--detach --report report.json", &script);
        let job: u64 = launch.redirect("<input").output().trim().parse().unwrap();
        let waiter = ctx.client("wait", &format!("--job {job}")).start();
        await_that("the job's output", || ctx.job_log(job) == "out\nerr\n");
        assert!(!ctx.has_report());
        ctx.touch("gate");
        assert_eq!(waiter.finish_client().ending, Exited(9));
        assert_eq!(
            (ctx.job_log(job).as_str(), ctx.report().exit_code),
            ("out\nerr\nend\n", Some(9))
        );
        boundary.stop();
        assert_eq!(
            ctx.client("wait", &format!("--job {job}"))
                .finish_client()
                .ending,
            Exited(9)
        );
    });
}

#[test]
fn stop_ends_one_job_and_can_be_repeated() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.start_job("", "exec fixture --name other app");
        let job = ctx.start_job(
            "--grace 1h",
            "setsid fixture --name child app & exec fixture app --cleanup-ms 50",
        );
        for name in ["other", "child", "app"] {
            ctx.await_ready(name);
        }
        for _ in 0..2 {
            ctx.client("stop", &format!("--job {job}")).output();
            assert_eq!(fixture_count(), 1);
        }
        assert_eq!(
            ["other", "child", "app"].map(|name| ctx.signals(name)),
            [vec![], vec![SIGTERM], vec![SIGTERM]]
        );
        for subcommand in ["stop", "wait", "logs"] {
            ctx.client(subcommand, "--job 999")
                .finish_client()
                .assert_refused("job 999");
        }
        assert!(!ctx.exists("state/stop"));
        boundary.stop();
    });
}

#[test]
fn a_detached_job_is_stopped_by_its_stop_file() {
    everywhere(|ctx| {
        let mut boundary = ctx.hold("");
        let job = ctx.start_job("--stop-file cancel --grace 1h", "exec fixture app --exit 7");
        ctx.start_job("--stop-file never", "exec sleep 999");
        ctx.await_ready("app");
        ctx.touch("cancel");
        let report = ctx.await_job(job);
        assert_eq!(
            (report.cause.as_str(), report.exit_code),
            ("stop_file", Some(7))
        );
        // The clients that stay to watch the stop files are orphans of the test, and must end with
        // their jobs.
        boundary.signal(SIGTERM);
        boundary.await_exit();
        boundary.finish_without_parent();
    });
}

#[test]
fn a_log_keeps_the_latest_output_within_its_bound() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let job = ctx.start_job("", "seq 1000000");
        assert_eq!(ctx.await_job(job).exit_status, 0);
        let log = ctx.job_log(job);
        assert!(
            (MIB * 7 / 8..=2 * MIB).contains(&log.len()),
            "{} bytes",
            log.len()
        );
        let whole: String = (1..=1_000_000)
            .map(|number| format!("{number}\n"))
            .collect();
        assert!(whole.ends_with(&log));
        boundary.stop();
    });
}

#[test]
fn only_the_latest_ended_jobs_are_kept_and_no_id_is_used_twice() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let older: Vec<_> = (0..34)
            .map(|_| ctx.start_job("", "exec sleep 999"))
            .collect();
        let newest = ctx.start_job("", "true");
        ctx.await_job(newest);
        ctx.client("stop", &format!("--job {}", older[0])).output();
        boundary.stop();
        assert_eq!(ctx.status()["ended_jobs"].as_array().unwrap().len(), 32);
        assert_eq!(
            std::fs::read_dir(ctx.path("state/jobs")).unwrap().count(),
            2 * 32
        );
        ctx.client("logs", &format!("--job {}", older[0]))
            .finish_client()
            .assert_refused("nothing is known");

        let successor = ctx.hold("");
        assert!(ctx.start_job("", "true") > newest);
        successor.stop();
    });
}
