//! A relay leaves the streams as they were: their bytes, their order and their ends.

use std::fs;

use boundary_tests::*;

use crate::door::{Counts, through_both};
use crate::{RELAYS, numbers, until_exists};

#[test]
fn without_an_option_the_command_has_the_callers_own_descriptor() {
    through_both(|door| {
        assert_eq!(
            door.finish(
                door.sh("", "[ /dev/stdout -ef out ]")
                    .redirect(">out")
                    .start()
            )
            .ending,
            Exited(0)
        );
        let counts = Counts {
            stdout_bytes: None,
            stderr_bytes: None,
            truncated: false,
            dropped_bytes: 0,
        };
        assert_eq!(door.counts(), counts);
    });
}

#[test]
fn any_bytes_pass_from_stdin_to_a_file() {
    through_both(|door| {
        let mut random = fastrand::Rng::with_seed(1);
        let bytes: Vec<_> = (0..300_000).map(|_| random.u8(..)).collect();
        fs::write(door.ctx.path("in"), &bytes).unwrap();
        for relay in RELAYS {
            door.ctx.write("out", "kept");
            door.finish(door.sh(relay, "cat").redirect("<in >>out").start());
            assert!(
                fs::read(door.ctx.path("out")).unwrap() == [b"kept", &bytes[..]].concat(),
                "with {relay}"
            );
        }
    });
}

#[test]
fn joined_streams_keep_their_order_and_count_as_stdout() {
    through_both(|door| {
        for relay in RELAYS {
            let script = "for n in $(seq 1 2 999); do echo $n; echo $((n + 1)) >&2; done";
            let outcome = door.finish(door.sh(relay, script).redirect("2>&1").start());
            assert!(outcome.stdout == numbers(1000), "with {relay}");
            let counts = door.counts();
            assert_eq!(
                (counts.stdout_bytes, counts.stderr_bytes),
                (Some(outcome.stdout.len()), Some(0))
            );
        }
    });
}

#[test]
fn discarded_streams_are_counted_apart() {
    through_both(|door| {
        for relay in RELAYS {
            door.finish(
                door.sh(relay, "printf abc; printf de >&2")
                    .redirect(">/dev/null 2>&1")
                    .start(),
            );
            let counts = Counts {
                stdout_bytes: Some(3),
                stderr_bytes: Some(2),
                truncated: false,
                dropped_bytes: 0,
            };
            assert_eq!(door.counts(), counts, "with {relay}");
        }
    });
}

#[test]
fn the_reader_sees_stdout_close_while_the_command_runs() {
    through_both(|door| {
        for relay in [RELAYS[0], "--max-output 6"] {
            let (run, reader) = door.start_piped(
                relay,
                &format!("echo hello; exec >&-; {}", until_exists("end")),
            );
            assert_eq!(reader.read_all(), "hello\n");
            door.ctx.touch("end");
            assert_eq!(door.finish(run).ending, Exited(0));
        }
    });
}

#[test]
fn a_stdout_that_the_caller_closed_stays_closed() {
    through_both(|door| {
        let run = door
            .sh(RELAYS[0], "[ -e /proc/$$/fd/1 ] || echo closed >&2")
            .redirect(">&-")
            .start();
        assert_eq!(door.finish(run).stderr, "closed\n");
    });
}

#[test]
fn a_leftover_that_holds_the_output_does_not_keep_it_open() {
    through_both(|door| {
        for relay in RELAYS {
            let outcome = door.run(relay, "sleep 3600 & echo done");
            assert_eq!(
                (outcome.ending, outcome.stdout.as_str()),
                (Exited(0), "done\n")
            );
        }
    });
}

#[test]
fn only_a_stream_that_carries_bulk_gets_a_wider_pipe() {
    through_both(|door| {
        let script = "head -c 4000000 /dev/zero; echo >&2; exec fixture app";
        let run = door.sh("--max-output 1K", script).start();
        door.ctx.await_ready("app");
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
        assert_eq!(door.finish(run).ending, Exited(0));
    });
}
