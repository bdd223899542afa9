//! Checks that a limit which stops a command is listed, with twice its value as the flag.
//!
//! The limits suite has the case of `--pids`, which it runs with and without cgroups.

use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn used_up_processor_time_is_listed() {
    with_fake_host_as(User::Ordinary, |host| {
        let run = host.explain("--cpu-time 0.1s", "while :; do :; done");
        assert_eq!(run.denied, ["limit cpu-time"]);
        assert_eq!(run.flags, "--cpu-time 0.2s");
    });
}
