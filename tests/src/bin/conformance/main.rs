//! Proves that a sandbox shuts down properly, in the same way on every platform. See `docs/conformance.md`.

mod census;
mod client;
mod deadline;
mod driver;
mod evidence;
mod programs;
mod results;
mod scenario;
mod trial;
mod verdict;

use std::fs::{self, File};
use std::io::{self, Write};
use std::num::NonZeroUsize;
use std::path::PathBuf;
use std::process::ExitCode;
use std::sync::Mutex;
use std::time::Duration;
use std::{env, thread};

use anyhow::{Context, Result};
use clap::builder::PossibleValuesParser;
use clap::{Parser, value_parser};

use crate::driver::{PLATFORM_GRACE_SECONDS, Platform};
use crate::programs::Programs;
use crate::results::{Outcome, Results};
use crate::scenario::{SCENARIOS, Scenario};
use crate::trial::Bench;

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
    /// Test another init: a static program and its arguments, split at spaces, such as 'tini-static --'
    #[arg(long, value_name = "WORDS")]
    entrypoint: Option<String>,
    /// Run only these scenarios
    #[arg(long, value_name = "NAME", value_delimiter = ',')]
    #[arg(value_parser = PossibleValuesParser::new(SCENARIOS.iter().map(|scenario| scenario.name)))]
    scenario: Vec<String>,
    /// The time from before the delete until the sandbox must be gone. It is less than the platform's grace
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    #[arg(value_parser = value_parser!(u64).range(1..PLATFORM_GRACE_SECONDS))]
    deadline: u64,
    /// How many scenarios run at once
    #[arg(long, value_name = "N", default_value = "4")]
    jobs: NonZeroUsize,
    /// The folder for DRIVER.json and DRIVER.xml (JUnit)
    #[arg(long, value_name = "DIR", default_value = "target/conformance")]
    output: PathBuf,
    /// Where the evidence is kept during the run; the platform must see the same path [default: $TMPDIR]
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
    let files = results::Files::claim(&options.output, platform)?;
    let programs = find_programs()?;

    deadline::heed_interruptions()?;
    let parent = options.scratch.clone().unwrap_or_else(env::temp_dir);
    let id = format!("conformance-{:08x}", fastrand::u32(..));
    let scratch = fs::canonicalize(&parent)
        .and_then(|parent| {
            tempfile::Builder::new()
                .prefix(&id)
                .rand_bytes(0)
                .tempdir_in(parent)
        })
        .with_context(|| {
            format!(
                "cannot make a folder in {}; name another with --scratch",
                parent.display()
            )
        })?;
    let driver = platform.open(
        &driver::Run {
            id: &id,
            scratch: scratch.path(),
            programs: &programs,
        },
        &options.cluster,
    )?;

    let deadline = Duration::from_secs(options.deadline);
    let bench = Bench {
        driver: &*driver,
        programs: &programs,
        id: &id,
        scratch: scratch.path(),
        deadline,
    };
    let is_chosen = |it: &&Scenario| {
        options.scenario.is_empty() || options.scenario.iter().any(|name| name == it.name)
    };
    let outcomes = try_all(
        &bench,
        SCENARIOS.iter().filter(is_chosen).collect(),
        options.jobs,
    );

    let closed = driver
        .close()
        .and_then(|()| Ok(scratch.close()?))
        .context("cannot clean up");
    if deadline::is_interrupted() {
        return closed.and(Err(deadline::Interrupted.into()));
    }

    let results = Results::new(
        platform,
        options.entrypoint.clone(),
        options.deadline,
        outcomes,
    );
    files.write(&results)?;
    write!(io::stdout(), "{results}").context("cannot print the results")?;
    closed.map(|()| results.exit_code())
}

fn try_all(bench: &Bench, scenarios: Vec<&Scenario>, jobs: NonZeroUsize) -> Vec<Outcome> {
    let queue = Mutex::new(scenarios.into_iter().enumerate());
    let next = || {
        queue
            .lock()
            .ok()?
            .next()
            .filter(|_| !deadline::is_interrupted())
    };
    let work = || {
        std::iter::from_fn(next)
            .map(|(place, it)| (place, bench.try_out(it)))
            .collect::<Vec<_>>()
    };
    let mut outcomes: Vec<_> = thread::scope(|scope| {
        let workers: Vec<_> = (0..jobs.get().min(SCENARIOS.len()))
            .map(|_| scope.spawn(work))
            .collect();
        workers
            .into_iter()
            .flat_map(|worker| worker.join().expect("a panic aborts"))
            .collect()
    });
    outcomes.sort_by_key(|&(place, _)| place);
    outcomes.into_iter().map(|(_, outcome)| outcome).collect()
}
