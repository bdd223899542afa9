//! What a wrapper costs while it waits.

use std::time::Duration;

use boundary_tests::processes;

use crate::subject::{Bench, Running, SLEEPER, STACK};

const INSTANCES: usize = 50;
const IDLE: Duration = Duration::from_secs(3);

pub fn measure(bench: &Bench) {
    let [ours, theirs] =
        [("run", "boundary run --timeout 60s"), ("stack", STACK)].map(|(name, wrapper)| {
            let instances: Vec<_> = (0..INSTANCES)
                .map(|_| bench.start(wrapper, SLEEPER))
                .collect();
            std::thread::sleep(Duration::from_millis(200));
            let (memory, before) = (wrappers_memory_kib(), switches());
            std::thread::sleep(IDLE);
            println!(
                "{name:<6} {:>5} KiB each, {} wake-ups in {IDLE:?}, with {INSTANCES} alive",
                memory / INSTANCES as u64,
                switches() - before
            );
            instances.iter().for_each(Running::terminate);
            instances.into_iter().for_each(Running::await_gone);
            memory as f64
        });
    println!("=> proportional memory, run / stack: {:.3}x", ours / theirs);
    println!(
        "=> the program: {:.2} MB",
        bench.program.metadata().unwrap().len() as f64 / 1e6
    );
}

pub fn wrappers_memory_kib() -> u64 {
    sum_over_wrappers("smaps_rollup", "Pss:")
}

fn switches() -> u64 {
    sum_over_wrappers("status", "voluntary_ctxt_switches:")
}

fn sum_over_wrappers(file: &str, key: &str) -> u64 {
    let figure = |pid| {
        let text = std::fs::read_to_string(format!("/proc/{pid}/{file}")).ok()?;
        text.lines().find_map(|line| {
            line.strip_prefix(key)?
                .split_whitespace()
                .next()?
                .parse::<u64>()
                .ok()
        })
    };
    processes::all()
        .iter()
        .filter(|process| process.name != "sleep")
        .filter_map(|process| figure(process.pid))
        .sum()
}
