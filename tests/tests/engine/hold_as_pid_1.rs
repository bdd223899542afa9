//! Checks `boundary hold` as a container's PID 1, in place of a keep-alive loop.

use std::sync::Arc;

use boundary_tests::await_that;

use crate::LOCKED_DOWN;
use crate::container::Container;
use crate::docker::{LoadedImage, bare_image, busybox_image, checked_stdout, output_of};

const STATE: &str = "--state /dev/shm/boundary";

/// Starts a container that runs `boundary hold`, and waits until it accepts commands.
fn start_hold(image: Arc<LoadedImage>, engine_options: &str) -> Container {
    let container = Container::start(
        image,
        engine_options,
        &format!("boundary hold --grace 1h {STATE}"),
    );
    let status = format!("boundary status {STATE}");
    await_that("the boundary to be live", || {
        output_of(&mut container.exec("", &status)).status.success()
    });
    container
}

#[test]
fn docker_stop_gives_a_docker_exec_its_grace_and_ends_with_0() {
    let container = Container::start(
        bare_image(),
        LOCKED_DOWN,
        "boundary hold --grace 1h --events events.jsonl",
    );
    await_that("the boundary to start", || {
        container.read("events.jsonl").contains("started")
    });
    container.exec_app("outsider", "--cleanup-ms 1500");
    assert_eq!(container.stop(), 0);
    container.assert_stopped_gracefully("outsider");
    assert_eq!(container.output(), Default::default());
}

#[test]
fn docker_stop_gives_its_commands_one_term_and_their_grace() {
    let container = start_hold(bare_image(), LOCKED_DOWN);
    checked_stdout(&mut container.exec(
        "--detach",
        &format!("boundary exec {STATE} -- fixture app --cleanup-ms 1500"),
    ));
    container.await_ready("app");
    assert_eq!(container.stop(), 0);
    container.assert_stopped_gracefully("app");
}

#[test]
fn the_timeout_of_an_exec_kills_its_whole_tree_and_nothing_else() {
    let container = start_hold(busybox_image(), "");
    container.exec_app("bystander", "");
    let before = container.processes();

    let script = "trap '' TERM; (setsid sleep 3600 &); sleep 3600 & echo started; wait";
    let exec =
        format!("boundary exec {STATE} --timeout 2 --grace 0.2 --report report.json -- sh -c");
    let output = output_of(container.exec("", &exec).arg(script));
    assert_eq!(
        (output.status.code(), &output.stdout[..]),
        (Some(124), &b"started\n"[..])
    );
    assert!(!container.processes().contains(&"sleep".into()));
    assert!(container.report().escalated);

    await_that("the command's supervisor to be reaped", || {
        container.processes() == before
    });
    assert_eq!(container.log("bystander"), [""; 0]);
    assert_eq!(container.stop(), 0);
}

#[test]
fn boundary_stop_ends_the_container_from_inside() {
    let container = start_hold(bare_image(), "");
    checked_stdout(&mut container.exec("--detach", &format!("boundary stop {STATE}")));
    assert_eq!(container.await_exit(), 0);
}
