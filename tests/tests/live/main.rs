//! Black-box tests of live boundaries: `hold`, `exec`, `stop`, `status`, `wait`, `logs` and `list`.
//!
//! As in the tests of `run`, a stop that ends at all under `--grace 1h` did not wait for the grace period.

mod cancelling;
mod clients;
mod endurance;
mod exec;
mod folder;
mod holding;
mod jobs;
mod keeping;
mod mishaps;
mod races;
mod status;
mod stopping;
mod story;
mod transparency;

use boundary_tests::{Containment, Setting, processes};

/// A container's entrypoint cannot go into the background.
fn can_detach(setting: Setting) -> bool {
    setting.containment != Containment::Init
}

/// Shell code that waits for a file.
fn until_exists(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.01; done")
}

/// How many `fixture` processes there are, zombies included.
fn fixtures() -> usize {
    processes::all()
        .iter()
        .filter(|process| process.name == "fixture")
        .count()
}
