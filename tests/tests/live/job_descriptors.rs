//! Tests which of the caller's descriptors and options a job keeps under `--leftovers keep` and
//! `--detach`, and which it releases.

use std::io::Read;

use boundary_tests::pty::Pty;
use boundary_tests::*;

use crate::{can_detach, fixture_count};

/// Returns the id of the first running job.
fn kept_job(ctx: &TestContext) -> u64 {
    ctx.status()["jobs"][0]["id"].as_u64().expect("a job")
}

#[test]
fn a_job_survives_a_reader_that_stalls_past_the_timeout() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        // Unlike a pipe, a terminal cannot be made to take the rest, so the release comes well
        // after the timeout.
        let unread = Pty::open();
        let script = "fixture app & head -c 100000 /dev/zero";
        unread
            .attach(ctx.exec_sh("--leftovers keep --timeout 2 --grace 0", script))
            .output();
        assert_eq!(
            ctx.exec("--timeout 0.5 sleep 999").finish_client().ending,
            Exited(124)
        );
        assert_eq!(fixture_count(), 1);
        boundary.stop();
    });
}

#[test]
fn a_job_does_not_keep_the_descriptor_of_the_report() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let mut pipe = ctx.fifo("pipe");
        let mut report = String::new();
        ctx.exec_sh("--leftovers keep --report /dev/fd/3", "sleep 999 &")
            .redirect("3>pipe")
            .output();
        pipe.read_to_string(&mut report)
            .expect("the end of the pipe");
        assert_eq!(Report::parse(&report).cause, "exited");
        boundary.stop();
    });
}

#[test]
fn input_arrives_whole_and_a_job_does_not_keep_it() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let sum = ctx
            .exec("--leftovers keep cksum")
            .called_by_sh(r#"seq 200000 | "$@""#)
            .output();
        assert_eq!(
            sum,
            ctx.unwrapped("cksum")
                .called_by_sh(r#"seq 200000 | "$@""#)
                .output()
        );
        ctx.exec_sh("--leftovers keep", "exec 5<&0; sleep 999 <&5 &")
            .called_by_sh(r#"yes | "$@""#)
            .output();
        boundary.stop();
    });
}

#[test]
fn a_job_takes_no_keys_from_the_callers_terminal() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let pty = Pty::open();
        let script = "read line; echo $line >typed; exec 5<&0; (cat <&5; touch ended) &";
        let client = pty.attach(ctx.exec_sh("--leftovers keep", script)).start();
        pty.enter("hello");
        client.finish_client().success();
        ctx.await_file("ended");
        assert_eq!(ctx.read("typed"), "hello\n");
        boundary.stop();
    });
}

#[test]
fn a_job_outlives_a_reader_that_left_early() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        for options in ["", "--max-output 1K", "--tty"] {
            let script = format!(
                "trap '' HUP; ({}; echo later) & seq 100000",
                until_exists("gate")
            );
            let client = ctx.exec_sh(
                &format!("--leftovers keep --report report.json {options}"),
                &script,
            );
            assert_eq!(
                client.called_by_sh(r#""$@" | head -1"#).output().trim(),
                "1"
            );
            assert_eq!(ctx.report().exit_code, Some(0));
            let job = kept_job(ctx);
            ctx.touch("gate");
            ctx.await_job(job);
            assert_eq!(ctx.job_log(job).trim(), "later");
            ctx.unwrapped("rm gate report.json").output();
        }
        boundary.stop();
    });
}

#[test]
fn a_kept_job_ignores_its_stop_file_and_reports_what_did_stop_it() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.exec_sh("--leftovers keep --stop-file cancel", "sleep 999 & exit 0")
            .output();
        ctx.touch("cancel");
        // `stop --job` gives the same cause as the stop file, so the job must be seen to outlive
        // the file. The timeout of another command lets time pass.
        let other = ctx.exec("--timeout 0.5 sleep 999").finish_client();
        assert_eq!(other.ending, Exited(124));
        assert_eq!(processes::named("sleep").len(), 1);

        let job = kept_job(ctx);
        ctx.client("stop", &format!("--job {job}")).output();
        let report = ctx.await_job(job);
        assert_eq!(
            (report.cause.as_str(), report.exit_code),
            ("stop_file", Some(0))
        );
        boundary.stop();
    });
}

#[test]
fn a_detached_boundary_or_job_can_write_its_report_or_events_to_a_descriptor() {
    only_where(can_detach, |ctx| {
        ctx.hold_command("--detach --report /dev/fd/3")
            .redirect("3>report.json")
            .output();
        let job = ctx
            .exec("--detach --events /dev/stderr true")
            .redirect("2>events.jsonl")
            .output();
        ctx.await_job(job.trim().parse().unwrap());
        ctx.await_event("workload_exited");
        ctx.client("stop", "").output();
        assert_eq!(ctx.report().cause, "stop_file");
        processes::await_none();
    });
}
