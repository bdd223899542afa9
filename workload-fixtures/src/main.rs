//! Provides small, deterministic workloads that say when they are ready and log what they saw.
//!
//! A workload called NAME creates `NAME.ready` once it can be signalled, and appends to `NAME.log`.

// Rust's own `main` ignores SIGPIPE and reopens closed standard descriptors, which would hide what
// we inherited.
#![no_main]

mod app;
mod attempt;
mod burn;
mod caller;
mod edit;
mod hog;
mod hopper;
mod inherited;
mod init;
mod limited;
mod random_tree;
mod record;
mod set_id;
mod storm;
mod sys;
mod timed_log;

use std::io;
use std::path::PathBuf;

use clap::{Parser, Subcommand};

use crate::record::Record;

/// Workloads for testing a process supervisor.
#[derive(Parser)]
#[command(name = "fixture")]
struct Fixture {
    /// The path, less its extension, of the readiness marker and the log
    #[arg(long, global = true, default_value = "app")]
    name: PathBuf,
    #[command(subcommand)]
    workload: Workload,
}

#[derive(Subcommand)]
enum Workload {
    App(app::App),
    Attempt(attempt::Attempt),
    Burn(burn::Burn),
    Call(caller::Call),
    Edit(edit::Edit),
    Exec(caller::Exec),
    Hog(hog::Hog),
    Hop(hopper::Hop),
    Init(init::Init),
    Limited(limited::Limited),
    SetId(set_id::SetId),
    State(inherited::State),
    Storm(storm::Storm),
    RandomTree(random_tree::RandomTree),
    TimedLog(timed_log::TimedLog),
}

/// Runs the chosen workload and returns its exit status. The entry point in [`sys`] calls this.
fn run() -> i32 {
    let Fixture { name, workload } = Fixture::parse();
    let record = Record::new(name);
    let status: io::Result<i32> = match workload {
        Workload::App(app) => app.run(&record),
        Workload::Attempt(attempt) => attempt.run(),
        Workload::Burn(burn) => burn.run(&record),
        Workload::Call(call) => call.run(&record),
        Workload::Edit(edit) => edit.run(),
        Workload::Exec(exec) => exec.run(),
        Workload::Hog(hog) => hog.run(&record),
        Workload::Hop(hop) => hop.run(&record),
        Workload::Init(init) => init.run(&record),
        Workload::Limited(limited) => limited.run(),
        Workload::SetId(set_id) => set_id.run(),
        Workload::State(state) => state.run(&record),
        Workload::Storm(storm) => storm.run(&record),
        Workload::RandomTree(tree) => tree.run(&record),
        Workload::TimedLog(log) => log.run(&record),
    };
    status.unwrap_or_else(|error| {
        eprintln!("fixture: {error}");
        libc::EXIT_FAILURE
    })
}
