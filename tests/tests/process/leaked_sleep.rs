//! Tests the race that hangs CI steps: a fast command leaks the `sleep` of its heartbeat loop, and
//! that `sleep` holds the output pipe.

use std::time::Duration;

use boundary_tests::*;

use crate::REPEATS;

/// This script works for `$1` seconds. For `$2` seconds its loop has a `sleep` whose PID it has not
/// stored.
const SCRIPT: &str = r#"
    heartbeat() {
        trap 'kill $sleeper 2>/dev/null; exit' TERM
        while :; do
            sleep 3600 &
            sleep "$1"
            sleeper=$!
            wait
        done
    }
    heartbeat "$2" &
    sleep "$1"
    echo done
    kill $!
"#;

fn start_script<'ctx>(launch: Launch<'ctx>, jitter: &mut Jitter) -> Run<'ctx> {
    let delays =
        [jitter.delay(), jitter.delay()].map(|delay| format!("{:.4}", delay.as_secs_f64()));
    launch.args(["sh", "-c", SCRIPT, "sh"]).args(delays).start()
}

#[test]
fn the_caller_reads_eof_promptly_and_no_sleep_is_left() {
    everywhere(|ctx| {
        let mut leaks_caught = 0;
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let outcome = start_script(ctx.run("--grace 1h --"), jitter).finish();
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
        for seed in 0..REPEATS as u64 {
            let mut run = start_script(ctx.unwrapped(""), &mut Jitter::new(seed));
            assert_eq!(run.await_exit(), Exited(0));
            let is_pipe_held = !run.reaches_eof_within(Duration::from_secs(2));
            if is_pipe_held && !processes::named("sleep").is_empty() {
                return;
            }
        }
        panic!("the script never leaked its sleep");
    });
}
