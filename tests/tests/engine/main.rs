//! Tests `boundary` in real Docker containers: `cargo test -p boundary-tests --test engine`.
//!
//! The suite needs an engine on this machine, and Debian's `busybox-static` and `tini`. Nothing is
//! pulled and no container has a network. Whatever a test creates has the label `boundary-test`,
//! and is removed when the test ends.

mod container;
mod docker;
mod doctor;
mod documented_examples;
mod entrypoint_guide;
mod example_dockerfile;
mod hold_as_pid_1;
mod interactive_terminal;
mod namespace_fallback;
mod run_as_pid_1;
mod stop_time;
mod user_switching;

/// This is the usual way to keep a container alive. A shell sets no handler for TERM, so as PID 1
/// it never sees one.
const KEEP_ALIVE_LOOP: &str = "touch loop.ready; while :; do sleep 3600; done";

/// These options of `docker run` take away all that an operator can take from a container.
const LOCKED_DOWN: &str =
    "--user 65534:65534 --read-only --cap-drop ALL --security-opt no-new-privileges";
