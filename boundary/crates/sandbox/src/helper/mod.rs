//! The helper, a process outside the sandbox through which some of a command's system calls pass.
//!
//! It notes the changes of owner and user in an image, and makes renaming a folder work in a
//! workspace. An overlay refuses to rename a folder that a lower layer has, and an ordinary user
//! cannot turn that off. So the helper first moves the entries into a new folder of the upper layer.
//!
//! The helper decides nothing about what is allowed. It acts only inside the workspace's overlays,
//! and with the caller's own ids. Whatever it does not do goes to the kernel unchanged.

mod caller;
mod channel;
mod id_changes;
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
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use self::caller::Caller;
use self::channel::Handover;
pub use self::channel::{CommandEnd, HelperEnd, channel};
pub(crate) use self::id_changes::{ID_CALLS, OtherIdsFlag};
use self::request::FolderRename;

/// Returns the system calls that must pass through the helper in a workspace.
pub(crate) fn rename_calls() -> Vec<libc::c_long> {
    [request::CALLS, object_links::CALLS].concat()
}

/// One command and all that it starts.
struct Client {
    listener: Listener,
    /// The device numbers of the workspace's overlays.
    devices: Vec<u64>,
}

/// Answers calls until no command can come any more, or until `parent` is readable.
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
        clients.retain(|client| !ready.has(&client.listener) || client.serve_one(end));
        if ready.has(end) {
            let Some(Handover {
                listener,
                user_namespace,
                devices,
            }) = end.receive()
            else {
                return;
            };
            // Only in there may we take an image's ids. Entering it again fails, and does no harm.
            if let Some(namespace) = user_namespace {
                let _ = move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User));
            }
            clients.extend(listener.map(|listener| Client { listener, devices }));
        }
    }
}

impl Client {
    /// Returns false once all the client's processes are gone.
    fn serve_one(&self, end: &HelperEnd) -> bool {
        // With no flags, only a hang-up makes the descriptor ready.
        if poll::is_ready(&self.listener.as_fd(), PollFlags::empty()) {
            return false;
        }
        if let Ok(call) = self.listener.receive() {
            let mut answer = Answer::Proceed;
            if ID_CALLS.iter().any(|(number, _)| *number == call.number) {
                end.other_ids.set();
            } else if let Some(own_answer) = self.handle(&call) {
                answer = own_answer;
            }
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
