//! Records what the sandbox denies to a command, for `--explain`.
//!
//! A mount does not say what it has refused. So the command's filter shows each call that names a
//! path to the helper, which sees both the sandbox's files and the host's. The helper works out
//! whether the sandbox is in the call's way, and then leaves the call to the kernel.

mod calls;
mod noise;
mod paths;
mod ports;
mod query;
mod record;
mod suggestion;

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::PathBuf;

use boundary_report::DenialKind;
use boundary_sys::seccomp_listener::Call;

use self::calls::{Attempt, Intent};
pub(crate) use self::calls::{OBSERVED_CALLS, is_observed};
use self::paths::PathJudge;
use self::ports::PortJudge;
pub use self::query::DenialQuery;
use self::record::{Record, Refusal};
pub use self::suggestion::Grant;
use crate::config::{Config, Network};
use crate::layout::Layout;

/// What the helper must know of a sandbox to tell what it denies.
pub struct Observer {
    layout: Layout,
    has_own_root: bool,
    network: Network,
    homes: Vec<PathBuf>,
    /// The caller's own working directory.
    callers_folder: PathBuf,
    /// Turns a grant into the words of a command line.
    spell: fn(&Grant) -> String,
}

impl Observer {
    pub(crate) fn new(layout: &Layout, config: &Config, spell: fn(&Grant) -> String) -> Self {
        let mut homes = config.paths.homes.clone();
        homes.extend(std::env::var_os("HOME").map(PathBuf::from));
        homes.retain(|home| home.parent().is_some());
        Self {
            layout: layout.copy_for_mounting(),
            has_own_root: config.has_own_root(),
            network: config.network,
            homes,
            callers_folder: std::env::current_dir().unwrap_or_default(),
            spell,
        }
    }
}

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
        for attempt in calls::decode(call) {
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
        let Some(unstarted) = query::receive(&self.socket) else {
            return false;
        };
        // Until its first `exec` has succeeded, a command's memory is closed even to us.
        if self.record.is_empty()
            && let Some(program) = unstarted
            && let Some(refusal) = self.paths.judge(&program, Intent::Read)
        {
            self.record.add(refusal, self.observer);
        }
        let report = self
            .record
            .summarize(|folder| self.paths.exists_inside(folder));
        query::answer(&self.socket, &report);
        true
    }
}

impl AsFd for Observation<'_> {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.socket.as_fd()
    }
}
