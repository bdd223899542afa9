//! `boundary` in real Docker containers: `cargo test -p boundary-tests --test engine`.
//!
//! It needs an engine on this machine, and Debian's `busybox-static` and `tini`. Nothing is pulled and no container
//! has a network. Whatever it makes has the label `boundary-test`, and is removed when its test ends.

mod container;
mod docker;
mod entrypoint;
mod example;
mod hold;
mod manual;
mod nested;
mod stop_time;
mod terminal;
mod user;

/// The usual way to keep a container alive. A shell sets no handler for TERM, so as PID 1 it never sees one.
const KEEP_ALIVE_LOOP: &str = "touch loop.ready; while :; do sleep 3600; done";

/// All that an operator can take away from a container.
const LOCKED_DOWN: &str =
    "--user 65534:65534 --read-only --cap-drop ALL --security-opt no-new-privileges";
