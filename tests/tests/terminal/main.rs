//! Black-box tests of `boundary run` at a terminal. They use a real pty, and run `boundary` under
//! interactive bash and dash and as PID 1.

mod interactive_shell;
mod job_control;
mod restoration;
mod session_leader;
mod terminal_signals;
mod typed_input;

use boundary_tests::{await_that, processes};

/// This is the process name of the two helpers that run while the command has the terminal. One is
/// in the command's process group and relays keyboard signals to the caller. The other stays
/// outside that group and restores the terminal if the launcher is killed.
const TERMINAL_HELPER: &str = "boundary-tty";

/// This script reads one line from the terminal, wherever its own input and output lead.
const ASK_SCRIPT: &str = r#"#!/bin/sh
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

/// Waits until there is a process with this name, and every such process is in this state.
#[track_caller]
fn await_all_in_state(name: &str, state: char) {
    await_that(&format!("every {name} to be in state {state}"), || {
        let found = processes::named(name);
        !found.is_empty() && found.iter().all(|process| process.state == state)
    });
}

/// Waits until there are this many terminal helpers. A helper takes its name only once it has been
/// scheduled, which may be after the command is ready.
#[track_caller]
fn await_terminal_helpers(count: usize) {
    await_that(&format!("{count} terminal helpers"), || {
        processes::named(TERMINAL_HELPER).len() == count
    });
}

/// Returns shell code that waits for a file. The code forks nothing, because dash cannot be
/// suspended in the middle of a `vfork`.
fn wait_for_file_code(file: &str) -> String {
    format!("until [ -e {file} ]; do :; done")
}
