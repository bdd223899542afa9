//! Takes connections to a live boundary, and their requests. It never waits for a client.

use std::collections::VecDeque;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use boundary_sys::descriptor::peer_of;
use boundary_sys::poll::{Poll, Ready};
use rustix::io::Errno;
use rustix::net::{Shutdown, SocketFlags, accept_with, shutdown};
use rustix::process::geteuid;

use crate::error::{Error, Result};
use crate::state::protocol::Request;

pub struct ControlListener {
    listener: OwnedFd,
    /// Those that have yet to say what they want, the oldest first.
    silent: VecDeque<OwnedFd>,
    silent_limit: usize,
    /// Set while we are out of descriptors, when the listener would wake us without end.
    paused_until: Option<Instant>,
}

pub struct IncomingRequest {
    pub socket: OwnedFd,
    pub request: Result<(Request, Vec<OwnedFd>)>,
}

impl ControlListener {
    pub fn new(listener: OwnedFd, silent_limit: usize) -> Self {
        Self {
            listener,
            silent: VecDeque::new(),
            silent_limit,
            paused_until: None,
        }
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        match self.paused_until.filter(|&until| until > Instant::now()) {
            Some(until) => poll.until(until),
            None => poll.read(&self.listener),
        };
        for socket in &self.silent {
            poll.read(socket);
        }
    }

    /// One at a time, so that a crowd of clients cannot keep a stop waiting.
    pub fn next(&mut self, ready: &Ready) -> Option<IncomingRequest> {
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
        let is_owner = peer_of(&socket).is_ok_and(|(uid, _)| uid == geteuid().as_raw());
        let request = if is_owner {
            request
        } else {
            Err(Error::Refused(
                "the boundary belongs to another user".into(),
            ))
        };
        Some(IncomingRequest { socket, request })
    }

    /// Turns away all who have yet to be served. The kernel would do that at our exit, but it hangs up on a client
    /// before it closes the descriptors in its request, and so `exec` could return with its caller's pipes still held.
    pub fn close(&mut self) {
        let _ = shutdown(&self.listener, Shutdown::Read);
        let queued = std::iter::from_fn(|| accept_with(&self.listener, SocketFlags::CLOEXEC).ok());
        for socket in self.silent.drain(..).chain(queued) {
            let _ = shutdown(&socket, Shutdown::Read);
            drop(Request::receive(&socket));
        }
    }

    fn accept(&mut self) -> Option<OwnedFd> {
        let accepted = accept_with(&self.listener, SocketFlags::CLOEXEC);
        if accepted
            .as_ref()
            .is_err_and(|errno| ![Errno::AGAIN, Errno::CONNABORTED].contains(errno))
        {
            self.silent.pop_front();
            self.paused_until = Some(Instant::now() + Duration::from_millis(20));
        }
        accepted.ok()
    }
}
