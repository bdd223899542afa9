//! How long one command takes to start, to stop and to be heard.

use std::io::Read;
use std::process::Stdio;
use std::time::{Duration, Instant};

use crate::stats::{Contender, interleave};
use crate::subject::{Bench, Running, SLEEPER, STACK};

const ROUNDS: usize = 1000;
const RUN: &str = "boundary run --timeout 60s";

fn running_true<'a>(bench: &Bench, wrappers: &[(&'a str, &str)]) -> Vec<Contender<'a>> {
    wrappers
        .iter()
        .map(|(name, wrapper)| (*name, bench.timed(&format!("{wrapper} /bin/true"))))
        .collect()
}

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
    ["unshare", "bubblewrap", "stack"]
        .into_iter()
        .for_each(|peer| results.ratio("run", peer));
    ["run --stop-file --report", "the same on tmpfs"]
        .into_iter()
        .for_each(|ours| results.ratio(ours, "run"));
}

/// Bubblewrap gets read-only binds, which are cheaper than overlays and in every version. It has no filter or Landlock.
pub fn sandbox(bench: &Bench) {
    let alike = "bwrap --ro-bind / / --dev /dev --proc /proc --tmpfs /dev/shm --tmpfs /tmp --tmpfs /var/tmp --tmpfs /run \
        --tmpfs @/home --ro-bind @/home/.cargo @/home/.cargo --ro-bind @/home/.rustup @/home/.rustup --bind @/work @/work \
        --unshare-pid --unshare-net --unshare-ipc --unshare-uts --cap-drop ALL --clearenv --die-with-parent";
    let wrappers = [
        ("run --sandbox", "boundary run --quiet --sandbox"),
        ("bubblewrap", alike),
    ];
    interleave(ROUNDS / 2, running_true(bench, &wrappers)).ratio("run --sandbox", "bubblewrap");
}

pub fn exec(bench: &Bench) {
    let name = format!(
        "boundary-bench{}",
        bench.folder.path().file_name().unwrap().display()
    )
    .to_lowercase();
    let must = |words: &str| bench.timed(words)();
    std::fs::create_dir_all(bench.folder.path().join("image")).unwrap();
    must("cp /bin/busybox @/image/true");
    must("cp @/boundary @/image/hold");
    must("tar -cf @/image.tar -C @/image .");
    must(&format!("docker import @/image.tar {name}"));
    // It ends by itself, should the benchmark be interrupted.
    must(&format!(
        "docker run --detach --rm --network none --name {name} {name} /hold hold --timeout 5m"
    ));
    must("boundary hold --quiet --sandbox --detach --state @/state");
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
    interleave(ROUNDS / 10, contenders).ratio("exec", "docker exec");
    must("boundary stop --state @/state");
    must(&format!("docker stop {name}"));
    must(&format!("docker rmi --force {name}"));
}

pub fn stop(bench: &Bench) {
    const REST: Duration = Duration::from_millis(5);
    let by_term = |wrapper| {
        Box::new(move || {
            bench
                .start(wrapper, SLEEPER)
                .time_stop(REST, Running::terminate)
        })
    };
    let by_file = || {
        let file = bench.folder.path().join("work/stop");
        let running = bench.start("boundary run --timeout 60s --stop-file stop", SLEEPER);
        let time = running.time_stop(REST, |_| std::fs::write(&file, "").unwrap());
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
    results.ratio("TERM", "TERM to stack");
    println!(
        "=> stop file - TERM: {:+.3} ms",
        results.median("stop file") - results.median("TERM")
    );
}

pub fn relay(bench: &Bench) {
    const SOURCE: &str = "dd if=/dev/zero bs=64K count=8192 status=none";
    let reading = |wrapper: &str, script: String| -> Box<dyn FnMut() -> Duration> {
        let mut command = bench.command(&format!("{wrapper} sh -c"));
        command.arg(script).stdout(Stdio::piped());
        Box::new(move || {
            let (began, mut child, mut buffer) =
                (Instant::now(), command.spawn().unwrap(), vec![0; 64 * 1024]);
            let mut stdout = child.stdout.take().unwrap();
            let bytes: usize = std::iter::from_fn(|| {
                Some(stdout.read(&mut buffer).unwrap()).filter(|&read| read > 0)
            })
            .sum();
            assert!(child.wait().unwrap().success() && bytes >= 1 << 20);
            began.elapsed()
        })
    };
    let contenders = vec![
        (
            "512 MiB, --idle-timeout",
            reading("boundary run --idle-timeout 60s", SOURCE.into()),
        ),
        (
            "512 MiB, --max-output 1G",
            reading("boundary run --max-output 1G", SOURCE.into()),
        ),
        (
            "512 MiB, --max-output 1M",
            reading("boundary run --max-output 1M", SOURCE.into()),
        ),
        ("512 MiB, cat", reading("", format!("{SOURCE} | cat"))),
    ];
    let results = interleave(21, contenders);
    for option in ["--idle-timeout", "--max-output 1G", "--max-output 1M"] {
        let ratio = results.median("512 MiB, cat") / results.median(&format!("512 MiB, {option}"));
        println!("=> throughput with {option} / cat: {ratio:.2}x");
    }
}
