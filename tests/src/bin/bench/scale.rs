//! Whether the cost grows faster than the job.

use std::time::{Duration, Instant};

use boundary_tests::processes;

use crate::footprint::wrappers_memory_kib;
use crate::stats::{Contender, interleave};
use crate::subject::{Bench, Running, SLEEPER, STACK};

const REST: Duration = Duration::from_millis(100);
const SUBREAPER: &str = "boundary run --containment subreaper";

/// Subshells that wait for a line that never comes. They are cheap to start, so that large trees are.
fn tree_of(processes: usize) -> String {
    format!(
        "[ -p never ] || mkfifo never; exec 3<>never; for i in $(seq 2 {processes}); do read line <&3 & done; echo; wait"
    )
}

pub fn trees(bench: &Bench) {
    for size in [100, 1000, 5000] {
        let script = &tree_of(size);
        let stopping = |wrapper| {
            Box::new(move || {
                bench
                    .start(wrapper, script)
                    .time_stop(REST, Running::terminate)
            })
        };
        let contenders: Vec<Contender<'_>> = vec![
            (
                "namespace",
                stopping("boundary run --containment namespace"),
            ),
            ("subreaper", stopping(SUBREAPER)),
            // The group's TERM reaches PID 1, and `unshare` ignores its own.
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

pub fn many(bench: &Bench) {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile);
    rustix::process::setrlimit(
        rustix::process::Resource::Nofile,
        rustix::process::Rlimit {
            current: limit.maximum,
            ..limit
        },
    )
    .unwrap();
    for count in [100, 1000] {
        let began = Instant::now();
        let all: Vec<_> = (0..count)
            .map(|_| bench.start("boundary run --timeout 600s", SLEEPER))
            .collect();
        let (started, memory) = (
            began.elapsed() / count,
            wrappers_memory_kib() / u64::from(count),
        );
        let began = Instant::now();
        all.iter().for_each(Running::terminate);
        all.into_iter().for_each(Running::await_gone);
        let (stopped, left) = (began.elapsed() / count, processes::all().len());
        println!(
            "=> {count} boundaries at once: each starts in {started:.2?}, holds {memory} KiB and stops in {stopped:.2?}; {left} processes left"
        );
    }
}
