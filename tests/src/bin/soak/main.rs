//! The soak: random trees, random stop requests, and KILL or STOP of a random layer at a random instant.
//!
//! A round is described by its seed alone, and played by a worker that is PID 1 of its own namespace. A worker exits
//! at the first broken promise, which takes whatever leaked with it, and a new one plays on.

mod judge;
mod plan;
mod round;

use std::collections::{BTreeMap, BTreeSet};
use std::io::{BufRead, BufReader, Write};
use std::path::{Path, PathBuf};
use std::process::{self, ExitCode, Stdio};
use std::sync::mpsc::{self, Sender};
use std::time::Instant;
use std::{fs, io, panic, thread};

use boundary_tests::worker;
use clap::Parser;

use crate::plan::Plan;

const PROGRESS_EVERY: u64 = 5000;

/// Stress `boundary`, and check every round for leaks, hangs and false reports.
#[derive(Parser)]
struct Soak {
    #[arg(long, default_value_t = 1000)]
    rounds: u64,
    /// The seed of the first round; each later round has the next
    #[arg(long, default_value_t = 0)]
    seed: u64,
    /// Give every round the first seed, to bring a race back
    #[arg(long)]
    replay: bool,
    /// Workers for each containment and user
    #[arg(long, default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..=64))]
    workers: u16,
    /// Give up after this many failed rounds
    #[arg(long, default_value_t = 10)]
    max_failures: usize,
    /// Be a worker, with this scratch folder: play the seeds on stdin, which all have the setting of `--seed`
    #[arg(long, hide = true)]
    work_in: Option<PathBuf>,
}

/// A round's seed, and how it ended if it passed.
type Played = (u64, Option<String>);

fn main() -> ExitCode {
    let soak = Soak::parse();
    match &soak.work_in {
        Some(scratch) => work(scratch, soak.seed),
        None => soak.run(),
    }
}

impl Soak {
    fn run(&self) -> ExitCode {
        let scratch = tempfile::tempdir().expect("make a scratch folder");
        // This builds the programs, which is no part of the time.
        drop(worker::command());
        let (cgroups_before, started) = (cgroups(Path::new("/sys/fs/cgroup")), Instant::now());
        // A whole number of lanes for each setting, so that the seeds of a lane share theirs.
        let lanes = plan::settings().len() * usize::from(self.workers);
        let (sender, results) = mpsc::channel();
        let (mut tally, mut failures) = (BTreeMap::<String, u64>::new(), Vec::new());
        thread::scope(|scope| {
            for (lane, sender) in (0..).zip(vec![sender; lanes]) {
                let rounds = (lane..self.rounds).step_by(lanes);
                let seeds = rounds.map(|round| {
                    self.seed
                        .saturating_add(if self.replay { 0 } else { round })
                });
                let scratch = scratch.path();
                scope.spawn(move || employ_workers(seeds, scratch, &sender));
            }
            for (played, (seed, ending)) in (1..).zip(results) {
                match ending {
                    Some(ending) => *tally.entry(ending).or_default() += 1,
                    None => failures.push(seed),
                }
                if played % PROGRESS_EVERY == 0 {
                    eprintln!(
                        "{played} rounds, {} failed, {:.0?}",
                        failures.len(),
                        started.elapsed()
                    );
                }
                if failures.len() >= self.max_failures {
                    break;
                }
            }
        });

        tally
            .iter()
            .for_each(|(ending, rounds)| println!("{rounds:>8}  {ending}"));
        println!(
            "{} rounds passed in {:.0?}",
            tally.values().sum::<u64>(),
            started.elapsed()
        );
        failures
            .iter()
            .for_each(|seed| println!("FAILED; to play it again: soak --replay --seed {seed}"));
        let leaked = &cgroups(Path::new("/sys/fs/cgroup")) - &cgroups_before;
        leaked
            .iter()
            .for_each(|cgroup| println!("FAILED; a cgroup is left: {}", cgroup.display()));
        if failures.is_empty() && leaked.is_empty() {
            ExitCode::SUCCESS
        } else {
            ExitCode::FAILURE
        }
    }
}

/// Has the seeds played one after another, until nobody listens for the results.
fn employ_workers(seeds: impl Iterator<Item = u64>, scratch: &Path, results: &Sender<Played>) {
    let mut seeds = seeds.peekable();
    while let Some(first) = seeds.peek() {
        let mut command = worker::command();
        command
            .args(["--seed", &first.to_string(), "--work-in"])
            .arg(scratch);
        let mut worker = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .expect("start a worker");
        let mut orders = worker.stdin.take().expect("piped");
        let mut endings = BufReader::new(worker.stdout.take().expect("piped")).lines();
        let mut is_heard = true;
        for seed in seeds.by_ref() {
            let ending = writeln!(orders, "{seed}")
                .ok()
                .and_then(|()| endings.next()?.ok());
            let has_failed = ending.is_none();
            is_heard = results.send((seed, ending)).is_ok();
            if has_failed || !is_heard {
                break;
            }
        }
        drop(orders);
        worker.wait().expect("wait for the worker");
        if !is_heard {
            return;
        }
    }
}

fn work(scratch: &Path, first_seed: u64) -> ExitCode {
    let ctx = worker::enter_scratch_folder(scratch, Plan::new(first_seed).setting);
    round::share_mounts();
    for line in io::stdin().lines() {
        let plan = Plan::new(line.expect("read a seed").parse().expect("a seed"));
        let (heading, folder) = (format!("{plan:?}"), ctx.folder());
        panic::set_hook(Box::new(move |failure| {
            let account = format!("\n==== {heading}\n{failure}\n{}\n", round::remains(&folder));
            let _ = io::stderr().write_all(account.as_bytes());
            process::exit(1);
        }));
        println!("{}", round::play(&ctx, &plan));
    }
    ExitCode::SUCCESS
}

/// The groups of `boundary`'s making. The workers share one hierarchy, so only the whole run can be checked.
fn cgroups(folder: &Path) -> BTreeSet<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut found = BTreeSet::new();
    for group in entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir())) {
        found.extend(cgroups(&group.path()));
        found.extend(
            group
                .file_name()
                .to_string_lossy()
                .starts_with("boundary")
                .then(|| group.path()),
        );
    }
    found
}
