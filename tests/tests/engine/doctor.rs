//! Follows the advice that `doctor` gives in a container, and checks that it helps.

use std::process::Output;

use crate::container::Container;
use crate::docker::{busybox_image, output_of};

fn run_in_container(engine_options: &str, command: &str) -> Output {
    let container = Container::prepare(busybox_image());
    output_of(&mut container.run(engine_options, command))
}

fn assert_advice_gives_a_sandbox(engine_options: &str, expected_option: &str) {
    let sandboxed = "boundary run --sandbox -- true";
    let refused = run_in_container(engine_options, sandboxed);
    assert_eq!(refused.status.code(), Some(125));
    let error = String::from_utf8_lossy(&refused.stderr);
    assert!(error.contains("`boundary doctor`"), "{error}");

    let diagnosis = run_in_container(engine_options, "boundary doctor").stdout;
    let diagnosis = String::from_utf8_lossy(&diagnosis);
    assert!(!diagnosis.contains("systemd"), "{diagnosis}");
    let advised = diagnosis
        .lines()
        .find_map(|line| line.trim().strip_prefix("Docker: "))
        .unwrap_or_else(|| panic!("no options for Docker in:\n{diagnosis}"));
    assert!(advised.contains(expected_option), "{advised}");

    let cured = run_in_container(&format!("{engine_options} {advised}"), sandboxed);
    assert!(cured.status.success(), "with {advised}: {cured:?}");
}

#[test]
fn the_advice_helps_root() {
    assert_advice_gives_a_sandbox("", "systempaths=unconfined");
}

#[test]
fn the_advice_helps_an_ordinary_user() {
    assert_advice_gives_a_sandbox("--user web --cap-drop ALL", "seccomp=unconfined");
}

#[test]
fn the_advice_helps_root_without_capabilities() {
    assert_advice_gives_a_sandbox("--cap-drop ALL", "--cap-add SETFCAP");
}

#[test]
fn the_advice_helps_root_with_only_sys_admin_added() {
    assert_advice_gives_a_sandbox("--cap-add SYS_ADMIN", "--cap-add NET_ADMIN");
}
