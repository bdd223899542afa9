//! Records what the sandbox denies to a command, for `--explain`.
//!
//! A mount does not say what it has refused. So the command's filter shows each call that names a
//! path to the helper, which sees both the sandbox's files and the host's. The helper works out
//! whether the sandbox is in the call's way, and then leaves the call to the kernel.

mod attempt;
mod calls;
mod grant;
mod noise;
mod observer;
mod paths;
mod ports;
mod query;
mod record;
mod shell_signals;
mod suggestion;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_report::DenialKind;
use boundary_sys::seccomp_listener::Call;

use self::attempt::Attempt;
use self::calls::Intent;
pub(crate) use self::calls::{OBSERVED_CALLS, is_observed};
pub use self::grant::{Grant, GrantedAs};
pub use self::observer::Observer;
use self::paths::PathJudge;
use self::ports::PortJudge;
pub use self::query::DenialQuery;
use self::record::{Record, Refusal};

/// The helper's record of one command.
pub(crate) struct Observation<'a> {
    observer: &'a Observer,
    paths: PathJudge<'a>,
    ports: PortJudge,
    record: Record,
    /// The command's supervisor asks for the record here.
    socket: OwnedFd,
}

impl<'a> Observation<'a> {
    /// `root` is the sandbox's `/`.
    pub(crate) fn new(observer: &'a Observer, socket: OwnedFd, root: OwnedFd) -> Self {
        Self {
            observer,
            paths: PathJudge { observer, root },
            ports: PortJudge::new(observer.network),
            record: Record::default(),
            socket,
        }
    }

    /// Notes a call whose thread still waits, so that the files are as it will find them.
    pub(crate) fn note(&mut self, call: &Call) {
        if call.number == libc::SYS_rt_sigaction {
            return shell_signals::restart_calls_after_child(call);
        }
        for attempt in attempt::decode(call) {
            let refusal = match attempt {
                Attempt::Path(path, intent) => self.paths.judge(&path, intent),
                Attempt::Connection(address) => self.ports.judge(address, call.thread),
                Attempt::Refused(name) => Some(Refusal::new(DenialKind::Syscall, name)),
            };
            if let Some(refusal) = refusal {
                self.record.add(refusal, self.observer);
            }
        }
    }

    /// Answers the supervisor. Returns false once that has gone.
    pub(crate) fn answer_query(&mut self) -> bool {
        let Some(question) = query::receive(&self.socket) else {
            return false;
        };
        // Until its first `exec` has succeeded, a command's memory is closed even to us.
        if self.record.is_empty()
            && let Some(program) = question.unstarted
            && let Some(refusal) = self.paths.judge(&program, Intent::Read)
        {
            self.record.add(refusal, self.observer);
        }
        let report = self
            .record
            .summarize(self.observer, |folder| self.paths.exists_inside(folder));
        query::answer(&self.socket, &report);
        true
    }
}

impl AsFd for Observation<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
