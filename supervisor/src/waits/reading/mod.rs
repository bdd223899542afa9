//! Takes a snapshot of a tree in bounded time.
//!
//! Reading a process's memory or its files can block for as long as a file system does. So another
//! thread reads, and is left behind if it is late. A forked helper would not do, because most
//! systems show a process's system call only to its ancestors.

mod calls;
mod descriptors;
mod locks;
mod memory;
mod sockets;

use std::ops::ControlFlow;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use self::memory::Memory;
use super::snapshot::{Call, Member, Snapshot};
use crate::text::title;
use crate::tree::Tree;
use crate::tree::proc::ProcessHandle;

/// The analysis of this many members still takes only a few milliseconds.
const MAX_MEMBERS: usize = 256;
/// A title needs no more of a command line than this.
const COMMAND_LINE_BYTES: u64 = 1024;
/// No further thread is started while this many are stuck.
const MAX_READERS: usize = 4;

/// The number of threads that are reading, or have been left behind.
static READERS: AtomicUsize = AtomicUsize::new(0);

/// The snapshot grows as it is read, so that a reader that gets stuck leaves what it has found.
#[derive(Clone, Default)]
struct SharedSnapshot(Arc<Mutex<Snapshot>>);

impl SharedSnapshot {
    fn lock(&self) -> MutexGuard<'_, Snapshot> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Returns within four fifths of `time`, which leaves the rest for the analysis.
pub(super) fn take_snapshot(tree: &Tree, time: Duration) -> Snapshot {
    let started = Instant::now();
    let mut reader = Reader {
        tree: tree.clone(),
        snapshot: SharedSnapshot::default(),
        deadline: started + time * 3 / 5,
        may_block: true,
    };
    if let Some(finished) = read_in_thread(reader.clone()) {
        let _ = finished.recv_timeout((time * 4 / 5).saturating_sub(started.elapsed()));
    } else {
        reader.may_block = false;
        reader.read();
    }
    std::mem::take(&mut reader.snapshot.lock())
}

/// Returns a channel that tells when the reader has finished, or `None` if no thread can be had,
/// as when the command has used up a limit on processes.
fn read_in_thread(reader: Reader) -> Option<mpsc::Receiver<()>> {
    if READERS.load(Ordering::Relaxed) >= MAX_READERS {
        return None;
    }
    let (sender, finished) = mpsc::channel();
    let read = move || {
        READERS.fetch_add(1, Ordering::Relaxed);
        reader.read();
        READERS.fetch_sub(1, Ordering::Relaxed);
        let _ = sender.send(());
    };
    thread::Builder::new().spawn(read).ok()?;
    Some(finished)
}

#[derive(Clone)]
struct Reader {
    tree: Tree,
    snapshot: SharedSnapshot,
    /// No further process, thread or descriptor is begun after this.
    deadline: Instant,
    /// If this is false, what may be slow is left alone: memory, files and the tables of sockets.
    may_block: bool,
}

impl Reader {
    fn read(&self) {
        let mut members = Vec::new();
        let has_seen_all = self.tree.walk_newest_first(self.deadline, |handle| {
            if members.len() == MAX_MEMBERS {
                return ControlFlow::Break(());
            }
            // The handle is not kept, because a stop needs descriptors too, and a reader that is
            // left behind would never give them back.
            members.push((handle.process.clone(), self.read_member(handle)));
            ControlFlow::Continue(())
        });
        self.snapshot.lock().is_complete = has_seen_all;
        if !self.may_block {
            return;
        }

        let sockets = sockets::describe_watched(&members);
        self.snapshot.lock().sockets = sockets;
        for (process, member) in &members {
            if !self.is_late()
                && let Some(lock) = locks::find_awaited(process, member, &members)
            {
                self.snapshot.lock().locks.insert(member.pid, lock);
            }
        }
    }

    /// Adds a process to the snapshot, at first with only what is sure to be read at once.
    fn read_member(&self, handle: &ProcessHandle) -> Member {
        let process = &handle.process;
        let own_ticks = process.cpu_ticks - process.cpu_ticks_of_children;
        let mut member = Member {
            pid: process.pid,
            parent: process.parent,
            name: process.name.clone(),
            cpu_seconds: own_ticks as f64 / procfs::ticks_per_second() as f64,
            resident_bytes: process.resident_pages * procfs::page_size(),
            ..Member::default()
        };
        descriptors::read_into(&mut member, handle, self.deadline);
        let threads = calls::read_threads(handle, self.deadline);
        member.threads = Vec::from_iter(threads.iter().map(|it| it.decode(&member, None)));
        self.snapshot.lock().members.push(member.clone());

        // The memory of a process that waits for a file system may be locked meanwhile.
        let is_at_disk = |call: &Call| matches!(call, Call::Disk(_));
        if !self.may_block || member.threads.iter().any(is_at_disk) {
            return member;
        }
        let command_line = memory::read_start(handle, "cmdline", COMMAND_LINE_BYTES);
        let words = command_line.trim_ascii_end().split(|&byte| byte == 0);
        member.command = title(words.filter(|word| !word.is_empty()));
        let memory = Memory::of(handle);
        member.threads = Vec::from_iter(threads.iter().map(|it| it.decode(&member, Some(&memory))));
        if let Some(last) = self.snapshot.lock().members.last_mut() {
            last.clone_from(&member);
        }
        member
    }

    fn is_late(&self) -> bool {
        self.deadline <= Instant::now()
    }
}
