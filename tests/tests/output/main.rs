//! Tests `--idle-timeout`, `--max-output` and `--tty` from the outside. Each test runs under both
//! `run` and `exec`.

mod hang_up;
mod idle_timeout;
mod max_output;
mod runner;
mod slow_readers;
mod stream_relay;
mod suspended_processes;
mod tty;

/// These options select the two ways in which output is relayed: it is passed on as it is, or
/// counted against a cap that it stays under.
const RELAYS: [&str; 2] = ["--idle-timeout 1h", "--max-output 16M"];

/// Returns what `seq last` prints.
fn numbers(last: usize) -> String {
    (1..=last).map(|number| format!("{number}\n")).collect()
}
