//! Accepts connections to a live boundary and reads their requests. It never waits for a client.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use boundary_sys::descriptor::peer_of;
use boundary_sys::poll::{Poll, Ready};
use rustix::io::Errno;
use rustix::net::{Shutdown, SocketFlags, accept_with, shutdown};
use rustix::process::geteuid;

use crate::error::{Result, refuse};
use crate::state::protocol::Request;

/// While we are out of descriptors, a queued connection would end every poll at once. So the
/// listener is left alone for this long after a failure.
const ACCEPT_PAUSE: Duration = Duration::from_millis(20);

pub(super) struct ControlListener {
    listener: OwnedFd,
    /// These clients have connected but sent no request yet. The oldest is first.
    silent: VecDeque<OwnedFd>,
    silent_limit: usize,
    paused_until: Option<Instant>,
}

pub(super) struct IncomingRequest {
    pub(super) socket: OwnedFd,
    /// This is the request with its descriptors, or the reason to refuse it.
    pub(super) request: Result<(Request, Vec<OwnedFd>)>,
}

impl ControlListener {
    pub(super) fn new(listener: OwnedFd, silent_limit: usize) -> Self {
        Self {
            listener,
            silent: VecDeque::new(),
            silent_limit,
            paused_until: None,
        }
    }

    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        match self.paused_until {
            Some(until) if until > Instant::now() => poll.until(until),
            _ => poll.read(&self.listener),
        };
        for socket in &self.silent {
            poll.read(socket);
        }
    }

    /// Returns the next request, if one has arrived.
    pub(super) fn next(&mut self, ready: &Ready) -> Option<IncomingRequest> {
        let socket = match self.silent.iter().position(|socket| ready.has(socket)) {
            Some(index) => self.silent.remove(index)?,
            None if ready.has(&self.listener) => self.accept()?,
            None => return None,
        };
        let Some(request) = Request::receive(&socket) else {
            if self.silent.len() >= self.silent_limit {
                self.silent.pop_front();
            }
            self.silent.push_back(socket);
            return None;
        };
        let request = check_owner(&socket).and(request);
        Some(IncomingRequest { socket, request })
    }

    /// Turns away every client that has not been served yet.
    ///
    /// The kernel would do that at our exit, but it hangs up on a client before it closes the
    /// descriptors in its request. `exec` could then return while its caller's pipes are still held.
    pub(super) fn close(&mut self) {
        let _ = shutdown(&self.listener, Shutdown::Read);
        for socket in self.silent.drain(..) {
            turn_away(socket);
        }
        while let Ok(socket) = accept_with(&self.listener, SocketFlags::CLOEXEC) {
            turn_away(socket);
        }
    }

    fn accept(&mut self) -> Option<OwnedFd> {
        match accept_with(&self.listener, SocketFlags::CLOEXEC) {
            Ok(socket) => Some(socket),
            Err(Errno::AGAIN | Errno::CONNABORTED) => None,
            Err(_) => {
                // Dropping a silent client frees a descriptor for the next attempt.
                self.silent.pop_front();
                self.paused_until = Some(Instant::now() + ACCEPT_PAUSE);
                None
            }
        }
    }
}

fn check_owner(socket: &OwnedFd) -> Result<()> {
    if !peer_of(socket).is_ok_and(|(uid, _)| uid == geteuid().as_raw()) {
        refuse!("the boundary belongs to another user");
    }
    Ok(())
}

/// Closes the descriptors in a client's unread request, and only then hangs up.
fn turn_away(socket: OwnedFd) {
    let _ = shutdown(&socket, Shutdown::Read);
    drop(Request::receive(&socket));
}
