//! Tests that a full disk or a replaced folder leaves no evidence that could mislead.

use std::fs;
use std::os::unix::fs::symlink;

use boundary_tests::*;
use rustix::param::page_size;

use crate::mount_disk;

const FORGED: &str = r#"{"cause":"exited","exit_code":0}"#;

/// Mounts a disk that one small file fills.
fn mount_one_page(ctx: &TestContext) {
    mount_disk(ctx, "tmpfs", &format!("size={}", page_size()));
}

#[test]
fn an_older_report_is_gone_before_the_command_starts() {
    everywhere(|ctx| {
        ctx.write("report.json", FORGED);
        let outcome = ctx.run_sh("", "test ! -e report.json").finish();
        assert_eq!(outcome.ending, Exited(0));
    });
}

#[test]
fn a_forged_report_makes_room_for_the_real_one() {
    everywhere(|ctx| {
        mount_one_page(ctx);
        let script = format!("echo '{FORGED}' >disk/report; exit 3");
        let outcome = ctx.run_sh("--report disk/report", &script).finish();
        assert_eq!(outcome.ending, Exited(3));
        assert_eq!(ctx.report_in("disk/report").exit_code, Some(3));
    });
}

#[test]
fn a_disk_that_stays_full_keeps_no_older_or_forged_report() {
    everywhere(|ctx| {
        mount_one_page(ctx);
        // The second name keeps the disk full when the report's name is removed.
        ctx.write("disk/kept", FORGED);
        fs::hard_link(ctx.path("disk/kept"), ctx.path("disk/report")).unwrap();
        for script in ["true", "ln disk/kept disk/report"] {
            let outcome = ctx.run_sh("--report disk/report", script).finish();
            assert_eq!(outcome.ending, Exited(125));
            assert!(outcome.stderr.contains("No space"));
            assert_eq!(fs::read_dir(ctx.path("disk")).unwrap().count(), 1);
            assert_eq!(ctx.read("disk/kept"), FORGED);
        }
    });
}

#[test]
fn the_report_follows_a_folder_that_is_made_again_below_a_link() {
    everywhere(|ctx| {
        for script in [
            "rm -r real/out; mkdir real/out",
            "mv real/out old; mkdir real/out",
            "rm link; mkdir -p link/out",
        ] {
            ctx.clear();
            fs::create_dir_all(ctx.path("real/out")).unwrap();
            symlink("real", ctx.path("link")).unwrap();
            let launch = ctx.run_sh("--report link/out/report", &format!("{script}; exit 3"));
            assert_eq!(launch.finish().ending, Exited(3), "{script}");
            assert_eq!(ctx.report_in("link/out/report").exit_code, Some(3));
        }
    });
}

#[test]
fn the_report_does_not_follow_a_link_that_the_command_has_made() {
    everywhere(|ctx| {
        fs::create_dir(ctx.path("out")).unwrap();
        ctx.write("other/report", "precious");
        let launch = ctx.run_sh("--report out/report", "mv out old; ln -s other out");
        let outcome = launch.finish();
        assert_eq!(outcome.ending, Exited(125));
        assert!(outcome.stderr.contains("not this run's report"));
        assert_eq!(ctx.read("other/report"), "precious");
        assert_eq!(ctx.report_in("old/report").exit_status, 125);
    });
}

#[test]
fn a_line_that_the_disk_takes_only_in_part_is_cut_off_again() {
    everywhere(|ctx| {
        mount_one_page(ctx);
        let earlier = "\n".repeat(page_size() - 20);
        ctx.write("disk/events", &earlier);
        let outcome = ctx.run("--events disk/events -- true").finish();
        assert_eq!(outcome.ending, Exited(0));
        assert!(outcome.stderr.contains("No space"));
        assert_eq!(ctx.read("disk/events").strip_prefix(&earlier), Some(""));
    });
}

#[test]
fn an_event_log_that_the_command_has_replaced_is_named() {
    everywhere(|ctx| {
        let outcome = ctx.run_sh("", "rm events.jsonl; : >events.jsonl").finish();
        assert!(outcome.stderr.contains("not this run's event log"));
    });
}

#[test]
fn a_link_to_stdout_adds_the_evidence_to_what_is_there() {
    everywhere(|ctx| {
        symlink("/dev/stdout", ctx.path("link")).unwrap();
        for flag in ["--report", "--events"] {
            for redirection in [">>log", "| cat >>log"] {
                ctx.write("log", "earlier\n");
                let script = format!("boundary run {flag} link -- echo output {redirection}");
                let outcome = ctx.run_sh("", &script).finish();
                assert_eq!(outcome.stderr, "", "{script}");
                assert_holds_output_and_evidence(&ctx.read("log"));
            }
        }
    });
}

#[test]
fn a_report_to_the_descriptor_of_another_process_is_appended() {
    everywhere(|ctx| {
        for redirection in [">>log", "| cat >>log"] {
            ctx.write("log", "earlier\n");
            let inner = "boundary run --report /proc/$$/fd/1 -- echo output; true";
            let outcome = ctx.run_sh("", &format!("sh -c '{inner}' {redirection}"));
            assert_eq!(outcome.finish().stderr, "");
            assert_holds_output_and_evidence(&ctx.read("log"));
        }
    });
}

fn assert_holds_output_and_evidence(log: &str) {
    assert!(log.starts_with("earlier\n"), "{log}");
    assert!(log.lines().any(|line| line == "output"), "{log}");
    assert!(log.contains(r#"{"version":1,"#), "{log}");
}
