//! The race that hangs CI steps: a fast command leaks the `sleep` of its heartbeat loop, which holds the pipe.

use std::time::Duration;

use boundary_tests::*;

use crate::REPEATS;

/// The work takes `$1` seconds. For `$2` seconds the loop has a `sleep` whose PID it has not stored.
const SCRIPT: &str = r#"
    heartbeat() {
        trap 'kill $nap 2>/dev/null; exit' TERM
        while :; do
            sleep 3600 &
            sleep "$1"
            nap=$!
            wait
        done
    }
    heartbeat "$2" &
    sleep "$1"
    echo done
    kill $!
"#;

fn start<'ctx>(launch: Launch<'ctx>, jitter: &mut Jitter) -> Run<'ctx> {
    let delays =
        [jitter.delay(), jitter.delay()].map(|delay| format!("{:.4}", delay.as_secs_f64()));
    launch.args(["sh", "-c", SCRIPT, "sh"]).args(delays).start()
}

#[test]
fn the_caller_reads_eof_promptly_and_no_sleep_is_left() {
    everywhere(|ctx| {
        let mut leaks_caught = 0;
        ctx.repeat(REPEATS, |jitter| {
            let outcome = start(ctx.run("--grace 1h --"), jitter).finish();
            assert_eq!(
                (outcome.ending, outcome.stdout.as_str()),
                (Exited(0), "done\n")
            );
            assert!(
                outcome.elapsed < Duration::from_secs(5),
                "EOF took {:?}",
                outcome.elapsed
            );
            leaks_caught += ctx.report().leftover_count;
        });
        assert!(
            leaks_caught > 0,
            "the race was never lost, so nothing was tested"
        );
    });
}

#[test]
fn without_boundary_the_same_script_leaks_a_sleep_that_holds_the_pipe() {
    only_where(one_containment, |ctx| {
        let leaked = (0..REPEATS as u64).any(|seed| {
            let mut run = start(ctx.unwrapped(""), &mut Jitter::new(seed));
            assert_eq!(run.await_exit(), Exited(0));
            !run.reaches_eof_within(Duration::from_secs(2)) && !processes::named("sleep").is_empty()
        });
        assert!(leaked);
    });
}
