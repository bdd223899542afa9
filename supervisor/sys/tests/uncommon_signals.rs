//! Checks the signals that nix or the C library would leave out: real-time and reserved ones.

use std::os::fd::{AsFd, AsRawFd};
use std::process::Command;

use boundary_sys::exit::Exit;
use boundary_sys::process::{ChildEvent, reap_children};
use boundary_sys::signal::{Signal, SignalFd};
use rustix::process::{Pid, WaitId, WaitIdOptions, waitid};

#[test]
fn the_descriptor_accepts_every_signal_that_can_be_caught() {
    let signals = SignalFd::open().unwrap();
    let path = format!("/proc/self/fdinfo/{}", signals.as_fd().as_raw_fd());
    let info = std::fs::read_to_string(path).unwrap();
    // The kernel clears the bits of KILL (9) and STOP (19).
    assert!(info.contains("sigmask:\tfffffffffffbfeff\n"), "{info}");
}

/// This reaps every child of the process, so no other test in this file may start one.
#[test]
#[expect(clippy::zombie_processes, reason = "the code under test reaps it")]
fn a_death_by_a_real_time_signal_is_reported() {
    let child = Command::new("sh")
        .args(["-c", "kill -37 $$"])
        .spawn()
        .unwrap();
    let pid = Pid::from_child(&child);
    let without_reaping = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    waitid(WaitId::Pid(pid), without_reaping).unwrap();

    let mut ended = Vec::new();
    let none_left = reap_children(|event| {
        if let ChildEvent::Ended(pid, exit) = event {
            ended.push((pid, exit));
        }
    });
    assert_eq!(ended, [(pid, Exit::Signal(Signal::new(37).unwrap()))]);
    assert!(none_left);
}
