//! Defines a wait in terms of the whole tree.

use std::path::PathBuf;

use crate::waits::snapshot::{Direction, HeldLock, SleepLength};

/// One thing that a thread waits for. Members of the tree are given by their PIDs.
#[derive(Clone, Debug)]
pub(super) enum Wait {
    Running,
    Suspended,
    Disk(Option<PathBuf>),
    /// It waits for this terminal, or else for the command's standard input.
    Input(Option<PathBuf>),
    Lock(Option<HeldLock>),
    /// It waits for one of these children, of which the list may lack some.
    Child(Vec<i32>),
    Pipe(Direction, OtherEnd),
    /// It waits for a socket that has a peer. The text says for what.
    Peer(String),
    /// It waits for clients at this address.
    Clients(String),
    Thread {
        is_timed: bool,
    },
    Sleep(SleepLength),
    /// An event loop, or the only thread, waits for a set time.
    Timer,
    Signal,
    Unknown,
}

/// Who can end a wait for a pipe.
#[derive(Clone, Debug)]
pub(super) enum OtherEnd {
    Members(Vec<i32>),
    Outside,
    /// Nobody has opened the other end of this named pipe yet.
    Unopened(PathBuf),
    Unknown,
}
