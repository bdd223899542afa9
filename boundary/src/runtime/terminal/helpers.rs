//! Two helper processes that stand by for as long as the command may have the terminal.
//!
//! The terminal signals only its foreground group. Without us, a calling script would be in that
//! group and would leave its loop on Ctrl-C. So the *signal relay* joins the command's group, and
//! passes such signals on to the script's.
//!
//! The *restorer* gives the terminal back if the launcher is killed. It keeps out of the command's
//! group, which may get KILL at the same moment.

use std::os::fd::{AsFd, BorrowedFd};
use std::time::{Duration, Instant};

use boundary_sys::poll::Poll;
use boundary_sys::signal::{self, Origin, ReceivedSignal, Signal, SignalFd};
use rustix::process::{Pid, setpgid};

use super::tty::Tty;
use crate::runtime::helper_process::{HelperProcess, ParentEvent, ParentLink};

/// A terminal sends these to its foreground group, besides the signals that suspend it.
pub(super) const TERMINAL_SIGNALS: [Signal; 4] =
    [Signal::INT, Signal::QUIT, Signal::HUP, Signal::WINCH];

/// A relay sends this ahead of each signal, so that the relay of an outer boundary can tell that
/// signal from a `kill 0` and pass it on in turn.
///
/// Other programs ignore URG by default, and Go's runtime has taught them to expect stray ones.
pub(super) const RELAY_MARKER: Signal = Signal::URG;

/// After the launcher has died, the restorer waits this long for the command's groups to die too.
const GROUP_DEATH_TIMEOUT: Duration = Duration::from_millis(200);
const GROUP_DEATH_POLL: Duration = Duration::from_millis(2);

pub(super) fn start_signal_relay(tty: &Tty) -> Option<HelperProcess> {
    let signals = SignalFd::open().ok()?;
    start_in_group(tty.command_group, signals.as_fd(), |launcher| {
        relay_signals(&signals, tty.own_group, launcher)
    })
}

pub(super) fn start_restorer(tty: &Tty) -> Option<HelperProcess> {
    start_in_group(None, tty.as_fd(), |launcher| {
        if launcher.wait() == ParentEvent::Died {
            restore_terminal(tty);
        }
    })
}

/// Starts a helper in `group`, or else in a new group of its own.
fn start_in_group(
    group: Option<Pid>,
    kept: BorrowedFd<'_>,
    work: impl FnOnce(&ParentLink),
) -> Option<HelperProcess> {
    let helper = HelperProcess::start(&[kept], |launcher| {
        let _ = rustix::thread::set_name(c"boundary-tty");
        work(launcher);
    });
    let helper = helper.ok()?;
    if setpgid(Some(helper.pid()), group).is_err() {
        // A relay that was left in the caller's group would double each Ctrl-C.
        helper.stop();
        return None;
    }
    Some(helper)
}

/// Passes the terminal's signals on to the caller's group, until the launcher is done or dead.
fn relay_signals(signals: &SignalFd, callers_group: Option<Pid>, launcher: &ParentLink) {
    let mut inner_relay = None;
    loop {
        let ready = Poll::default().read(signals).read(launcher).wait();
        // Pending signals are read in the order of their numbers, so a marker may be read late.
        let mut pending = Vec::new();
        while let Some(received) = signals.receive() {
            if received.signal == RELAY_MARKER {
                inner_relay = Some(received.origin);
            }
            pending.push(received);
        }
        for ReceivedSignal { signal, origin } in pending {
            let is_from_terminal = origin == Origin::Kernel || Some(origin) == inner_relay;
            if is_from_terminal
                && TERMINAL_SIGNALS.contains(&signal)
                && let Some(group) = callers_group
            {
                send_with_marker(group, signal);
            }
        }
        if ready.has(launcher) {
            return;
        }
    }
}

fn send_with_marker(group: Pid, signal: Signal) {
    if signal::send_to_group(group, RELAY_MARKER).is_ok() {
        let _ = signal::send_to_group(group, signal);
    }
}

/// Gives the terminal back to the caller's group, in place of a launcher that has died.
fn restore_terminal(tty: &Tty) {
    // The holder may be a job of a shell in the command, and is then about to die.
    let first_holder = tty.foreground();
    let deadline = Instant::now() + GROUP_DEATH_TIMEOUT;
    while Instant::now() < deadline {
        let holder = tty.foreground();
        if holder != first_holder && holder != tty.command_group {
            // A shell of the caller's is handing the terminal out, and must not be disturbed.
            return;
        }
        if tty.is_with_command_or_dead_group() {
            tty.take_back();
            tty.restore_modes();
            return;
        }
        std::thread::sleep(GROUP_DEATH_POLL);
    }
}
