//! `--max-output`.

use std::fs;

use boundary_tests::*;

use crate::door::{Counts, through_both};
use crate::{numbers, until_exists};

fn capped(text: &str, cap: usize) -> String {
    let (head, tail) = (&text[..cap / 2], &text[text.len() - cap / 2..]);
    format!("{head}\n[boundary: {} bytes cut]\n{tail}", text.len() - cap)
}

#[test]
fn each_stream_keeps_its_head_and_its_tail_around_a_mark() {
    through_both(|door| {
        let outcome = door.run("--max-output 1K", "seq 50000; seq 1000 >&2; exit 3");
        let (stdout, stderr) = (numbers(50_000), numbers(1000));
        assert_eq!(outcome.ending, Exited(3));
        assert_eq!(
            (outcome.stdout, outcome.stderr),
            (capped(&stdout, 1024), capped(&stderr, 1024))
        );
        let (stdout_bytes, stderr_bytes) = (Some(stdout.len()), Some(stderr.len()));
        assert_eq!(
            door.counts(),
            Counts {
                stdout_bytes,
                stderr_bytes,
                truncated: true,
                dropped_bytes: 0
            }
        );
    });
}

#[test]
fn the_first_byte_to_be_cut_is_the_one_past_the_cap() {
    through_both(|door| {
        assert_eq!(
            door.run("--max-output 8", "printf 12345678").stdout,
            "12345678"
        );
        assert!(!door.counts().truncated);
        assert_eq!(
            door.run("--max-output 8", "printf 123456789").stdout,
            capped("123456789", 8)
        );
        assert!(door.counts().truncated);
    });
}

#[test]
fn the_head_comes_at_once_and_the_tail_has_the_last_words_of_a_stop() {
    through_both(|door| {
        let script = "trap 'printf bye; exit 5' TERM; printf 0123456789; while :; do sleep 0.01; done 2>/dev/null";
        let mut run = door.sh("--max-output 8 --grace 1h", script).start();
        run.await_that("the head", |run| run.stdout.text() == "0123");
        run.signal(libc::SIGTERM);
        let outcome = door.finish(run);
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
    through_both(|door| {
        let script = format!(
            "yes | head -c 4M; : >warm; {}; yes | head -c 60M; : >flooded; {}",
            until_exists("go"),
            until_exists("end")
        );
        let run = door.sh("--max-output 1M", &script).redirect(">out").start();
        door.ctx.await_file("warm");
        let supervisor = processes::await_named(processes::SUPERVISOR);
        let before = peak_kilobytes(supervisor);
        door.ctx.touch("go");
        door.ctx.await_file("flooded");
        let after = peak_kilobytes(supervisor);
        assert!(
            after < before + 1024,
            "the supervisor grew from {before} kB to {after} kB"
        );

        door.ctx.touch("end");
        assert_eq!(door.finish(run).ending, Exited(0));
        let half = "y\n".repeat(1 << 18);
        assert!(
            door.ctx.read("out") == format!("{half}\n[boundary: {} bytes cut]\n{half}", 63 << 20)
        );
        assert_eq!(door.counts().stdout_bytes, Some(64 << 20));
    });
}

#[test]
fn a_flood_does_not_delay_the_deadline() {
    through_both(|door| {
        assert_eq!(
            door.run("--max-output 1K --timeout 0.2", "yes").ending,
            Exited(124)
        );
        assert!(!door.ctx.report().escalated);
    });
}

#[test]
fn a_bad_size_is_refused() {
    through_both(|door| {
        for size in ["-1", "much", "2G"] {
            let outcome = door.run(&format!("--max-output {size}"), ": >ran");
            assert_eq!(
                (outcome.ending, door.ctx.exists("ran")),
                (Exited(125), false),
                "with {size}"
            );
            assert!(outcome.stderr.contains("--max-output"));
        }
    });
}
