//! Stresses `boundary` with random trees, stop requests and shortages, while one of its processes
//! is killed or frozen at a random instant.
//!
//! A round depends only on its seed, and runs in a worker that is PID 1 of its own namespace. A
//! worker exits at the first failed check, which kills whatever leaked, and a new worker takes
//! over.

mod check;
mod command_line;
mod disk;
mod fault;
mod host;
mod image;
mod live;
mod network;
mod plan;
mod round;
mod store_command;
mod timeline;
mod workspace;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Lines, Write};
use std::num::NonZeroUsize;
use std::path::{Path, PathBuf};
use std::process::{self, Child, ChildStdout, Command, ExitCode, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;
use std::{fs, io, panic, thread};

use boundary_tests::worker;
use clap::Parser;

use crate::host::Host;
use crate::plan::Plan;

const CGROUPS: &str = "/sys/fs/cgroup";
const PROGRESS_EVERY: u64 = 5000;
/// A worker answers with the rows of the tally in which its round counts, with this between them.
const ROW_SEPARATOR: &str = "\t";

/// Stress `boundary`, and check every round for leaks, hangs and false reports.
#[derive(Parser)]
struct Soak {
    /// The number of rounds
    #[arg(long, default_value_t = 1000, value_parser = clap::value_parser!(u64).range(1..))]
    rounds: u64,
    /// The seed of the first round; each later round has the next
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Give every round the first seed, to reproduce a race
    #[arg(long)]
    replay: bool,
    /// Workers for each containment and user
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=64))]
    workers: u16,
    /// Give up after this many failed rounds
    #[arg(long, default_value = "10")]
    max_failures: NonZeroUsize,
    /// Be a worker, with this scratch folder: play the seeds on stdin, which all have the setting
    /// of `--seed`
    #[arg(long, hide = true)]
    work_in: Option<PathBuf>,
}

/// The result of one round.
enum RoundResult {
    Passed { summary: String },
    Failed { seed: u64 },
}

fn main() -> ExitCode {
    let soak = Soak::parse();
    match &soak.work_in {
        Some(scratch) => run_as_worker(scratch, soak.seed),
        None => soak.run(),
    }
}

impl Soak {
    fn run(&self) -> ExitCode {
        let scratch = tempfile::tempdir().expect("make a scratch folder");
        // This builds the programs before the clock starts.
        drop(worker::command());
        let cgroups_before = boundary_cgroups(Path::new(CGROUPS));
        let started = Instant::now();
        // A lane is a thread with one worker at a time. The number of lanes is a multiple of the
        // number of settings, so all the seeds of a lane have the same setting.
        let lanes = plan::settings().len() * usize::from(self.workers);
        let (sender, results) = mpsc::channel();
        let mut tally = BTreeMap::<String, u64>::new();
        let mut passed = 0;
        let mut failures = Vec::new();
        thread::scope(|scope| {
            for lane in 0..lanes as u64 {
                let seeds = (lane..self.rounds)
                    .step_by(lanes)
                    .map(|round| self.seed_of(round));
                let scratch = scratch.path();
                let sender = sender.clone();
                scope.spawn(move || run_lane(seeds, scratch, &sender));
            }
            // The loop below ends when the last sender is gone.
            drop(sender);
            for (played, result) in (1..).zip(results) {
                match result {
                    RoundResult::Passed { summary } => {
                        passed += 1;
                        for row in summary.split(ROW_SEPARATOR) {
                            *tally.entry(row.into()).or_default() += 1;
                        }
                    }
                    RoundResult::Failed { seed } => failures.push(seed),
                }
                if played % PROGRESS_EVERY == 0 {
                    eprintln!(
                        "{played} rounds, {} failed, {:.0?}",
                        failures.len(),
                        started.elapsed()
                    );
                }
                if failures.len() >= self.max_failures.get() {
                    break;
                }
            }
        });

        for (summary, rounds) in &tally {
            println!("{rounds:>8}  {summary}");
        }
        println!("{passed} rounds passed in {:.0?}", started.elapsed());
        for seed in &failures {
            println!("FAILED; to play it again: soak --replay --seed {seed}");
        }
        let leaked = &cgroups_after_next_run(scratch.path()) - &cgroups_before;
        for cgroup in &leaked {
            println!("FAILED; a cgroup is left: {}", cgroup.display());
        }
        if failures.is_empty() && leaked.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }

    fn seed_of(&self, round: u64) -> u64 {
        if self.replay {
            self.seed
        } else {
            self.seed.saturating_add(round)
        }
    }
}

/// Runs the seeds in order, and replaces the worker after each failure. It stops early once nobody
/// receives the results.
fn run_lane(seeds: impl Iterator<Item = u64>, scratch: &Path, results: &Sender<RoundResult>) {
    let mut current = None;
    for seed in seeds {
        let worker = current.get_or_insert_with(|| Worker::start(scratch, seed));
        let result = match worker.play(seed) {
            Some(summary) => RoundResult::Passed { summary },
            None => {
                current = None;
                RoundResult::Failed { seed }
            }
        };
        if results.send(result).is_err() {
            return;
        }
    }
}

/// A worker process, which reads seeds and answers each with a line. Dropping it waits for its
/// exit.
struct Worker {
    process: Child,
    summaries: Lines<BufReader<ChildStdout>>,
}

impl Worker {
    fn start(scratch: &Path, first_seed: u64) -> Self {
        let mut process = worker::command()
            .args(["--seed", &first_seed.to_string(), "--work-in"])
            .arg(scratch)
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("start a worker");
        let summaries = BufReader::new(process.stdout.take().expect("piped")).lines();
        Self { process, summaries }
    }

    /// Returns the round's summary, or `None` if the round failed and the worker exited.
    fn play(&mut self, seed: u64) -> Option<String> {
        let stdin = self.process.stdin.as_mut().expect("piped");
        writeln!(stdin, "{seed}").ok()?;
        self.summaries.next()?.ok()
    }
}

impl Drop for Worker {
    fn drop(&mut self) {
        // `wait` closes the worker's stdin first, which tells it to exit.
        self.process.wait().expect("wait for the worker");
    }
}

/// Plays each seed on stdin and prints its summary. A failed round exits the process.
fn run_as_worker(scratch: &Path, first_seed: u64) -> ExitCode {
    let ctx = worker::set_up_inside_namespace(scratch, Plan::new(first_seed).setting);
    let host = Host::set_up(ctx);
    for line in io::stdin().lines() {
        let plan = Plan::new(line.expect("read a seed").parse().expect("a seed"));
        let heading = format!("{plan:?}");
        let folder = host.ctx.folder();
        panic::set_hook(Box::new(move |failure| {
            // A single write keeps the messages of different workers apart.
            let message = format!(
                "\n==== {heading}\n{failure}\n{}\n",
                round::diagnostics(&folder)
            );
            let _ = io::stderr().write_all(message.as_bytes());
            process::exit(1);
        }));
        println!("{}", round::play(&host, &plan).join(ROW_SEPARATOR));
    }
    ExitCode::SUCCESS
}

/// Returns the cgroups that are left after one more run. Only a later run can remove the cgroup of
/// one that was killed as PID 1.
fn cgroups_after_next_run(folder: &Path) -> BTreeSet<PathBuf> {
    let status = Command::new(worker::boundary_program())
        .args(["run", "--memory", "4G", "--", "true"])
        .current_dir(folder)
        .status()
        .expect("start boundary");
    assert!(status.success(), "the last run failed: {status}");
    boundary_cgroups(Path::new(CGROUPS))
}

/// Returns the cgroups below the folder that `boundary` created. The workers share one hierarchy,
/// so leaks can be checked only for the whole run.
fn boundary_cgroups(folder: &Path) -> BTreeSet<PathBuf> {
    let mut found = BTreeSet::new();
    let Ok(entries) = fs::read_dir(folder) else {
        return found;
    };
    for entry in entries.flatten() {
        if !entry.file_type().is_ok_and(|kind| kind.is_dir()) {
            continue;
        }
        found.extend(boundary_cgroups(&entry.path()));
        if entry.file_name().to_string_lossy().starts_with("boundary") {
            found.insert(entry.path());
        }
    }
    found
}
