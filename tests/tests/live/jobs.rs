//! Commands and leftovers that outlive their caller.

use std::io::Read;

use boundary_tests::*;
use libc::SIGTERM;

use crate::{fixtures, until_exists};

const MIB: usize = 1024 * 1024;

#[test]
fn kept_leftovers_let_go_of_the_callers_pipes_and_write_to_the_log() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        let mut extra = lab.fifo("extra");
        let script = format!(
            "({}; echo later; echo error >&2) & echo now; exit 3",
            until_exists("gate")
        );
        let reply = lab
            .exec_sh("--leftovers keep", &script)
            .redirect("5>extra")
            .reply();
        assert_eq!((reply.ending, reply.stdout.as_str()), (Exited(3), "now\n"));
        assert_eq!(extra.read(&mut [0]).unwrap(), 0);

        let job = lab.status()["jobs"][0]["id"].as_u64().unwrap();
        lab.touch("gate");
        assert_eq!(lab.await_job(job).exit_code, Some(3));
        let mut lines: Vec<_> = lab.job_log(job).lines().map(String::from).collect();
        lines.sort();
        assert_eq!(lines, ["error", "later"]);
        boundary.stop();
    });
}

#[test]
fn the_report_names_a_job_only_if_something_was_kept() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        let job_of = |script| {
            let report = lab
                .exec_sh("--leftovers keep --report /dev/stdout", script)
                .output();
            serde_json::from_str::<serde_json::Value>(&report).unwrap()["job"].as_u64()
        };
        assert_eq!(job_of("true"), None);
        let job = job_of("sleep 999 &").unwrap();
        assert_eq!(lab.status()["jobs"][0]["id"], job);
        boundary.stop();
    });
}

#[test]
fn a_timeout_does_not_reach_what_was_kept() {
    everywhere(|lab| {
        let boundary = lab.hold("--exec-timeout 2");
        lab.exec_sh("--leftovers keep", "fixture app &").output();
        assert_eq!(lab.exec("sleep 999").reply().ending, Exited(124));
        assert_eq!((fixtures(), lab.signals("app")), (1, vec![]));
        boundary.stop();
    });
}

#[test]
fn a_cancelled_command_keeps_nothing() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        let client = lab
            .exec_sh("--leftovers keep", "setsid fixture app & wait")
            .start_until_ready(&["app"]);
        client.signal(SIGTERM);
        assert_eq!((client.reply().ending, fixtures()), (Killed(SIGTERM), 0));
        boundary.stop();
    });
}

#[test]
fn a_detached_job_has_no_input_one_log_and_a_status_to_wait_for() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        let script = format!(
            "cat; echo out; echo err >&2; {}; echo end; exit 9",
            until_exists("gate")
        );
        let job = lab.start_job("--report report.json", &script);
        let waiter = lab.client("wait", &format!("--job {job}")).start();
        await_that("the job's output", || lab.job_log(job) == "out\nerr\n");
        assert!(!lab.has_report());
        lab.touch("gate");
        assert_eq!(waiter.reply().ending, Exited(9));
        assert_eq!(
            (lab.job_log(job).as_str(), lab.report().exit_code),
            ("out\nerr\nend\n", Some(9))
        );
        boundary.stop();
        assert_eq!(
            lab.client("wait", &format!("--job {job}")).reply().ending,
            Exited(9)
        );
    });
}

#[test]
fn stop_ends_one_job_and_can_be_repeated() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        lab.start_job("", "exec fixture --name other app");
        let job = lab.start_job(
            "--grace 1h",
            "setsid fixture --name child app & exec fixture app --cleanup-ms 50",
        );
        ["other", "child", "app"]
            .iter()
            .for_each(|name| lab.await_ready(name));
        for _ in 0..2 {
            lab.client("stop", &format!("--job {job}")).output();
            assert_eq!(fixtures(), 1);
        }
        assert_eq!(
            ["other", "child", "app"].map(|name| lab.signals(name)),
            [vec![], vec![SIGTERM], vec![SIGTERM]]
        );
        for subcommand in ["stop", "wait", "logs"] {
            lab.client(subcommand, "--job 999")
                .reply()
                .assert_refused("job 999");
        }
        assert!(!lab.exists("state/stop"));
        boundary.stop();
    });
}

#[test]
fn a_detached_job_heeds_its_stop_file() {
    everywhere(|lab| {
        let mut boundary = lab.hold("");
        let job = lab.start_job("--stop-file cancel --grace 1h", "exec fixture app --exit 7");
        lab.start_job("--stop-file never", "exec sleep 999");
        lab.await_ready("app");
        lab.touch("cancel");
        let report = lab.await_job(job);
        assert_eq!(
            (report.cause.as_str(), report.exit_code),
            ("stop_file", Some(7))
        );
        // The clients that stayed to watch are our orphans, and must end with their jobs.
        boundary.signal(SIGTERM);
        boundary.await_exit();
        boundary.wind_down();
    });
}

#[test]
fn a_log_keeps_the_latest_output_within_its_bound() {
    everywhere(|lab| {
        let boundary = lab.hold("");
        let job = lab.start_job("", "seq 1000000");
        assert_eq!(lab.await_job(job).exit_status, 0);
        let log = lab.job_log(job);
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
    everywhere(|lab| {
        let boundary = lab.hold("");
        let older: Vec<_> = (0..34)
            .map(|_| lab.start_job("", "exec sleep 999"))
            .collect();
        let newest = lab.start_job("", "true");
        lab.await_job(newest);
        lab.client("stop", &format!("--job {}", older[0])).output();
        boundary.stop();
        assert_eq!(lab.status()["ended_jobs"].as_array().unwrap().len(), 32);
        assert_eq!(
            std::fs::read_dir(lab.path("state/jobs")).unwrap().count(),
            2 * 32
        );
        lab.client("logs", &format!("--job {}", older[0]))
            .reply()
            .assert_refused("nothing is known");

        let successor = lab.hold("");
        assert!(lab.start_job("", "true") > newest);
        successor.stop();
    });
}
