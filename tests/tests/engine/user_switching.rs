//! Checks `--user` in an image whose users this machine does not have.

use crate::container::Container;
use crate::docker::{bare_image, busybox_image};

const PRINT_IDENTITY: &str = "echo $(id -u) $(id -g) $(grep Groups: /proc/self/status) $HOME";

#[track_caller]
fn output_as(user: &str, script: &str) -> (String, String) {
    let container = Container::start_sh(
        busybox_image(),
        "",
        &format!("boundary run --user {user} --"),
        script,
    );
    assert_eq!(container.await_exit(), 0);
    container.output()
}

#[test]
fn a_name_or_its_number_brings_the_groups_and_the_home() {
    for user in ["web", "1234"] {
        assert_eq!(
            output_as(user, PRINT_IDENTITY).0,
            "1234 2345 Groups: 3001 3002 /srv/web\n"
        );
    }
}

#[test]
fn a_named_group_replaces_all_the_others() {
    assert_eq!(
        output_as("web:logs", PRINT_IDENTITY).0,
        "1234 3001 Groups: /srv/web\n"
    );
}

#[test]
fn dev_stdout_and_dev_stderr_can_still_be_opened() {
    assert_eq!(
        output_as("web", "echo out >/dev/stdout && echo err >/dev/stderr"),
        ("out\n".into(), "err\n".into())
    );
}

#[test]
fn numbers_need_no_passwd_file_and_no_capability_is_kept() {
    let container = Container::start(
        bare_image(),
        "",
        "boundary run --user 4321:5432 -- fixture state",
    );
    assert_eq!(container.await_exit(), 0);
    let facts = container.log("app");
    for fact in [
        "Uid: 4321 4321 4321 4321",
        "Gid: 5432 5432 5432 5432",
        "CapPrm: 0000000000000000",
    ] {
        assert!(facts.contains(&fact.into()), "no {fact:?} in {facts:?}");
    }
}

#[test]
fn signals_still_reach_the_command() {
    let container = Container::start(
        busybox_image(),
        "",
        "boundary run --user web --grace 1h -- fixture app --exit 7",
    );
    container.await_ready("app");
    container.signal("HUP");
    boundary_tests::await_that("HUP to arrive", || container.log("app") == ["signal 1"]);
    assert_eq!(container.stop(), 7);
    assert_eq!(container.log("app"), ["signal 1", "signal 15", "finished"]);
}

#[track_caller]
fn assert_refused(engine_options: &str, user: &str, culprit: &str) {
    let container = Container::start(
        busybox_image(),
        engine_options,
        &format!("boundary run --user {user} -- echo ran"),
    );
    assert_eq!(container.await_exit(), 125);
    let (stdout, stderr) = container.output();
    assert_eq!(stdout, "");
    assert!(
        stderr.contains(culprit),
        "the message does not mention {culprit:?}"
    );
}

#[test]
fn names_that_the_image_does_not_have_are_refused() {
    assert_refused("", "nobody", "nobody");
    assert_refused("", "web:nogroup", "nogroup");
}

#[test]
fn switching_is_refused_to_an_entrypoint_that_is_not_root() {
    assert_refused("--user 65534", "web", "root");
}

#[test]
fn switching_is_refused_where_signals_could_not_reach_the_command() {
    assert_refused("--cap-drop KILL", "web", "CAP_KILL");
}
