//! Creates network namespaces, and lets a test's thread visit them.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::thread::{LinkNameSpaceType, UnshareFlags, move_into_link_name_space};

use crate::sys;

/// A handle that keeps a network namespace alive.
pub struct NetworkNamespace(File);

impl NetworkNamespace {
    pub(super) fn create_and_enter() -> Self {
        sys::unshare(UnshareFlags::NEWNET).expect("create a network namespace");
        Self::current()
    }

    fn current() -> Self {
        Self(File::open("/proc/thread-self/ns/net").expect("open our network namespace"))
    }

    /// Returns the namespace that a process is in.
    pub fn of_process(pid: i32) -> Self {
        Self(File::open(format!("/proc/{pid}/ns/net")).expect("open the process's network"))
    }

    /// Runs `work` in this namespace. The sockets, threads and processes that it makes stay there.
    pub fn within<T>(&self, work: impl FnOnce() -> T) -> T {
        let previous = Self::current();
        self.enter();
        let result = work();
        previous.enter();
        result
    }

    fn enter(&self) {
        move_into_link_name_space(self.as_fd(), Some(LinkNameSpaceType::Network))
            .expect("enter a network namespace");
    }
}

impl AsFd for NetworkNamespace {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
