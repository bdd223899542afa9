//! Checks that a sandbox shuts down properly, in the same way on every platform. See
//! `docs/contributing/conformance.md`.

mod client;
mod deadline;
mod driver;
mod evidence;
mod process_scan;
mod programs;
mod results;
mod runner;
mod scenario;
mod verdict;

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result, bail};
use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};
use tempfile::TempDir;

use crate::driver::{Driver, PLATFORM_GRACE_SECONDS, Platform};
use crate::programs::Programs;
use crate::results::{Outcome, Results};
use crate::runner::Runner;
use crate::scenario::{SCENARIOS, Scenario};

/// Test that every layer of a sandbox handles the platform's stop, and really ends
#[derive(Parser)]
#[command(
    name = "conformance",
    after_help = "Exit status: 0 passed, 1 failed, 2 could not be tested."
)]
struct Options {
    /// The platform that creates and deletes the sandboxes
    #[arg(long, required_unless_present = "write_image")]
    driver: Option<Platform>,
    /// Test another init: a static program and its arguments, split at spaces, such as 'tini-static
    /// --'
    #[arg(long, value_name = "WORDS")]
    entrypoint: Option<String>,
    /// Run only these scenarios
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|scenario| scenario.name)))]
    scenario: Vec<String>,
    /// The time from before the delete until the sandbox must be gone. It is less than the
    /// platform's grace
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u64).range(1..PLATFORM_GRACE_SECONDS))]
    deadline: u64,
    /// How many scenarios run at once
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// The folder for DRIVER.json and DRIVER.xml (JUnit)
    #[arg(long, value_name = "DIR", default_value = "target/conformance")]
    output: PathBuf,
    /// Where the evidence is kept during the run; the platform must see the same path [default:
    /// $TMPDIR]
    #[arg(long, value_name = "DIR")]
    scratch: Option<PathBuf>,
    /// Only write the image, as an archive for `ctr images import` or `docker load`
    #[arg(long, value_name = "FILE", conflicts_with = "driver")]
    write_image: Option<PathBuf>,
    #[command(flatten, next_help_heading = "Kubernetes")]
    cluster: driver::kubernetes::Options,
}

fn main() -> ExitCode {
    run(&Options::parse()).unwrap_or_else(|error| {
        eprintln!("conformance: {error:#}");
        ExitCode::from(2)
    })
}

fn run(options: &Options) -> Result<ExitCode> {
    let find_programs = || Programs::find(options.entrypoint.as_deref());
    if let Some(archive) = &options.write_image {
        let programs = find_programs()?;
        File::create(archive).with_context(|| format!("cannot write {}", archive.display()))?;
        programs
            .image
            .write_loadable(archive, &options.cluster.image);
        return Ok(ExitCode::SUCCESS);
    }
    let platform = options.driver.context("name a --driver")?;
    let files = results::Files::create(&options.output, platform)?;
    let programs = find_programs()?;

    deadline::catch_interruptions()?;
    let parent = options.scratch.clone().unwrap_or_else(env::temp_dir);
    let id = format!("conformance-{:08x}", fastrand::u32(..));
    let scratch = create_scratch_folder(&parent, &id).with_context(|| {
        format!(
            "cannot make a folder in {}; name another with --scratch",
            parent.display()
        )
    })?;
    let driver = platform.open(
        &driver::RunInfo {
            id: &id,
            scratch: scratch.path(),
            programs: &programs,
        },
        &options.cluster,
    )?;

    let deadline = Duration::from_secs(options.deadline);
    let runner = Runner {
        driver: &*driver,
        programs: &programs,
        id: &id,
        scratch: scratch.path(),
        deadline,
    };
    let mut scenarios: Vec<_> = SCENARIOS.iter().collect();
    if !options.scenario.is_empty() {
        scenarios.retain(|scenario| options.scenario.iter().any(|name| name == scenario.name));
    }
    let outcomes = run_scenarios(&runner, &scenarios, options.jobs);

    // A failed clean-up is reported last, so that it does not cost the results.
    let cleanup = clean_up(&*driver, scratch).context("cannot clean up");
    if deadline::is_interrupted() {
        cleanup?;
        bail!(deadline::Interrupted);
    }

    let results = Results::new(
        platform,
        options.entrypoint.clone(),
        options.deadline,
        outcomes,
    );
    files.write(&results)?;
    write!(io::stdout(), "{results}").context("cannot print the results")?;
    cleanup?;
    Ok(results.exit_code())
}

fn create_scratch_folder(parent: &Path, name: &str) -> io::Result<TempDir> {
    let parent = fs::canonicalize(parent)?;
    tempfile::Builder::new()
        .prefix(name)
        .rand_bytes(0)
        .tempdir_in(parent)
}

fn clean_up(driver: &dyn Driver, scratch: TempDir) -> Result<()> {
    driver.close()?;
    Ok(scratch.close()?)
}

/// Runs the scenarios on `jobs` threads, and returns the outcomes in the scenarios' order.
fn run_scenarios(runner: &Runner, scenarios: &[&Scenario], jobs: NonZeroUsize) -> Vec<Outcome> {
    let next_index = AtomicUsize::new(0);
    let work = || {
        let mut outcomes = Vec::new();
        while !deadline::is_interrupted() {
            let index = next_index.fetch_add(1, Ordering::Relaxed);
            let Some(scenario) = scenarios.get(index) else {
                break;
            };
            outcomes.push((index, runner.run(scenario)));
        }
        outcomes
    };
    let mut outcomes = Vec::new();
    thread::scope(|scope| {
        let mut workers = Vec::new();
        for _ in 0..jobs.get().min(scenarios.len()) {
            workers.push(scope.spawn(work));
        }
        for worker in workers {
            outcomes.extend(worker.join().expect("a panic aborts"));
        }
    });
    outcomes.sort_by_key(|&(index, _)| index);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
