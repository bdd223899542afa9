//! Sends CONT to suspended processes, which cannot act on a stop signal without it.
//!
//! Other processes get none, because programs see it and bash can lose a trap to it.

use boundary_sys::signal::Signal;

use super::proc::{Process, ProcessHandle};

impl Process {
    /// Returns false if the process was running or asleep when it was read.
    pub(crate) fn may_be_suspended(&self) -> bool {
        !matches!(self.state, 'R' | 'S' | 'D')
    }

    /// Sends CONT if the process is suspended.
    pub(crate) fn resume_if_suspended(&self) {
        if matches!(self.state, 'T' | 'Z')
            && let Some(handle) = self.reopen()
            && handle.state_of_living_thread() == 'T'
        {
            handle.signal(Signal::CONT);
        }
    }
}

impl ProcessHandle {
    /// Sends CONT after a stop signal, unless the process is known not to be suspended. That is not
    /// known of one that `/proc` hides, or that its tracer holds.
    pub(crate) fn follow_up(&self, stop_signal: Signal) {
        if let Some(follow_up) = stop_signal.follow_up()
            && !matches!(self.state_of_living_thread(), 'R' | 'S' | 'D' | 'Z' | 'X')
        {
            self.signal(follow_up);
        }
    }

    /// Returns the state of the first thread, or that of another if the first has exited.
    fn state_of_living_thread(&self) -> char {
        if self.process.state != 'Z' {
            return self.process.state;
        }
        for id in self.thread_ids() {
            if let Some(thread) = Self::open(id)
                && thread.process.state != 'Z'
            {
                return thread.process.state;
            }
        }
        'Z'
    }
}
