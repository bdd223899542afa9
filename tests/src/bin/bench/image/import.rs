//! Measures the time and the memory that an import takes.

use std::fs;
use std::time::Duration;

use super::docker::DockerImage;
use super::{ROOT_ARCHIVE, ROOT_FOLDER, run};
use crate::stats::{Contender, interleave};
use crate::subject::Bench;

const ROUNDS: usize = 7;
const SAVED_ARCHIVE: &str = "@/saved.tar";
const LARGE_ARCHIVE: &str = "@/large.tar";
const COPIES_IN_LARGE_ARCHIVE: usize = 10;

pub fn measure(bench: &Bench, docker: Option<&DockerImage<'_>>) {
    // We read the same file as Docker does, if there is one.
    let mut archive = ROOT_ARCHIVE;
    if let Some(image) = docker {
        archive = SAVED_ARCHIVE;
        run(bench, &format!("docker save -o {archive} {}", image.name));
    }
    compare_times(bench, archive, docker);
    print_peak_memory(bench, archive, "the root");

    for copy in 0..COPIES_IN_LARGE_ARCHIVE {
        let rename = format!("--transform s,^[.],copy{copy},S");
        let append = format!("tar -rf {LARGE_ARCHIVE} {rename} -C {ROOT_FOLDER} .");
        run(bench, &append);
    }
    let what = format!("{COPIES_IN_LARGE_ARCHIVE} copies of it");
    print_peak_memory(bench, LARGE_ARCHIVE, &what);
    run(bench, &format!("rm -f {SAVED_ARCHIVE} {LARGE_ARCHIVE}"));
}

fn compare_times(bench: &Bench, archive: &str, docker: Option<&DockerImage<'_>>) {
    let import = || {
        let words = format!("boundary image import {archive} --name new");
        let time = time_on_quiet_disk(bench, &words);
        run(bench, "boundary image remove new");
        time
    };
    let extract = || {
        run(bench, "mkdir @/new");
        let time = time_on_quiet_disk(bench, &format!("tar -xf {ROOT_ARCHIVE} -C @/new"));
        run(bench, "rm -r @/new");
        time
    };
    let mut contenders: Vec<Contender<'_>> =
        vec![("import", Box::new(import)), ("tar -x", Box::new(extract))];
    if let Some(image) = docker {
        contenders.push(("docker load", Box::new(|| image.time_load(archive))));
    }
    let results = interleave(ROUNDS, contenders);
    results.print_ratio("import", "tar -x");
    if docker.is_some() {
        results.print_ratio("import", "docker load");
    }
}

/// Times a command that does not share the disk with the writes of the one before.
pub fn time_on_quiet_disk(bench: &Bench, words: &str) -> Duration {
    run(bench, "sync --file-system @");
    bench.timed(words)()
}

fn print_peak_memory(bench: &Bench, archive: &str, what: &str) {
    let import = format!("boundary image import {archive} --name new");
    run(bench, &format!("time --format %M --output @/peak {import}"));
    run(bench, "boundary image remove new");
    let peak = fs::read_to_string(bench.folder.path().join("peak")).unwrap();
    let mebibytes = peak.trim().parse::<f64>().unwrap() / 1024.0;
    println!("=> peak memory for {what}: {mebibytes:.1} MiB");
}
