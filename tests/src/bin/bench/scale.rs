//! Measures whether the cost grows faster than the size of the job.

use std::time::{Duration, Instant};

use boundary_tests::processes;
use rustix::process::{Resource, getrlimit, setrlimit};

use crate::footprint::wrappers_memory_kib;
use crate::stats::{Contender, interleave};
use crate::subject::{Bench, Running, SLEEPER, STACK, stop_all};

const SETTLE_TIME: Duration = Duration::from_millis(100);
const SUBREAPER: &str = "boundary run --containment subreaper";

/// Returns a script whose subshells wait for a line that never comes. Subshells are cheap, so even
/// a large tree starts quickly.
fn tree_of(processes: usize) -> String {
    format!(
        "[ -p never ] || mkfifo never; exec 3<>never; \
         for i in $(seq 2 {processes}); do read line <&3 & done; echo; wait"
    )
}

/// Measures the time to stop trees of growing size in each containment.
pub fn trees(bench: &Bench) {
    for size in [100, 1000, 5000] {
        let script = &tree_of(size);
        let stopping = |wrapper| {
            Box::new(move || {
                bench
                    .start(wrapper, script)
                    .time_stop(SETTLE_TIME, Running::terminate)
            })
        };
        let contenders: Vec<Contender<'_>> = vec![
            (
                "namespace",
                stopping("boundary run --containment namespace"),
            ),
            ("subreaper", stopping(SUBREAPER)),
            // `timeout` sends TERM to the whole group, which reaches PID 1. `unshare` ignores its
            // copy.
            (
                "init",
                stopping("timeout 600 unshare -pf --mount-proc boundary run"),
            ),
            ("stack", stopping(STACK)),
        ];
        println!("TERM to all gone, {size} processes:");
        let results = interleave(5, contenders);
        let each = ["namespace", "subreaper", "init"]
            .map(|name| format!("{name} {:.0}", results.median(name) * 1e3 / size as f64));
        println!("=> microseconds a process: {}", each.join(", "));
    }
}

/// Measures whether unrelated processes slow down the stop of a small tree.
pub fn crowd(bench: &Bench) {
    let script = tree_of(10);
    let stopping = || -> Box<dyn FnMut() -> Duration> {
        Box::new(|| {
            bench
                .start(SUBREAPER, &script)
                .time_stop(Duration::from_millis(5), Running::terminate)
        })
    };
    let alone = interleave(100, vec![("subreaper, 10 processes", stopping())])
        .median("subreaper, 10 processes");
    let crowd = bench.start("boundary run", &tree_of(5000));
    let crowded =
        interleave(100, vec![("beside 5,000 others", stopping())]).median("beside 5,000 others");
    crowd.time_stop(Duration::ZERO, Running::terminate);
    println!("=> crowded / alone: {:.2}x", crowded / alone);
}

/// Measures the cost of each boundary when many run at once.
pub fn many(bench: &Bench) {
    // Each boundary costs us a pipe, so the soft limit on descriptors may be too low.
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    setrlimit(Resource::Nofile, limit).unwrap();
    for count in [100, 1000] {
        let began = Instant::now();
        let mut instances = Vec::new();
        for _ in 0..count {
            instances.push(bench.start("boundary run --timeout 600s", SLEEPER));
        }
        let started = began.elapsed() / count;
        let memory = wrappers_memory_kib() / u64::from(count);
        let began = Instant::now();
        stop_all(instances);
        let stopped = began.elapsed() / count;
        let left = processes::all().len();
        println!(
            "=> {count} boundaries at once: each starts in {started:.2?}, holds {memory} KiB \
             and stops in {stopped:.2?}; {left} processes left"
        );
    }
}
