//! Black-box tests of `boundary run` and `boundary doctor`, in one binary because linking is slow.
//!
//! Many runs have `--grace 1h`. That such a run ends at all shows that it did not wait for the grace period,
//! however busy the machine is.

mod containment;
mod deadlines;
mod doctor;
mod edges;
mod entrypoint;
mod events;
mod exhaustion;
mod exit_status;
mod fast_command;
mod forwarding;
mod heartbeat;
mod layers;
mod leftovers;
mod manual;
mod parent;
mod readers;
mod real_commands;
mod report;
mod startup_races;
mod stop_file;
mod stopping;
mod transparency;
mod usage;

use boundary_tests::{Containment, Exited, Outcome, Setting, TestContext};

/// How often each race is played in each containment.
const REPEATS: usize = 500;

/// How long after the end of the grace period KILL may be sent, in seconds.
fn kill_lateness() -> f64 {
    // An emulated processor is too slow to be held to it.
    if boundary_tests::is_emulated() {
        10.0
    } else {
        0.5
    }
}

/// A container's entrypoint has no caller that it could see, and no choice of containment.
fn has_a_caller(setting: Setting) -> bool {
    setting.containment != Containment::Init
}

/// Shell code that waits for a file.
fn until_exists(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.01; done")
}

/// Checks that a run of `touch ran` failed with 125 before it began, and that the message has this in it.
#[track_caller]
fn assert_refused(ctx: &TestContext, outcome: &Outcome, culprit: &str) {
    assert_eq!(outcome.ending, Exited(125));
    assert!(!ctx.exists("ran"), "the command ran");
    assert_eq!(outcome.stdout, "");
    assert!(
        outcome.stderr.contains(culprit),
        "the message does not mention {culprit:?}"
    );
}
