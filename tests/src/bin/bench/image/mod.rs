//! Measures what an image costs to start, to import and to share. The image is a real Debian root.

mod docker;
mod import;
mod start;
mod user;

use std::fs;
use std::process::Stdio;

use boundary_tests::debian_root;

use self::docker::DockerImage;
use crate::subject::{Bench, SLEEPER, stop_all};

/// The root as a tar file, and as a folder.
const ROOT_ARCHIVE: &str = "@/root.tar";
const ROOT_FOLDER: &str = "@/root";
const LIVE_BOUNDARIES: usize = 100;

pub fn measure(bench: &Bench) {
    let original = debian_root::prepare().join("root.tar");
    let size = fs::copy(original, bench.folder.path().join("root.tar")).unwrap();
    println!("The root's tar file has {} MB.", size / 1_000_000);
    run(bench, &format!("mkdir {ROOT_FOLDER}"));
    run(bench, &format!("tar -xf {ROOT_ARCHIVE} -C {ROOT_FOLDER}"));
    let docker = DockerImage::import(bench);
    if docker.is_none() {
        println!("SKIPPED: Docker is missing or not running, so nothing is compared with it");
    }

    println!("\n### start and end of /bin/true");
    start::measure(bench, docker.as_ref());
    println!("\n### {LIVE_BOUNDARIES} live boundaries");
    measure_sharing(bench);
    println!("\n### import");
    import::measure(bench, docker.as_ref());
    run(bench, &format!("rm -r {ROOT_ARCHIVE} {ROOT_FOLDER}"));
}

/// Runs a command that must succeed, and returns its output.
fn run(bench: &Bench, words: &str) -> String {
    let mut command = bench.command(words);
    let output = command.stdout(Stdio::piped()).output().unwrap();
    let complaint = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{words} failed: {complaint}");
    String::from_utf8(output.stdout).unwrap()
}

/// Compares the size of the home, which holds the store, with and without the boundaries.
fn measure_sharing(bench: &Bench) {
    let megabytes_in = |folder: &str| {
        let line = run(bench, &format!("du --summarize --block-size=1 {folder}"));
        let bytes: f64 = line.split_whitespace().next().unwrap().parse().unwrap();
        bytes / 1e6
    };
    let without_image = megabytes_in("@/home");
    run(bench, &format!("boundary image import {ROOT_ARCHIVE}"));
    let mut instances = Vec::new();
    for _ in 0..LIVE_BOUNDARIES {
        instances.push(bench.start("boundary run --quiet --image root --", SLEEPER));
    }
    let used = megabytes_in("@/home") - without_image;
    stop_all(instances);
    run(bench, "boundary image remove root");

    let one_copy = megabytes_in(ROOT_FOLDER);
    println!("They use {used:.1} MB of disk, and the unpacked root has {one_copy:.1} MB.");
    println!("=> copies on disk: {:.3}", used / one_copy);
}
