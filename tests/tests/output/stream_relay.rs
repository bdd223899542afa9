//! Tests that a relay keeps the bytes, the order and the end of each stream.

use std::fs;

use boundary_tests::*;

use crate::runner::{OutputCounts, under_run_and_exec};
use crate::{RELAYS, numbers};

#[test]
fn without_an_option_the_command_has_the_callers_own_descriptor() {
    under_run_and_exec(|runner| {
        let launch = runner.sh("", "[ /dev/stdout -ef out ]").redirect(">out");
        assert_eq!(runner.finish(launch.start()).ending, Exited(0));
        let counts = OutputCounts {
            stdout_bytes: None,
            stderr_bytes: None,
            truncated: false,
            dropped_bytes: 0,
        };
        assert_eq!(runner.counts(), counts);
    });
}

#[test]
fn any_bytes_pass_from_stdin_to_a_file() {
    under_run_and_exec(|runner| {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<_> = (0..300_000).map(|_| random.u8(..)).collect();
        fs::write(runner.ctx.path("in"), &bytes).unwrap();
        for relay in RELAYS {
            runner.ctx.write("out", "kept");
            runner.finish(runner.sh(relay, "cat").redirect("<in >>out").start());
            assert!(
                fs::read(runner.ctx.path("out")).unwrap() == [b"kept", &bytes[..]].concat(),
                "with {relay}"
            );
        }
    });
}

#[test]
fn joined_streams_keep_their_order_and_count_as_stdout() {
    under_run_and_exec(|runner| {
        for relay in RELAYS {
            runner.clear();
            let script = "for n in $(seq 1 2 999); do echo $n; echo $((n + 1)) >&2; done";
            let outcome = runner.finish(runner.sh(relay, script).redirect("2>&1").start());
            assert!(outcome.stdout == numbers(1000), "with {relay}");
            let counts = runner.counts();
            assert_eq!(
                (counts.stdout_bytes, counts.stderr_bytes),
                (Some(outcome.stdout.len()), Some(0))
            );
        }
    });
}

#[test]
fn discarded_streams_are_counted_apart() {
    under_run_and_exec(|runner| {
        for relay in RELAYS {
            runner.clear();
            runner.finish(
                runner
                    .sh(relay, "printf abc; printf de >&2")
                    .redirect(">/dev/null 2>&1")
                    .start(),
            );
            let counts = OutputCounts {
                stdout_bytes: Some(3),
                stderr_bytes: Some(2),
                truncated: false,
                dropped_bytes: 0,
            };
            assert_eq!(runner.counts(), counts, "with {relay}");
        }
    });
}

#[test]
fn the_reader_sees_stdout_close_while_the_command_runs() {
    under_run_and_exec(|runner| {
        for relay in [RELAYS[0], "--max-output 6"] {
            let (run, reader) = runner.start_piped(
                relay,
                &format!("echo hello; exec >&-; {}", until_exists("end")),
            );
            assert_eq!(reader.read_all(), "hello\n");
            runner.ctx.touch("end");
            assert_eq!(runner.finish(run).ending, Exited(0));
        }
    });
}

#[test]
fn a_stdout_that_the_caller_closed_stays_closed() {
    under_run_and_exec(|runner| {
        let run = runner
            .sh(RELAYS[0], "[ -e /proc/$$/fd/1 ] || echo closed >&2")
            .redirect(">&-")
            .start();
        assert_eq!(runner.finish(run).stderr, "closed\n");
    });
}

#[test]
fn a_leftover_that_holds_the_output_does_not_keep_it_open() {
    under_run_and_exec(|runner| {
        for relay in RELAYS {
            let outcome = runner.run(relay, "sleep 3600 & echo done");
            assert_eq!(
                (outcome.ending, outcome.stdout.as_str()),
                (Exited(0), "done\n")
            );
        }
    });
}

#[test]
fn only_a_stream_that_carries_bulk_gets_a_wider_pipe() {
    under_run_and_exec(|runner| {
        let script = "head -c 4000000 /dev/zero; echo >&2; exec fixture app";
        let run = runner.sh("--max-output 1K", script).start();
        runner.ctx.await_ready("app");
        let app = processes::await_named("fixture");
        let size = |number| {
            let pipe = std::fs::File::options()
                .write(true)
                .open(format!("/proc/{app}/fd/{number}"))
                .unwrap();
            rustix::pipe::fcntl_getpipe_size(pipe).unwrap()
        };
        assert!(size(1) > size(2));
        run.signal(libc::SIGTERM);
        assert_eq!(runner.finish(run).ending, Exited(0));
    });
}
