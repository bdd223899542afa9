//! Measures how long one command takes to start, to stop and to relay its output.

use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::stats::{Contender, interleave};
use crate::subject::{Bench, Running, SLEEPER, STACK};

const ROUNDS: usize = 1000;
const RUN: &str = "boundary run --timeout 60s";

/// Returns a contender for each named wrapper, which times it around `/bin/true`.
fn running_true<'a>(bench: &Bench, wrappers: &[(&'a str, &str)]) -> Vec<Contender<'a>> {
    wrappers
        .iter()
        .map(|(name, wrapper)| (*name, bench.timed(&format!("{wrapper} /bin/true"))))
        .collect()
}

/// Measures the time to run a command that does nothing.
pub fn start(bench: &Bench) {
    let wrappers = [
        ("unwrapped", ""),
        ("run", RUN),
        (
            "run --stop-file --report",
            &format!("{RUN} --stop-file stop --report report.json"),
        ),
        (
            "the same on tmpfs",
            &format!("{RUN} --stop-file @/memory/stop --report @/memory/report.json"),
        ),
        (
            "run --containment subreaper",
            &format!("{RUN} --containment subreaper"),
        ),
        ("unshare", "unshare -pf --mount-proc --kill-child"),
        (
            "bubblewrap",
            "bwrap --dev-bind / / --unshare-pid --proc /proc --die-with-parent",
        ),
        ("stack", STACK),
        ("timeout", "timeout 60"),
        ("tini", "tini-static -s --"),
        ("dumb-init", "dumb-init"),
    ];
    let results = interleave(ROUNDS, running_true(bench, &wrappers));
    for peer in ["unshare", "bubblewrap", "stack"] {
        results.print_ratio("run", peer);
    }
    for variant in ["run --stop-file --report", "the same on tmpfs"] {
        results.print_ratio(variant, "run");
    }
}

/// Compares the start of a sandbox with bubblewrap's. Bubblewrap gets read-only binds, which are
/// cheaper than overlays and exist in every version. It sets up no seccomp filter or Landlock.
pub fn sandbox(bench: &Bench) {
    let bubblewrap = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /dev/shm --tmpfs /tmp \
        --tmpfs /var/tmp --tmpfs /run --tmpfs @/home --ro-bind @/home/.cargo @/home/.cargo \
        --ro-bind @/home/.rustup @/home/.rustup --bind @/work @/work --unshare-pid --unshare-net \
        --unshare-ipc --unshare-uts --cap-drop ALL --clearenv --die-with-parent";
    let wrappers = [
        ("run --sandbox", "boundary run --quiet --sandbox"),
        ("bubblewrap", bubblewrap),
    ];
    interleave(ROUNDS / 2, running_true(bench, &wrappers))
        .print_ratio("run --sandbox", "bubblewrap");
}

/// Compares `boundary exec` with `docker exec`.
pub fn exec(bench: &Bench) {
    let name = format!(
        "boundary-bench{}",
        bench.folder.path().file_name().unwrap().display()
    )
    .to_lowercase();
    let run = |words: &str| bench.timed(words)();
    std::fs::create_dir_all(bench.folder.path().join("image")).unwrap();
    run("cp /bin/busybox @/image/true");
    run("cp @/boundary @/image/hold");
    run("tar -cf @/image.tar -C @/image .");
    run(&format!("docker import @/image.tar {name}"));
    // The container ends by itself if the benchmark is interrupted.
    run(&format!(
        "docker run --detach --rm --network none --name {name} {name} /hold hold --timeout 5m"
    ));
    run("boundary hold --quiet --sandbox --detach --state @/state");
    let contenders = vec![
        (
            "exec",
            bench.timed("boundary exec --state @/state /bin/true"),
        ),
        (
            "docker exec",
            bench.timed(&format!("docker exec {name} /true")),
        ),
    ];
    interleave(ROUNDS / 10, contenders).print_ratio("exec", "docker exec");
    run("boundary stop --state @/state");
    run(&format!("docker stop {name}"));
    run(&format!("docker rmi --force {name}"));
}

/// Measures the time from a stop request until everything is gone.
pub fn stop(bench: &Bench) {
    const SETTLE_TIME: Duration = Duration::from_millis(5);
    let by_term = |wrapper| {
        Box::new(move || {
            bench
                .start(wrapper, SLEEPER)
                .time_stop(SETTLE_TIME, Running::terminate)
        })
    };
    let by_file = || {
        let file = bench.folder.path().join("work/stop");
        let running = bench.start("boundary run --timeout 60s --stop-file stop", SLEEPER);
        let time = running.time_stop(SETTLE_TIME, |_| std::fs::write(&file, "").unwrap());
        std::fs::remove_file(file).unwrap();
        time
    };
    let results = interleave(
        ROUNDS / 3,
        vec![
            ("TERM", by_term(RUN)),
            ("stop file", Box::new(by_file)),
            ("TERM to stack", by_term(STACK)),
        ],
    );
    results.print_ratio("TERM", "TERM to stack");
    println!(
        "=> stop file - TERM: {:+.3} ms",
        results.median("stop file") - results.median("TERM")
    );
}

/// Compares the throughput of the output relay with that of `cat`.
pub fn relay(bench: &Bench) {
    const SOURCE: &str = "dd if=/dev/zero bs=64K count=8192 status=none";
    const MIB: usize = 1 << 20;
    // A relay that lost output would look fast, so each run must deliver `min_bytes`.
    let reading = |wrapper: &str, script: &str, min_bytes: usize| -> Box<dyn FnMut() -> Duration> {
        let mut command = bench.command(&format!("{wrapper} sh -c"));
        command.arg(script).stdout(Stdio::piped());
        Box::new(move || {
            let began = Instant::now();
            let mut child = command.spawn().unwrap();
            let bytes = count_bytes(child.stdout.take().unwrap());
            assert!(child.wait().unwrap().success(), "{command:?} failed");
            assert!(bytes >= min_bytes, "{command:?} gave only {bytes} bytes");
            began.elapsed()
        })
    };
    let contenders = vec![
        (
            "512 MiB, --idle-timeout",
            reading("boundary run --idle-timeout 60s", SOURCE, 512 * MIB),
        ),
        (
            "512 MiB, --max-output 1G",
            reading("boundary run --max-output 1G", SOURCE, 512 * MIB),
        ),
        (
            "512 MiB, --max-output 1M",
            reading("boundary run --max-output 1M", SOURCE, MIB),
        ),
        (
            "512 MiB, cat",
            reading("", &format!("{SOURCE} | cat"), 512 * MIB),
        ),
    ];
    let results = interleave(21, contenders);
    for option in ["--idle-timeout", "--max-output 1G", "--max-output 1M"] {
        let ratio = results.median("512 MiB, cat") / results.median(&format!("512 MiB, {option}"));
        println!("=> throughput with {option} / cat: {ratio:.2}x");
    }
}

/// Reads the stream to its end in blocks of a pipe's capacity, and returns its length.
fn count_bytes(mut stream: impl Read) -> usize {
    let mut buffer = vec![0; 64 * 1024];
    let mut total = 0;
    loop {
        match stream.read(&mut buffer).unwrap() {
            0 => return total,
            read => total += read,
        }
    }
}
