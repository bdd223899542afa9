//! Tests live boundaries from the outside: `hold`, `exec`, and the subcommands that address them.
//!
//! As in the tests of `run`, a stop that ends at all under `--grace 1h` did not wait for the grace
//! period.

mod attaching;
mod background_server;
mod cancelling;
mod command_limits;
mod copying;
mod copying_archives;
mod exec;
mod following;
mod job_descriptors;
mod jobs;
mod misbehaving_clients;
mod races;
mod resource_leaks;
mod starting;
mod state_folder;
mod status;
mod stopping;
mod transparency;

use boundary_tests::{Containment, Setting, processes};

/// Selects the settings in which `boundary` is not PID 1. A container's entrypoint cannot go into
/// the background.
fn can_detach(setting: Setting) -> bool {
    setting.containment != Containment::Init
}

/// Counts the `fixture` processes, zombies included.
fn fixture_count() -> usize {
    processes::all()
        .iter()
        .filter(|process| process.name == "fixture")
        .count()
}
