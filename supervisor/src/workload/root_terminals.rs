//! Makes the user of `--user` the owner of root's terminals while the command runs.
//!
//! `/dev/stdout` opens a terminal afresh, which only its owner may do. A terminal that root does
//! not own is left alone: it belongs to another user, or to another run that will give it back.

use std::os::fd::{BorrowedFd, OwnedFd};

use boundary_sys::descriptor::is_two_way_terminal;
use rustix::fs::{self, Gid, Mode, Uid};
use rustix::process::geteuid;

use super::identity::Identity;
use crate::descriptors::Descriptors;

/// This is the major number of `/dev/tty`, `/dev/console` and `/dev/ptmx`. They stand for other
/// terminals, and the whole machine shares them.
const ALIAS_MAJOR: u32 = 5;

/// Root's terminals among the standard descriptors, with the permissions that they had.
#[derive(Default)]
pub struct RootTerminals(Vec<Terminal>);

struct Terminal {
    fd: OwnedFd,
    group: Gid,
    mode: Mode,
}

impl RootTerminals {
    /// Finds the terminals that we could give away. Only root finds any.
    pub fn find(descriptors: &Descriptors) -> Self {
        let mut terminals = Vec::new();
        if geteuid().is_root() {
            for number in 0..=2 {
                terminals.extend(descriptors.get(number).and_then(Terminal::if_roots));
            }
        }
        Self(terminals)
    }

    /// Gives the terminals to the user, as far as we may.
    pub(crate) fn give_to(&self, user: &Identity) {
        for terminal in &self.0 {
            let _ = fs::fchown(&terminal.fd, Some(user.kernel_uid()), None);
        }
    }

    /// Gives the terminals back to root, and closes them. Their owner could change their group and
    /// mode, so those are restored too.
    pub fn take_back(&mut self) {
        for Terminal { fd, group, mode } in self.0.drain(..) {
            if fs::fstat(&fd).is_ok_and(|stat| stat.st_uid != 0) {
                let _ = fs::fchown(&fd, Some(Uid::ROOT), Some(group));
                let _ = fs::fchmod(&fd, mode);
            }
        }
    }
}

impl Terminal {
    fn if_roots(fd: BorrowedFd<'_>) -> Option<Self> {
        // A command that may only write to some other terminal must not come to read it.
        if !is_two_way_terminal(fd) {
            return None;
        }
        let stat = fs::fstat(fd).ok()?;
        if stat.st_uid != 0 || fs::major(stat.st_rdev) == ALIAS_MAJOR {
            return None;
        }
        Some(Self {
            fd: fd.try_clone_to_owned().ok()?,
            group: Gid::from_raw(stat.st_gid),
            mode: Mode::from_raw_mode(stat.st_mode),
        })
    }
}
