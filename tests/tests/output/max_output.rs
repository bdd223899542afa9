//! Tests `--max-output`, which keeps the head and the tail of each stream and cuts the rest.

use std::fs;

use boundary_tests::*;

use crate::numbers;
use crate::runner::{OutputCounts, under_run_and_exec};

/// Returns what `--max-output cap` leaves of the text.
fn capped(text: &str, cap: usize) -> String {
    let head = &text[..cap / 2];
    let tail = &text[text.len() - cap / 2..];
    format!("{head}\n[boundary: {} bytes cut]\n{tail}", text.len() - cap)
}

#[test]
fn each_stream_keeps_its_head_and_its_tail_around_a_mark() {
    under_run_and_exec(|runner| {
        let outcome = runner.run("--max-output 1K", "seq 50000; seq 1000 >&2; exit 3");
        let stdout = numbers(50_000);
        let stderr = numbers(1000);
        assert_eq!(outcome.ending, Exited(3));
        assert_eq!(
            (outcome.stdout, outcome.stderr),
            (capped(&stdout, 1024), capped(&stderr, 1024))
        );

        assert_eq!(
            runner.counts(),
            OutputCounts {
                stdout_bytes: Some(stdout.len()),
                stderr_bytes: Some(stderr.len()),
                truncated: true,
                dropped_bytes: 0
            }
        );
    });
}

#[test]
fn the_first_byte_to_be_cut_is_the_one_past_the_cap() {
    under_run_and_exec(|runner| {
        assert_eq!(
            runner.run("--max-output 8", "printf 12345678").stdout,
            "12345678"
        );
        assert!(!runner.counts().truncated);
        assert_eq!(
            runner.run("--max-output 8", "printf 123456789").stdout,
            capped("123456789", 8)
        );
        assert!(runner.counts().truncated);
    });
}

#[test]
fn the_head_comes_at_once_and_the_tail_has_what_was_written_during_a_stop() {
    under_run_and_exec(|runner| {
        let script = "trap 'printf bye; exit 5' TERM; printf 0123456789
                      while :; do sleep 0.01; done 2>/dev/null";
        let mut run = runner.sh("--max-output 8 --grace 1h", script).start();
        run.await_that("the head", |run| run.stdout.text() == "0123");
        run.signal(libc::SIGTERM);
        let outcome = runner.finish(run);
        assert_eq!(
            (outcome.ending, outcome.stdout),
            (Exited(5), capped("0123456789bye", 8))
        );
    });
}

fn peak_kilobytes(pid: i32) -> usize {
    let status = fs::read_to_string(format!("/proc/{pid}/status")).unwrap();
    let peak = status
        .lines()
        .find_map(|line| line.strip_prefix("VmHWM:"))
        .unwrap();
    peak.trim_end_matches("kB").trim().parse().unwrap()
}

#[test]
fn a_flood_is_drained_in_flat_memory() {
    under_run_and_exec(|runner| {
        let script = format!(
            "yes | head -c 4M; : >warm; {}; yes | head -c 60M; : >flooded; {}",
            until_exists("go"),
            until_exists("end")
        );
        let run = runner
            .sh("--max-output 1M", &script)
            .redirect(">out")
            .start();
        runner.ctx.await_file("warm");
        let supervisor = processes::await_named(processes::SUPERVISOR);
        let before = peak_kilobytes(supervisor);
        runner.ctx.touch("go");
        runner.ctx.await_file("flooded");
        let after = peak_kilobytes(supervisor);
        assert!(
            after < before + 1024,
            "the supervisor grew from {before} kB to {after} kB"
        );

        runner.ctx.touch("end");
        assert_eq!(runner.finish(run).ending, Exited(0));
        let half = "y\n".repeat(1 << 18);
        assert!(
            runner.ctx.read("out") == format!("{half}\n[boundary: {} bytes cut]\n{half}", 63 << 20)
        );
        assert_eq!(runner.counts().stdout_bytes, Some(64 << 20));
    });
}

#[test]
fn a_flood_does_not_delay_the_deadline() {
    under_run_and_exec(|runner| {
        assert_eq!(
            runner.run("--max-output 1K --timeout 0.2", "yes").ending,
            Exited(124)
        );
        assert!(!runner.ctx.report().escalated);
    });
}

#[test]
fn a_bad_size_is_refused() {
    under_run_and_exec(|runner| {
        for size in ["-1", "much", "2G"] {
            let outcome = runner.run(&format!("--max-output {size}"), ": >ran");
            assert_eq!(
                (outcome.ending, runner.ctx.exists("ran")),
                (Exited(125), false),
                "with {size}"
            );
            assert!(outcome.stderr.contains("--max-output"));
        }
    });
}
