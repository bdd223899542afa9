//! Measures the memory, the wake-ups and the CPU time that a wrapper costs while it waits.

use std::thread::sleep;
use std::time::{Duration, Instant};

use boundary_tests::processes;
use procfs::process::Process;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

use crate::subject::{Bench, SLEEPER, STACK, stop_all};

const CGROUPS: &str = "/sys/fs/cgroup";
const INSTANCES: usize = 50;
const WATCHED_INSTANCES: usize = 30;
const IDLE: Duration = Duration::from_secs(3);

/// Compares `boundary run` with the stacked peers, and prints the size of the program.
pub fn measure(bench: &Bench) {
    let ours = measure_idle(bench, "run", "boundary run --timeout 60s");
    let theirs = measure_idle(bench, "stack", STACK);
    println!(
        "=> proportional memory, run / stack: {:.3}x",
        ours as f64 / theirs as f64
    );
    let size = bench.program.metadata().unwrap().len();
    println!("=> the program: {:.2} MB", size as f64 / 1e6);
}

/// Prints the cost of many idle instances of the wrapper, and returns the memory of each in KiB.
pub fn measure_idle(bench: &Bench, name: &str, wrapper: &str) -> u64 {
    let mut instances = Vec::new();
    for _ in 0..INSTANCES {
        instances.push(bench.start(wrapper, SLEEPER));
    }
    sleep(Duration::from_millis(200));
    let memory = wrappers_memory_kib() / INSTANCES as u64;
    let wake_ups_before = wrappers_wake_ups();
    sleep(IDLE);
    println!(
        "{name:<8} {memory:>5} KiB each, {} wake-ups in {IDLE:?}, with {INSTANCES} alive",
        wrappers_wake_ups() - wake_ups_before
    );
    stop_all(instances);
    memory
}

/// Measures the CPU time that idle sandboxes spend on watching `--memory` without a cgroup.
pub fn watchdog(bench: &Bench) {
    // The mount stays in the benchmark's namespace.
    mount("none", CGROUPS, "tmpfs", MountFlags::RDONLY, None).expect("hide the cgroups");
    let mut instances = Vec::new();
    for _ in 0..WATCHED_INSTANCES {
        instances.push(bench.start("boundary run --sandbox --memory 300M", SLEEPER));
    }
    sleep(Duration::from_millis(500));
    let before = wrappers_cpu_time();
    let began = Instant::now();
    sleep(IDLE);
    let share = (wrappers_cpu_time() - before).div_duration_f64(began.elapsed());
    println!(
        "=> {WATCHED_INSTANCES} idle sandboxes with --memory: {:.2}% of a core",
        share * 100.0
    );
    stop_all(instances);
    unmount(CGROUPS, UnmountFlags::DETACH).expect("show the cgroups again");
}

/// Reads the scheduler's figures, because those in `stat` are rounded to whole ticks.
fn wrappers_cpu_time() -> Duration {
    let mut nanoseconds = 0;
    for process in wrappers() {
        let times = process.schedstat().expect("read a wrapper's CPU time");
        nanoseconds += times.sum_exec_runtime;
    }
    Duration::from_nanos(nanoseconds)
}

/// Returns the total proportional set size of the wrappers.
pub fn wrappers_memory_kib() -> u64 {
    let mut bytes = 0;
    for process in wrappers() {
        let rollup = process.smaps_rollup().expect("read a wrapper's memory");
        for map in rollup.memory_map_rollup {
            bytes += map.extension.map["Pss"];
        }
    }
    bytes / 1024
}

fn wrappers_wake_ups() -> u64 {
    let mut switches = 0;
    for process in wrappers() {
        for thread in process.tasks().expect("list a wrapper's threads") {
            let status = thread.and_then(|thread| thread.status());
            let status = status.expect("read a thread's status");
            switches += status.voluntary_ctxt_switches.expect("a count of switches");
        }
    }
    switches
}

/// Returns every living process except the workloads. The callers fail on a wrapper that they
/// cannot read, because leaving it out would flatter the result.
fn wrappers() -> impl Iterator<Item = Process> {
    processes::all()
        .into_iter()
        .filter(|process| process.name != "sleep" && process.state != 'Z')
        .map(|process| Process::new(process.pid).expect("the wrapper is still running"))
}
