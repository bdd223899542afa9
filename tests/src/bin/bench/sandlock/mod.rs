//! Compares the sandbox with sandlock's: its start, a build, copy-on-write and the network.

mod runner;

use std::thread;
use std::time::Duration;

use boundary_tests::network::{SITE, enter_new_host};
use serde_json::{Value, json};

use self::runner::Runner;
use crate::network::{self, DOWNLOAD_PORT, HTTP_PORT, UPLOAD_PORT};
use crate::stats::{Contender, interleave};
use crate::subject::Bench;
use crate::workspace::project;
use crate::workspace::tree::{self, CHANGED_FILES, CHANGED_PATTERN, Tree, edit_script};

const SANDBOX: &str = "boundary run --quiet --sandbox";
const WORKSPACE: &str = "boundary run --quiet --workspace beside-sandlock";
const REMOVE_WORKSPACE: &str = "boundary workspace remove beside-sandlock";
const EXCHANGES: usize = 1000;

pub fn measure(bench: &Bench) {
    if !Runner::is_installed() {
        println!("SKIPPED: python3 cannot import sandlock; run `pip install sandlock`");
        return;
    }
    let tree = Tree::generate(bench, 10_000);
    project::generate(&tree);
    // Only this thread, and what it starts, moves to the test host.
    thread::scope(|scope| {
        scope.spawn(|| {
            let world = enter_new_host();
            world.within(network::start_servers);
            let runner = Runner::start();
            start(&tree, &runner);
            build(&tree, &runner);
            copy_on_write(&tree, &runner);
            traffic(&tree, &runner);
        });
    });
    std::fs::remove_dir_all(&tree.path).unwrap();
}

/// Returns the options that come closest to `--sandbox`.
fn plain_options(tree: &Tree<'_>) -> Value {
    let temporary = tree.bench.folder.path().join("memory");
    json!({
        "fs_readable": ["/"],
        "fs_writable": [tree.path, temporary, "/dev/null"],
        "cwd": tree.path,
        "clean_env": true,
        "env": {"PATH": "/usr/bin:/bin", "TMPDIR": temporary},
    })
}

/// Returns the options that come closest to `--workspace`.
fn copy_on_write_options(tree: &Tree<'_>) -> Value {
    let mut options = plain_options(tree);
    options["workdir"] = json!(tree.path);
    options["fs_storage"] = json!(tree.bench.folder.path().join("sandlock"));
    options
}

fn compare(
    title: &str,
    rounds: usize,
    ours: impl FnMut() -> Duration,
    theirs: impl FnMut() -> Duration,
) {
    println!("{title}");
    let contenders: Vec<Contender<'_>> =
        vec![("boundary", Box::new(ours)), ("sandlock", Box::new(theirs))];
    interleave(rounds, contenders).print_ratio("boundary", "sandlock");
}

fn start(tree: &Tree<'_>, runner: &Runner) {
    let options = plain_options(tree);
    compare(
        "the start and end of /bin/true",
        300,
        || tree.run(&format!("{SANDBOX} /bin/true")).time,
        || runner.run(&options, &["/bin/true"]).time,
    );
}

fn build(tree: &Tree<'_>, runner: &Runner) {
    let theirs = |options: &Value| {
        let answer = runner.run(options, &["sh", "-ec", project::BUILD_SCRIPT]);
        project::assert_passed(&answer.output);
        tree.run("rm -rf project/out");
        answer.time
    };
    compare(
        "a build and its tests",
        5,
        || project::time_build(tree, SANDBOX),
        || theirs(&plain_options(tree)),
    );
    compare(
        "the same with copy-on-write",
        5,
        || project::time_build(tree, WORKSPACE),
        || theirs(&copy_on_write_options(tree)),
    );
    tree.run(REMOVE_WORKSPACE);
}

/// sandlock does the three steps in one call, so ours are added up.
fn copy_on_write(tree: &Tree<'_>, runner: &Runner) {
    let script = edit_script(CHANGED_PATTERN);
    let ours = || {
        let edit = tree.run_script(WORKSPACE, &script);
        let diff = tree.run("boundary workspace diff --stat beside-sandlock");
        assert!(
            diff.output
                .contains(&format!(" {CHANGED_FILES} files changed"))
        );
        edit.time + diff.time + tree.run(REMOVE_WORKSPACE).time
    };
    let theirs = || {
        let answer = runner.run(&copy_on_write_options(tree), &["sh", "-ec", &script]);
        assert_eq!(answer.changed_paths, CHANGED_FILES);
        answer.time
    };
    compare(
        "changing 1,000 files, listing and discarding",
        7,
        ours,
        theirs,
    );
}

/// The client must run inside, so each time includes the start of a sandbox and of bash.
fn traffic(tree: &Tree<'_>, runner: &Runner) {
    let mut options = plain_options(tree);
    options["net_allow"] =
        json!([HTTP_PORT, UPLOAD_PORT, DOWNLOAD_PORT].map(|port| format!("{SITE}:{port}")));
    let copy = "dd bs=128K count=2048 iflag=fullblock status=none";
    let upload = format!("exec 3<>/dev/tcp/{SITE}/{UPLOAD_PORT}; {copy} </dev/zero >&3; cat <&3");
    let download = format!("{copy} </dev/tcp/{SITE}/{DOWNLOAD_PORT} status=noxfer 2>&1 >/dev/null");
    let exchanges = format!(
        r#"for _ in {{1..{EXCHANGES}}}; do
            exec 3<>/dev/tcp/{SITE}/{HTTP_PORT}
            echo -n $'GET / HTTP/1.1\r\nHost: {SITE}\r\n\r\n' >&3
            read -r -N 27 response <&3
        done
        echo -n "${{response:9:3}}""#
    );
    for (title, script, expected) in [
        ("256 MiB up", upload, "."),
        (
            "256 MiB down",
            download,
            "2048+0 records in\n2048+0 records out\n",
        ),
        (
            "1,000 connections with one short exchange each",
            exchanges,
            "204",
        ),
    ] {
        let command = ["bash", "-ec", &script];
        let ours = || {
            let finished = tree::run(tree.command(network::FILTERED).args(command));
            assert_eq!(finished.output, expected);
            finished.time
        };
        let theirs = || {
            let answer = runner.run(&options, &command);
            assert_eq!(answer.output, expected);
            answer.time
        };
        compare(title, 11, ours, theirs);
    }
}
