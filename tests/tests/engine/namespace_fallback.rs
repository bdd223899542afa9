//! Checks `boundary run` as an ordinary process in a default container, which refuses it
//! namespaces.

use std::process::Output;

use crate::container::Container;
use crate::docker::{busybox_image, output_of};

/// Starts a container whose PID 1 neither reaps nor signals, and has `boundary run` execute a
/// script there that leaks a daemon. Returns the container and the run's output.
fn run_inside(engine_options: &str, options: &str) -> (Container, Output) {
    let container = Container::start(busybox_image(), engine_options, "sleep 3600");
    let script = "(fixture app --name daemon --new-session &); \
                  until [ -e daemon.ready ]; do sleep 0.01; done; exit 7";
    let command = format!(
        "boundary run {options} --grace 1h --leftover-grace 1h --report report.json -- sh -c"
    );
    let output = output_of(container.exec("", &command).arg(script));
    (container, output)
}

fn assert_falls_back(engine_options: &str, reason: &str) {
    let (container, output) = run_inside(engine_options, "");
    assert_eq!(
        (output.status.code(), &output.stderr[..]),
        (Some(7), &b""[..])
    );
    container.assert_stopped_gracefully("daemon");
    assert_eq!(container.processes(), ["sleep"]);
    let report = container.report();
    assert_eq!(report.containment, "subreaper");
    assert!(
        report.containment_reason.contains(reason),
        "{}",
        report.containment_reason
    );
}

#[test]
fn root_falls_back_on_a_subreaper_and_says_why() {
    assert_falls_back("", "CAP_SYS_ADMIN");
}

#[test]
fn an_ordinary_user_falls_back_on_a_subreaper_and_says_why() {
    assert_falls_back("--user web", "create user, PID and mount namespaces");
}

#[test]
fn a_namespace_asked_for_by_name_is_refused() {
    let (container, output) = run_inside("", "--containment namespace");
    assert_eq!(output.status.code(), Some(125));
    assert!(String::from_utf8_lossy(&output.stderr).contains("no namespace containment"));
    assert_eq!(container.report().cause, "start_failed");
}
