//! Measures what a workspace costs, and whether that grows with the tree or with its snapshots.

mod changes;
mod container;
pub mod project;
pub mod tree;

use self::changes::{Changes, IN_LIVE_BOUNDARY, IN_WORKSPACE};
use self::container::Container;
use self::tree::Tree;
use crate::stats::{Contender, Results, interleave};
use crate::subject::Bench;

/// `statfs` gives this type for a file system in memory.
const TMPFS: rustix::fs::FsWord = libc::TMPFS_MAGIC as _;
const SNAPSHOTS: usize = 100;
const QUICK_ROUNDS: usize = 21;
/// Each of these rounds has to change all the files again.
const EDIT_ROUNDS: usize = 5;
const BUILD_ROUNDS: usize = 3;
const SANDBOX: &str = "boundary run --quiet --sandbox /bin/true";

pub fn measure(bench: &Bench) {
    if rustix::fs::statfs(bench.folder.path()).unwrap().f_type == TMPFS {
        println!("WARNING: the files are in memory; set TMPDIR to a folder on a disk");
    }
    // One round of Docker's can take half a minute on the large tree.
    for (files, docker_rounds) in [(10_000, 3), (100_000, 1)] {
        println!("\n### {files} files");
        let tree = Tree::generate(bench, files);
        project::generate(&tree);
        let docker = docker_diff_and_commit(&tree, docker_rounds);
        let changes = Changes::new(&tree);
        measure_operations(&tree, &changes, docker.as_ref());

        println!("\n### {files} files, after {SNAPSHOTS} more snapshots");
        changes.add_history(SNAPSHOTS);
        // The first starts had fresh changes, so these need them too.
        changes.edit_all(IN_WORKSPACE);
        measure_operations(&tree, &changes, docker.as_ref());
        tree.run("boundary workspace remove changed");
    }
}

/// Times Docker once for each tree, and with no history. It is too slow to take turns with us, or
/// to make as many commits as we take snapshots.
fn docker_diff_and_commit(tree: &Tree<'_>, rounds: usize) -> Option<Results> {
    let Some(container) = Container::start(tree) else {
        println!("SKIPPED: Docker is missing or not running, so nothing is compared with it");
        return None;
    };
    let contenders: Vec<Contender<'_>> = vec![
        ("docker diff", Box::new(|| container.time_diff())),
        ("docker commit", Box::new(|| container.time_commit())),
    ];
    let results = interleave(rounds, contenders);
    container.remove();
    Some(results)
}

fn measure_operations(tree: &Tree<'_>, changes: &Changes<'_>, docker: Option<&Results>) {
    // Otherwise the first commands would share the disk with the writes of the set-up.
    tree.run("sync --file-system .");
    start(tree);
    let idle = diff_and_snapshot(changes);
    let live = live_snapshot(changes);
    if let Some(docker) = docker {
        print_docker_ratios(&idle, &live, docker);
    }
    fork(tree, changes);
    build(tree);
}

/// Compares the start and end of a command in a workspace with those in a plain sandbox.
fn start(tree: &Tree<'_>) {
    let in_workspace = |name: &str| {
        let words = format!("boundary run --quiet --workspace {name} /bin/true");
        let time = tree.run(&words).time;
        // This fails if the run left no workspace.
        tree.run(&format!("boundary workspace list {name}"));
        time
    };
    let in_new_workspace = || {
        let time = in_workspace("new");
        tree.run("boundary workspace remove new");
        time
    };
    in_workspace("empty");
    let contenders: Vec<Contender<'_>> = vec![
        ("--sandbox", Box::new(|| tree.run(SANDBOX).time)),
        ("--workspace, new", Box::new(in_new_workspace)),
        ("--workspace, empty", Box::new(|| in_workspace("empty"))),
        (
            "--workspace, 1,000 changes",
            Box::new(|| in_workspace("changed")),
        ),
    ];
    let results = interleave(QUICK_ROUNDS, contenders);
    for state in ["new", "empty", "1,000 changes"] {
        results.print_ratio(&format!("--workspace, {state}"), "--sandbox");
    }
    tree.run("boundary workspace remove empty");
}

/// Times the diff and the snapshot of a workspace that no boundary is using.
fn diff_and_snapshot(changes: &Changes<'_>) -> Results {
    let contenders: Vec<Contender<'_>> = vec![
        ("diff --stat", Box::new(|| changes.time_diff())),
        ("snapshot", Box::new(|| changes.time_snapshot(IN_WORKSPACE))),
    ];
    interleave(EDIT_ROUNDS, contenders)
}

/// Times the snapshot of a live boundary. It cannot take turns with the others, because only one
/// boundary may use a workspace at a time.
fn live_snapshot(changes: &Changes<'_>) -> Results {
    changes.hold();
    let snapshot = Box::new(|| changes.time_snapshot(IN_LIVE_BOUNDARY));
    let results = interleave(EDIT_ROUNDS, vec![("live snapshot", snapshot)]);
    changes.stop();
    results
}

fn print_docker_ratios(idle: &Results, live: &Results, docker: &Results) {
    for (results, ours, theirs) in [
        (idle, "diff --stat", "docker diff"),
        (idle, "snapshot", "docker commit"),
        (live, "live snapshot", "docker commit"),
    ] {
        let ratio = results.median(ours) / docker.median(theirs);
        println!("=> {ours} / {theirs}: {ratio:.3}x");
    }
}

/// Compares a fork with the start of a plain sandbox.
fn fork(tree: &Tree<'_>, changes: &Changes<'_>) {
    let contenders: Vec<Contender<'_>> = vec![
        ("fork", Box::new(|| changes.time_fork())),
        ("--sandbox", Box::new(|| tree.run(SANDBOX).time)),
    ];
    interleave(QUICK_ROUNDS, contenders).print_ratio("fork", "--sandbox");
}

/// Compares a build and its tests in the workspace with the same outside any sandbox.
fn build(tree: &Tree<'_>) {
    let building = |wrapper| Box::new(move || project::time_build(tree, wrapper));
    let contenders: Vec<Contender<'_>> = vec![
        ("build in a workspace", building(IN_WORKSPACE)),
        // `env` is the wrapper that changes nothing.
        ("build outside", building("env")),
    ];
    interleave(BUILD_ROUNDS, contenders).print_ratio("build in a workspace", "build outside");
}
