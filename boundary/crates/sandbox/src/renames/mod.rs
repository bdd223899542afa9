//! Makes renaming a folder work in a workspace.
//!
//! An overlay refuses to rename a folder that a lower layer has, and an ordinary user cannot turn
//! that off. So a command's renames pass through a helper outside the sandbox. It leaves files to
//! the kernel. For a folder, it first moves the entries into a new folder of the upper layer.
//!
//! The helper decides nothing about what is allowed. It acts only inside the workspace's overlays,
//! and with the caller's own ids. Whatever it does not do goes to the kernel unchanged.

mod caller;
mod channel;
mod object_links;
mod place;
mod rebuild;
mod request;

use std::os::fd::{AsFd, BorrowedFd};

use boundary_sys::poll::{self, Poll};
use boundary_sys::seccomp_listener::{Answer, Call, Listener};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::{Resource, getrlimit, setrlimit};

use self::caller::Caller;
pub use self::channel::{CommandEnd, HelperEnd, channel};
use self::request::FolderRename;

/// Returns the system calls that must pass through the helper.
pub(crate) fn calls() -> Vec<libc::c_long> {
    [request::CALLS, object_links::CALLS].concat()
}

/// One command and all that it starts.
struct Client {
    listener: Listener,
    /// The device numbers of the workspace's overlays.
    devices: Vec<u64>,
}

/// Answers renames until no command can come any more, or until `parent` is readable.
pub fn serve(end: &HelperEnd, parent: BorrowedFd) {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);

    let mut clients: Vec<Client> = Vec::new();
    loop {
        let mut poll = Poll::default();
        poll.read(&parent).read(end);
        for client in &clients {
            poll.read(&client.listener);
        }
        let ready = poll.wait();
        if ready.has(&parent) {
            return;
        }
        clients.retain(|client| !ready.has(&client.listener) || client.serve_one());
        if ready.has(end) {
            let Some((listener, devices)) = end.receive() else {
                return;
            };
            clients.extend(listener.map(|listener| Client { listener, devices }));
        }
    }
}

impl Client {
    /// Returns false once all the client's processes are gone.
    fn serve_one(&self) -> bool {
        // With no flags, only a hang-up makes the descriptor ready.
        if poll::is_ready(&self.listener.as_fd(), PollFlags::empty()) {
            return false;
        }
        if let Ok(call) = self.listener.receive() {
            let answer = self.handle(&call).unwrap_or(Answer::Proceed);
            self.listener.answer(&call, answer);
        }
        true
    }

    /// Returns `None` if the call is left to the kernel, which then also gives the right error.
    fn handle(&self, call: &Call) -> Option<Answer> {
        let caller = Caller::open(call.thread).ok()?;
        if object_links::CALLS.contains(&call.number) {
            let must_fail = object_links::renumbers_an_object(call, &caller, &self.devices)?;
            return must_fail.then_some(Answer::Failed(Errno::XDEV));
        }
        let rename = FolderRename::of(call, &caller, &self.devices)?;
        let is_wanted = || self.listener.is_waiting(call);
        let ids = caller.ids().ok()?;
        if !is_wanted() {
            return None;
        }
        ids.run(|| rename.carry_out(&caller, &is_wanted).ok())?;
        Some(Answer::Done)
    }
}
