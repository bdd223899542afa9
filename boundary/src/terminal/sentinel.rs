//! A process of ours in the command's group, for as long as that may be in the foreground.
//!
//! The terminal signals the foreground group alone. Unwrapped, a calling script would be in it, and would leave its
//! loop on Ctrl-C; the sentinel passes such signals on to it. It also gives the terminal back if the launcher is killed.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use boundary_supervisor::channel::socket_pair;
use boundary_supervisor::descriptors;
use boundary_supervisor::poll::{self, Poll};
use boundary_supervisor::signal::Signal;
use boundary_supervisor::sys::process::{self, Forked};
use boundary_supervisor::sys::signals::{self, Delivery, Origin, Signals};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{self, RecvFlags, SendFlags};
use rustix::process::{Pid, WaitOptions, setpgid, waitpid};

use super::Loan;

pub(super) const FROM_THE_TERMINAL: [Signal; 4] = [Signal::INT, Signal::QUIT, Signal::HUP, Signal::WINCH];
/// Sent ahead of each signal that is passed on, so that an outer boundary's sentinel can tell that from a `kill 0`
/// and pass it on in turn. Others ignore it by default, and Go's runtime has taught programs to expect stray ones.
pub(super) const HERALD: Signal = Signal::URG;
/// How long the killed command's groups are given to die, after the launcher has.
const TREE_PATIENCE: Duration = Duration::from_millis(200);

pub struct Sentinel {
    pub pid: Pid,
    lifeline: OwnedFd,
}

impl Sentinel {
    pub(super) fn post(loan: &Loan) -> Option<Self> {
        let (lifeline, other_end) = socket_pair().ok()?;
        let signals = Signals::open().ok()?;
        match process::fork().ok()? {
            Forked::Parent(pid) => {
                drop(other_end);
                let sentinel = Self { pid, lifeline };
                if setpgid(Some(pid), loan.command_group).is_ok() {
                    return Some(sentinel);
                }
                // Left in the caller's group, it would double each Ctrl-C.
                sentinel.dismiss();
                None
            }
            Forked::Child => descriptors::exit_after(&[other_end.as_fd(), signals.as_fd(), loan.tty.as_fd()], || {
                stand_guard(loan, &signals, &other_end);
            }),
        }
    }

    /// Returns once it has passed on all that it got, so that a script has its INT before it sees us die of one.
    pub fn dismiss(self) {
        // While its end is open it is alive, and the PID is its own.
        if !poll::is_ready(&self.lifeline, PollFlags::IN) {
            let _ = net::send(&self.lifeline, b".", SendFlags::DONTWAIT | SendFlags::NOSIGNAL);
            let _ = signals::send(self.pid, Signal::CONT);
        }
        if Poll::default()
            .read(&self.lifeline)
            .until(Instant::now() + Duration::from_secs(1))
            .wait()
            .has(&self.lifeline)
        {
            let _ = waitpid(Some(self.pid), WaitOptions::empty());
        } else {
            let _ = signals::send(self.pid, Signal::KILL);
        }
    }
}

fn stand_guard(loan: &Loan, signals: &Signals, lifeline: &OwnedFd) {
    let _ = rustix::thread::set_name(c"boundary-tty");
    let mut inner_sentinel = None;
    let is_dismissed = loop {
        Poll::default().read(signals).read(lifeline).wait();
        let word = net::recv(lifeline, &mut [0; 1], RecvFlags::DONTWAIT);
        // Pending signals are read by number, and so the herald may come second.
        let deliveries: Vec<_> = std::iter::from_fn(|| signals.receive()).collect();
        if let Some(herald) = deliveries.iter().rfind(|delivery| delivery.signal == HERALD) {
            inner_sentinel = Some(herald.origin);
        }
        for Delivery { signal, origin } in deliveries {
            let is_genuine = origin == Origin::Kernel || Some(origin) == inner_sentinel;
            if let Some(group) = loan.own_group.filter(|_| is_genuine && FROM_THE_TERMINAL.contains(&signal)) {
                let _ = signals::send_to_group(group, HERALD).and_then(|()| signals::send_to_group(group, signal));
            }
        }
        if word != Err(Errno::AGAIN) {
            break word.is_ok_and(|(bytes, _)| bytes > 0);
        }
    };
    let deadline = Instant::now() + TREE_PATIENCE;
    while !is_dismissed && !loan.restore_foreground(true) && Instant::now() < deadline {
        std::thread::sleep(Duration::from_millis(2));
    }
}
