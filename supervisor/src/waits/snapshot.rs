//! Holds what `/proc` showed of a tree at one moment.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::path::PathBuf;

#[derive(Clone, Debug, Default)]
pub(super) struct Snapshot {
    /// The oldest process of the top level is first, and parents come before their children.
    pub(super) members: Vec<Member>,
    /// This is true if no member is missing.
    pub(super) is_complete: bool,
    /// The sockets that the members wait for, and their neighbours, by their inode numbers.
    pub(super) sockets: BTreeMap<u64, Socket>,
    /// The locks that the members wait for, by the PID of the one that waits.
    pub(super) locks: BTreeMap<i32, HeldLock>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Member {
    pub(super) pid: i32,
    pub(super) parent: i32,
    pub(super) name: String,
    pub(super) command: String,
    /// This leaves out the time of its children.
    pub(super) cpu_seconds: f64,
    pub(super) resident_bytes: u64,
    /// What each thread does. The main thread is first.
    pub(super) threads: Vec<Call>,
    pub(super) descriptors: BTreeMap<i32, Descriptor>,
    /// This is false if some descriptors could not be read.
    pub(super) has_all_descriptors: bool,
}

impl Member {
    pub(super) fn target_of(&self, number: i32) -> Option<&Target> {
        Some(&self.descriptors.get(&number)?.target)
    }

    /// Returns whether any thread waits for a descriptor that leads to the target.
    pub(super) fn waits_for(&self, target: &Target) -> bool {
        let mut watched = self.threads.iter().flat_map(Call::watched);
        watched.any(|&(number, _)| self.target_of(number) == Some(target))
    }
}

/// What a thread is doing, in terms of its own process.
#[derive(Clone, Debug, PartialEq)]
pub(super) enum Call {
    Running,
    Suspended,
    /// It waits for a disk or a file system, perhaps on behalf of a known file.
    Disk(Option<PathBuf>),
    /// It waits for this child, or for any.
    Child(Option<i32>),
    /// It waits for a signal, which is how a shell waits for its jobs.
    Signal,
    Futex {
        is_timed: bool,
        /// Only a thread of the same process can end a private wait.
        is_private: bool,
    },
    Sleep(SleepLength),
    /// It waits for a lock on the file of this descriptor, or else for an unknown one.
    Lock(Option<i32>),
    /// It waits to read from or to write to one of these descriptors.
    Watch {
        watched: Vec<(i32, Direction)>,
        timeout: Timeout,
    },
    /// It waits for a pipe that has no descriptor yet, or whose descriptor is not known.
    Pipe(Option<PathBuf>),
    Unknown,
}

impl Call {
    /// Lists the descriptors that the call waits for.
    pub(super) fn watched(&self) -> &[(i32, Direction)] {
        match self {
            Self::Watch { watched, .. } => watched,
            _ => &[],
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Direction {
    Read,
    Write,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Timeout {
    Never,
    /// The thread gives up on its descriptors after a while.
    OfTheCall,
    /// An event loop has a timer of its own pending.
    OfATimer,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum SleepLength {
    /// It lasts a tenth of a second at most, as the pause between two tries does.
    Brief,
    /// It lasts longer, or its length is not known.
    Other,
}

#[derive(Clone, Debug)]
pub(super) struct Descriptor {
    pub(super) target: Target,
    pub(super) is_readable: bool,
    pub(super) is_writable: bool,
}

/// What a descriptor leads to.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Target {
    Pipe(u64),
    Socket(u64),
    Terminal(PathBuf),
    /// The end of a pseudo-terminal that stands for the person.
    TerminalMaster,
    /// A file, a device or a named pipe.
    Path(PathBuf),
    Process,
    Timer,
    /// The process uses this to wake itself, such as for a signal or from another thread.
    WakeUp,
    Other,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Socket {
    /// It waits for clients at this address or path.
    Listening(String),
    Connecting(SocketAddr),
    Connected(SocketAddr),
    /// A connected Unix socket, which has a name only at the server's end.
    Local(Option<PathBuf>),
}

#[derive(Clone, Debug)]
pub(super) struct HeldLock {
    pub(super) path: PathBuf,
    /// The holder's name and PID are not known if it is outside our PID namespace.
    pub(super) holder: Option<(String, i32)>,
}
