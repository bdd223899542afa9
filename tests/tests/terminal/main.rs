//! Black-box tests of `boundary run` at a terminal: a real pty, under interactive bash and dash and as PID 1.

mod entrypoint;
mod giving_back;
mod jobs;
mod keyboard;
mod reading;
mod shell;

use boundary_tests::{await_that, processes};

const SENTINEL: &str = "boundary-tty";

/// Reads one line from the terminal, wherever its own input and output lead.
const ASK: &str = r#"#!/bin/sh
echo "question?" >/dev/tty
read -r answer </dev/tty
echo "got $answer."
"#;

/// Waits until a process with this name is in the state that `ps` shows by this letter.
#[track_caller]
fn await_state(name: &str, state: char) {
    await_that(&format!("{name} to be in state {state}"), || {
        processes::named(name).iter().any(|it| it.state == state)
    });
}

/// A sentinel takes its name only once it has been scheduled, which may be after the command is ready.
#[track_caller]
fn await_sentinels(count: usize) {
    await_that(&format!("{count} sentinels"), || {
        processes::named(SENTINEL).len() == count
    });
}

/// Shell code that waits for a file. It forks nothing, because dash cannot be suspended in the middle of a `vfork`.
fn until_exists(file: &str) -> String {
    format!("until [ -e {file} ]; do :; done")
}
