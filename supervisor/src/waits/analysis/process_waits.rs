//! Collects the waits of a process's threads, and picks the one that stands for the process.

use super::tree_index::TreeIndex;
use super::wait::{OtherEnd, Wait};
use crate::waits::snapshot::Member;

impl Wait {
    /// Orders the things that one thread waits for at once. Input is low, because a program that
    /// serves or relays something else often watches its input too.
    fn weight_in_thread(&self) -> u8 {
        match self {
            Self::Peer(_) => 6,
            Self::Clients(_) => 5,
            Self::Pipe(..) => 4,
            Self::Unknown => 3,
            Self::Child(_) => 2,
            Self::Input(_) => 1,
            _ => 0,
        }
    }

    /// Returns whether this wait of any thread explains a main thread that waits for threads.
    /// Sleeps and sockets do not, because a thread in the background may have them all along.
    fn explains_main_thread(&self) -> bool {
        matches!(
            self,
            Self::Input(_) | Self::Lock(_) | Self::Child(_) | Self::Pipe(_, OtherEnd::Members(_))
        )
    }
}

/// What each thread of a process waits for. The main thread is first.
pub(super) struct ProcessWaits(Vec<Vec<Wait>>);

impl ProcessWaits {
    pub(super) fn new(index: &TreeIndex, member: &Member) -> Self {
        let mut threads = Vec::new();
        for (position, call) in member.threads.iter().enumerate() {
            let mut waits = index.resolve(member, call, position == 0);
            waits.sort_by_key(|wait| std::cmp::Reverse(wait.weight_in_thread()));
            threads.push(waits);
        }
        Self(threads)
    }

    /// Returns every wait of every thread.
    pub(super) fn all(&self) -> impl Iterator<Item = &Wait> {
        self.0.iter().flatten()
    }

    /// Returns the weightiest wait of each thread.
    pub(super) fn of_threads(&self) -> impl Iterator<Item = &Wait> {
        self.0.iter().filter_map(|waits| waits.first())
    }

    /// Returns the wait that stands for the whole process.
    pub(super) fn of_process(&self) -> &Wait {
        let find = |is_wanted: fn(&Wait) -> bool| self.of_threads().find(|wait| is_wanted(wait));
        if let Some(running) = find(|wait| matches!(wait, Wait::Running)) {
            return running;
        }
        if let Some(stuck) = find(|wait| matches!(wait, Wait::Disk(_) | Wait::Suspended)) {
            return stuck;
        }
        match self.of_threads().next() {
            Some(main @ Wait::Thread { .. }) => find(Wait::explains_main_thread).unwrap_or(main),
            Some(main) => main,
            None => &Wait::Unknown,
        }
    }
}
