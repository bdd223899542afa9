//! Takes a command's calls from the kernel as early as it can, and keeps them until their turn.
//!
//! Until a call is taken, a signal interrupts it, and a program whose handler does not restart
//! calls sees `EINTR` from one that never fails so. The signal is mostly that of a child's end.
//! So every waiting call is taken before any is answered, which might let a child finish.

use std::collections::VecDeque;
use std::time::Instant;

use boundary_sys::poll::{Poll, Ready};
use boundary_sys::seccomp_listener::{Answer, Call, Listener};
use rustix::event::{self, PollFd, PollFlags, Timespec};

/// A command that interrupts its own calls without end must not keep us from the other commands.
const MAX_TAKEN_AT_ONCE: usize = 64;

pub(super) struct CallQueue {
    pub(super) listener: Listener,
    taken: VecDeque<Call>,
    /// This is true once every process that has the filter is gone.
    pub(super) is_closed: bool,
}

impl CallQueue {
    pub(super) fn new(listener: Listener) -> Self {
        Self {
            listener,
            taken: VecDeque::new(),
            is_closed: false,
        }
    }

    pub(super) fn watch<'p>(&'p self, poll: &mut Poll<'p>) {
        poll.read(&self.listener);
        if !self.taken.is_empty() {
            poll.until(Instant::now());
        }
    }

    /// Returns the call that has waited longest.
    pub(super) fn next(&mut self, ready: &Ready) -> Option<Call> {
        if self.taken.is_empty() && ready.has(&self.listener) {
            self.take_waiting_calls();
        }
        self.taken.pop_front()
    }

    pub(super) fn answer(&mut self, call: &Call, answer: Answer) {
        self.take_waiting_calls();
        self.listener.answer(call, answer);
    }

    fn take_waiting_calls(&mut self) {
        for _ in 0..MAX_TAKEN_AT_ONCE {
            let mut watched = [PollFd::new(&self.listener, PollFlags::IN)];
            let _ = event::poll(&mut watched, Some(&Timespec::default()));
            let events = watched[0].revents();
            self.is_closed = events.contains(PollFlags::HUP);
            if self.is_closed || !events.contains(PollFlags::IN) {
                return;
            }
            // This fails if a signal has interrupted the call meanwhile.
            if let Ok(call) = self.listener.receive() {
                self.taken.push_back(call);
            }
        }
    }
}
