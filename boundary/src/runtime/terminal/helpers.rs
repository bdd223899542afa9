//! Two processes of ours that stand by for as long as the command may have the terminal.
//!
//! The terminal signals the foreground group alone. Unwrapped, a calling script would be in it, and would leave its
//! loop on Ctrl-C; the messenger is in the command's group, and passes such signals on to the script. The warden gives
//! the terminal back if the launcher is killed. It keeps out of that group, which may get KILL at the same moment.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use boundary_supervisor::channel::socket_pair;
use boundary_supervisor::descriptors;
use boundary_sys::poll::{self, Poll};
use boundary_sys::process::{self, Forked};
use boundary_sys::signal::Signal;
use boundary_sys::signals::{self, Origin, ReceivedSignal, SignalFd};
use rustix::event::PollFlags;
use rustix::io;
use rustix::net::{self, SendFlags};
use rustix::process::{Pid, WaitOptions, setpgid, waitpid};

use super::Loan;

pub(super) const FROM_THE_TERMINAL: [Signal; 4] =
    [Signal::INT, Signal::QUIT, Signal::HUP, Signal::WINCH];
/// Sent ahead of each signal that is passed on, so that an outer boundary's messenger can tell that from a `kill 0`
/// and pass it on in turn. Others ignore it by default, and Go's runtime has taught programs to expect stray ones.
pub(super) const HERALD: Signal = Signal::URG;
/// How long the killed command's groups are given to die, after the launcher has.
const TREE_PATIENCE: Duration = Duration::from_millis(200);

pub struct TerminalHelper {
    pub pid: Pid,
    lifeline: OwnedFd,
}

impl TerminalHelper {
    pub(super) fn messenger(loan: &Loan) -> Option<Self> {
        let signals = SignalFd::open().ok()?;
        Self::post(loan.command_group, signals.as_fd(), |lifeline| {
            pass_signals_on(loan, &signals, lifeline)
        })
    }

    pub(super) fn warden(loan: &Loan) -> Option<Self> {
        Self::post(None, loan.tty.as_fd(), |lifeline| {
            outlast_launcher(loan, lifeline)
        })
    }

    /// Forks one into `group`, or into a group of its own.
    fn post(group: Option<Pid>, kept: BorrowedFd<'_>, duty: impl FnOnce(&OwnedFd)) -> Option<Self> {
        let (lifeline, other_end) = socket_pair().ok()?;
        match process::fork().ok()? {
            Forked::Parent(pid) => {
                drop(other_end);
                let sentinel = Self { pid, lifeline };
                if setpgid(Some(pid), group).is_ok() {
                    return Some(sentinel);
                }
                // Left in the caller's group, a messenger would double each Ctrl-C.
                sentinel.dismiss();
                None
            }
            Forked::Child => descriptors::exit_after(&[other_end.as_fd(), kept], || {
                let _ = rustix::thread::set_name(c"boundary-tty");
                duty(&other_end);
            }),
        }
    }

    /// Returns once a messenger has passed on all that it got, so that a script has its INT before it sees us die of one.
    pub fn dismiss(self) {
        // While its end is open it is alive, and the PID is its own.
        if !poll::is_ready(&self.lifeline, PollFlags::IN) {
            let _ = net::send(
                &self.lifeline,
                b".",
                SendFlags::DONTWAIT | SendFlags::NOSIGNAL,
            );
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

fn pass_signals_on(loan: &Loan, signals: &SignalFd, lifeline: &OwnedFd) {
    let mut inner_messenger = None;
    loop {
        let is_last_round = Poll::default()
            .read(signals)
            .read(lifeline)
            .wait()
            .has(lifeline);
        // Pending signals are read by number, and so the herald may come second.
        let deliveries: Vec<_> = std::iter::from_fn(|| signals.receive()).collect();
        if let Some(herald) = deliveries
            .iter()
            .rfind(|delivery| delivery.signal == HERALD)
        {
            inner_messenger = Some(herald.origin);
        }
        for ReceivedSignal { signal, origin } in deliveries {
            let is_genuine = origin == Origin::Kernel || Some(origin) == inner_messenger;
            if let Some(group) = loan
                .own_group
                .filter(|_| is_genuine && FROM_THE_TERMINAL.contains(&signal))
            {
                let _ = signals::send_to_group(group, HERALD)
                    .and_then(|()| signals::send_to_group(group, signal));
            }
        }
        if is_last_round {
            return;
        }
    }
}

fn outlast_launcher(loan: &Loan, lifeline: &OwnedFd) {
    while !Poll::default().read(lifeline).wait().has(lifeline) {}
    let is_dismissed = io::read(lifeline, &mut [0; 1]) == Ok(1);
    if is_dismissed {
        return;
    }
    // It may be a job of a shell in the command, which is about to die. If the terminal moves on to some other group,
    // a shell of the caller's is handing it out.
    let holder = loan.foreground();
    let is_unclaimed = || [holder, loan.command_group].contains(&loan.foreground());
    let deadline = Instant::now() + TREE_PATIENCE;
    while is_unclaimed() && Instant::now() < deadline {
        if loan.is_commands() {
            return loan.end(true);
        }
        std::thread::sleep(Duration::from_millis(2));
    }
}
