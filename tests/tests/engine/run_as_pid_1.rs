//! Checks `boundary run` as a container's PID 1. A test whose name starts with `control_` shows
//! what happens without `boundary`.

use std::time::Duration;

use boundary_tests::await_that;

use crate::container::Container;
use crate::docker::{bare_image, busybox_image, checked_stdout, output_of};
use crate::{KEEP_ALIVE_LOOP, LOCKED_DOWN};

const DOCKERS_DEFAULT_GRACE: Duration = Duration::from_secs(10);

fn assert_serves_as_pid_1(options: &str) {
    let command =
        "boundary run --grace 1h --report report.json -- fixture app --cleanup-ms 200 --exit 7";
    let container = Container::start(bare_image(), options, command);
    container.await_ready("app");
    assert_eq!(container.stop(), 7);
    container.assert_stopped_gracefully("app");
    let report = container.report();
    assert_eq!(
        (
            report.containment.as_str(),
            report.cause.as_str(),
            report.escalated
        ),
        ("init", "signal", false)
    );
    assert_eq!(container.output(), Default::default());
}

#[test]
fn it_needs_no_shell_no_libc_and_no_added_capability() {
    assert_serves_as_pid_1("");
}

#[test]
fn it_needs_no_root_no_capability_and_no_writable_root() {
    assert_serves_as_pid_1(LOCKED_DOWN);
}

#[test]
fn a_missing_command_is_127_and_is_named() {
    let container = Container::start(bare_image(), "", "boundary -- no-such-command");
    assert_eq!(container.await_exit(), 127);
    assert!(container.output().1.contains("no-such-command"));
}

#[test]
fn the_keep_alive_loop_stops_without_the_engines_kill() {
    let container = Container::start_sh(
        busybox_image(),
        "",
        "boundary run --grace 1h --",
        KEEP_ALIVE_LOOP,
    );
    container.await_ready("loop");
    assert_eq!(container.stop(), 143);
}

#[test]
fn control_the_keep_alive_loop_as_pid_1_waits_for_the_engines_kill() {
    let container = Container::start_sh(busybox_image(), "", "", KEEP_ALIVE_LOOP);
    container.await_ready("loop");
    let grace = Duration::from_secs(2);
    assert!(container.time_stop(grace) >= grace);
    assert_eq!(container.await_exit(), 137);
}

#[test]
fn a_command_that_ignores_term_is_killed_before_the_engines_deadline() {
    let container = Container::start(
        bare_image(),
        "",
        "boundary run --grace 0.3 -- fixture app --stubborn",
    );
    container.await_ready("app");
    assert_eq!(container.stop(), 137);
    assert!(
        container
            .output()
            .1
            .starts_with("boundary: escalated to KILL")
    );
}

/// Starts a container, orphans one process of its command and one of a `docker exec`, and makes
/// both exit.
fn with_dead_orphans(wrapper: &str) -> Container {
    let orphan = |name| format!("(fixture app --name {name} &)");
    let container = Container::start_sh(
        busybox_image(),
        "",
        wrapper,
        &format!("{}; exec sleep 3600", orphan("inner")),
    );
    checked_stdout(
        container
            .exec("", "sh -c")
            .arg(format!("exec >/dev/null 2>&1; {}", orphan("outer"))),
    );
    container.await_ready("inner");
    container.await_ready("outer");
    checked_stdout(container.exec("", "sh -c").arg("kill $(pidof fixture)"));
    container
}

#[test]
fn orphans_are_reaped() {
    let container = with_dead_orphans("boundary --");
    await_that("the orphans to be reaped", || {
        !container.processes().contains(&"fixture".into())
    });
    assert_eq!(container.stop(), 143);
}

#[test]
fn control_without_an_init_orphans_stay_as_zombies() {
    let container = with_dead_orphans("");
    await_that("two zombies", || {
        let states = checked_stdout(&mut container.exec("", "ps -o stat"));
        states
            .lines()
            .filter(|state| state.starts_with('Z'))
            .count()
            == 2
    });
    assert_eq!(
        container
            .processes()
            .iter()
            .filter(|&name| name == "fixture")
            .count(),
        2
    );
}

/// Stops a container into which the engine has put a process whose clean-up outlasts the command.
fn stop_with_docker_exec_running(init: &str) -> Container {
    let container = Container::start(
        busybox_image(),
        "",
        &format!("{init} -- fixture app --exit 7"),
    );
    container.await_ready("app");
    container.exec_app("outsider", "--cleanup-ms 1500");
    assert_eq!(container.stop(), 7);
    container
}

#[test]
fn a_process_from_docker_exec_gets_term_and_its_grace() {
    stop_with_docker_exec_running("boundary run --grace 1h").assert_stopped_gracefully("outsider");
}

#[test]
fn control_under_tini_a_process_from_docker_exec_is_killed_unwarned() {
    assert_eq!(
        stop_with_docker_exec_running("tini").log("outsider"),
        [""; 0]
    );
}

#[test]
fn a_process_that_it_may_not_signal_does_not_keep_the_container_alive() {
    let container = Container::start(
        bare_image(),
        LOCKED_DOWN,
        "boundary run --grace 0.5 -- fixture app",
    );
    container.await_ready("app");
    checked_stdout(&mut container.exec("--detach --user 0", "fixture app --name outsider"));
    container.await_ready("outsider");
    // The process ends with PID 1 and no sooner, so waiting for it gains nothing.
    container.time_stop(DOCKERS_DEFAULT_GRACE);
    assert_ne!(container.await_exit(), 137, "the engine had to KILL it");
}

#[test]
fn main_first_lets_a_server_drain_its_own_workers() {
    let server = format!(
        "fixture app --name worker --stop-signal {} --cleanup-ms 200 &
         trap 'kill -QUIT $!; wait $!; exit 0' TERM; touch server.ready; wait",
        libc::SIGQUIT
    );
    let container = Container::start_sh(
        busybox_image(),
        "",
        "boundary run --stop-order main-first --grace 29s --",
        &server,
    );
    container.await_ready("server");
    container.await_ready("worker");
    assert_eq!(container.stop(), 0);
    assert_eq!(container.log("worker"), ["signal 3", "finished"]);
}

#[test]
fn a_server_still_answers_during_the_stop_delay() {
    let command =
        "boundary run --stop-delay 1h --events events.jsonl -- httpd -f -p 127.0.0.1:8080 -h /etc";
    let container = Container::start(busybox_image(), "", command);
    let answers = || {
        output_of(&mut container.exec("", "wget -qO- 127.0.0.1:8080/group"))
            .status
            .success()
    };
    await_that("the server to listen", answers);
    container.signal("TERM");
    await_that("the stop to begin", || {
        container.read("events.jsonl").contains("stop_requested")
    });
    assert!(answers());
}

#[test]
fn an_images_own_stop_signal_can_begin_the_stop() {
    let command = "boundary run --stop-on QUIT --signal QUIT --grace 0.3 -- fixture app --stubborn";
    let container = Container::start(bare_image(), "--stop-signal QUIT", command);
    container.await_ready("app");
    assert_eq!(container.stop(), 137);
    assert_eq!(container.log("app"), ["signal 3"]);
}
