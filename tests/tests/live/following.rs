//! Tests `logs --follow`, and the record of commands that `logs` shows.

use boundary_tests::*;
use serde_json::Value;

#[test]
fn following_a_job_loses_and_repeats_nothing_when_its_log_rotates() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        // Each round prints 700 kB, so four of them rotate the log twice.
        let script = format!(
            "for round in 1 2 3 4; do seq ${{round}}00000 ${{round}}99999; {}; done; printf end",
            until_exists("gate$round")
        );
        let job = ctx.start_job("", &script);
        let mut follower = ctx.client("logs", &format!("--follow --job {job}")).start();
        let mut expected = String::new();
        for round in 1..=4 {
            for number in round * 100_000..(round + 1) * 100_000 {
                expected += &format!("{number}\n");
            }
            follower.await_that("a round", |run| run.stdout.text().len() >= expected.len());
            ctx.touch(&format!("gate{round}"));
        }
        assert!(follower.finish_client().success() == expected + "end");
        assert!(!ctx.job_log(job).starts_with("100000\n"));
        boundary.stop();
    });
}

#[test]
fn the_timeline_has_each_command_and_is_followed_to_the_boundarys_end() {
    only_where(one_containment, |ctx| {
        let mut boundary = ctx.hold("--events own");
        let mut follower = ctx.client("logs", "--follow").start();
        ctx.exec_sh("--report report", "exit 3").finish_client();
        let report: Value = serde_json::from_str(&ctx.read("report")).unwrap();
        assert_eq!(report["command_id"], 1);

        let events = ctx.read("state/events.jsonl");
        let event: Value = serde_json::from_str(events.lines().last().unwrap()).unwrap();
        assert_eq!(event["event"], "command_ended");
        assert_eq!(
            (&event["id"], &event["exit_status"]),
            (&1.into(), &3.into())
        );
        assert!(event["command"].as_str().unwrap().contains("exit 3"));
        assert!(!ctx.read("own").contains("command_ended"));
        follower.await_that("the command", |run| {
            run.stdout.text().contains("with status 3 (exited)")
        });

        ctx.client("stop", "").output();
        assert_eq!(boundary.await_exit(), Exited(0));
        let followed = follower.finish_client().success();
        assert_eq!(followed, ctx.client("logs", "").output());
        let late = ctx.exec("true").finish_client();
        late.assert_refused("cause: stop_file");
    });
}
