//! Compares the start and end of a command in an image with a plain sandbox and with the peers.

use std::process::Stdio;

use serde_json::Value;

use super::docker::DockerImage;
use super::user::{self, User};
use super::{ROOT_ARCHIVE, ROOT_FOLDER, run};
use crate::stats::{Contender, interleave};
use crate::subject::{Bench, timed};

const ROUNDS: usize = 200;
/// Docker's clean-up slows whatever follows it, so it takes turns in fewer rounds of its own.
const DOCKER_ROUNDS: usize = 21;
const IN_IMAGE: &str = "boundary run --quiet --image root /bin/true";
const IN_SANDBOX: &str = "boundary run --quiet --sandbox /bin/true";

pub fn measure(bench: &Bench, docker: Option<&DockerImage<'_>>) {
    let users = user::add_all(bench);
    for user in &users {
        import_as(bench, user);
    }
    run(bench, "sync --file-system @");
    for user in &users {
        compare_with_sandbox_and_charliecloud(bench, user);
    }
    if let Some(image) = docker {
        compare_with_docker(bench, &users, image);
    }
    for user in &users {
        timed(user.command(bench, "boundary image remove root"))();
    }
    user::remove_records();
}

/// Imports the root, and checks that it gets the kind of ids that is to be measured.
fn import_as(bench: &Bench, user: &User) {
    timed(user.command(bench, &format!("boundary image import {ROOT_ARCHIVE}")))();
    let words = "boundary run --quiet --report /dev/stdout --image root /bin/true";
    let mut command = user.command(bench, words);
    let output = command.stdout(Stdio::piped()).output().unwrap();
    let report: Value = serde_json::from_slice(&output.stdout).unwrap();
    assert_eq!(report["image"]["ids"], user.image_ids, "{report}");
}

fn compare_with_sandbox_and_charliecloud(bench: &Bench, user: &User) {
    let ours = format!("--image, {}", user.label);
    let charliecloud = format!("ch-run {ROOT_FOLDER} -- /bin/true");
    let contenders: Vec<Contender<'_>> = vec![
        (&ours, timed(user.command(bench, IN_IMAGE))),
        ("--sandbox", timed(user.command(bench, IN_SANDBOX))),
        ("ch-run", timed(user.command(bench, &charliecloud))),
    ];
    let results = interleave(ROUNDS, contenders);
    results.print_ratio(&ours, "--sandbox");
    results.print_ratio(&ours, "ch-run");
}

fn compare_with_docker(bench: &Bench, users: &[User], image: &DockerImage<'_>) {
    let mut names = Vec::new();
    for user in users {
        names.push(format!("--image, {}", user.label));
    }
    // Our sandbox has no network either, and a bridge would cost Docker more.
    let docker_run = format!("docker run --rm --network none {} /bin/true", image.name);
    let mut contenders: Vec<Contender<'_>> = vec![("docker run --rm", bench.timed(&docker_run))];
    for (user, name) in users.iter().zip(&names) {
        contenders.push((name, timed(user.command(bench, IN_IMAGE))));
    }
    let results = interleave(DOCKER_ROUNDS, contenders);
    for name in &names {
        results.print_ratio(name, "docker run --rm");
    }
}
