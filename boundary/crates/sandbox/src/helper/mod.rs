//! The helper, a process outside the sandbox through which some of a command's system calls pass.
//!
//! It records denials, notes the changes of owner and user in an image, and makes renaming a folder
//! work in a workspace. An overlay refuses to rename a folder that a lower layer has, and an
//! ordinary user cannot turn that off. So the helper first moves the entries into a new folder of
//! the upper layer.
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

use boundary_sys::poll::{self, Poll, Ready};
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
use crate::denials::{self, Observation, Observer};

/// Returns the system calls that must pass through the helper in a workspace.
pub(crate) fn rename_calls() -> Vec<libc::c_long> {
    [request::CALLS, object_links::CALLS].concat()
}

/// One command and all that it starts.
struct Client<'a> {
    /// This is closed once all those processes are gone.
    listener: Option<Listener>,
    /// This is kept until the command's supervisor has gone, which asks for it at the very end.
    observation: Option<Observation<'a>>,
    /// The device numbers of the workspace's overlays.
    devices: Vec<u64>,
}

/// Answers calls until no command can come any more, or until `parent` is readable.
pub fn serve(end: &HelperEnd, parent: BorrowedFd, observer: Option<&Observer>) {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);

    let mut clients: Vec<Client> = Vec::new();
    loop {
        let mut poll = Poll::default();
        poll.read(&parent).read(end);
        for client in &clients {
            client.watch(&mut poll);
        }
        let ready = poll.wait();
        if ready.has(&parent) {
            return;
        }
        clients.retain_mut(|client| client.advance(&ready, end));
        if ready.has(end) {
            let Some(handover) = end.receive(observer.is_some()) else {
                return;
            };
            clients.push(Client::new(handover, observer));
        }
    }
}

impl<'a> Client<'a> {
    fn new(handover: Handover, observer: Option<&'a Observer>) -> Self {
        // Only in there may we take an image's ids. Entering it again fails, and does no harm.
        if let Some(namespace) = handover.user_namespace {
            let _ = move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User));
        }
        let mut observation = None;
        if let (Some(observer), Some(ends)) = (observer, handover.observation) {
            observation = Some(Observation::new(observer, ends.socket, ends.root));
        }
        Self {
            listener: handover.listener,
            observation,
            devices: handover.devices,
        }
    }

    fn watch<'p>(&'p self, poll: &mut Poll<'p>) {
        if let Some(listener) = &self.listener {
            poll.read(listener);
        }
        if let Some(observation) = &self.observation {
            poll.read(observation);
        }
    }

    /// Returns false once nothing more can come from this client.
    fn advance(&mut self, ready: &Ready, end: &HelperEnd) -> bool {
        if let Some(listener) = self.listener.take_if(|listener| ready.has(listener)) {
            // With no flags, only a hang-up makes the descriptor ready.
            if !poll::is_ready(&listener, PollFlags::empty()) {
                self.serve_one(&listener, end);
                self.listener = Some(listener);
            }
        }
        if let Some(observation) = &mut self.observation
            && ready.has(observation)
            && !observation.answer_query()
        {
            self.observation = None;
        }
        self.listener.is_some() || self.observation.is_some()
    }

    fn serve_one(&mut self, listener: &Listener, end: &HelperEnd) {
        let Ok(call) = listener.receive() else {
            return;
        };
        if let Some(observation) = &mut self.observation {
            observation.note(&call);
        }
        let answer = if ID_CALLS.iter().any(|(number, _)| *number == call.number) {
            end.other_ids.set();
            Answer::Proceed
        } else if !self.devices.is_empty() && rename_calls().contains(&call.number) {
            self.rename(listener, &call).unwrap_or(Answer::Proceed)
        } else if denials::is_observed(&call) {
            Answer::Proceed
        } else {
            // The filter passes any other call on only because it refuses that call.
            Answer::Failed(Errno::PERM)
        };
        listener.answer(&call, answer);
    }

    /// Returns `None` if the call is left to the kernel, which then also gives the right error.
    fn rename(&self, listener: &Listener, call: &Call) -> Option<Answer> {
        let caller = Caller::open(call.thread).ok()?;
        if object_links::CALLS.contains(&call.number) {
            let must_fail = object_links::renumbers_an_object(call, &caller, &self.devices)?;
            return must_fail.then_some(Answer::Failed(Errno::XDEV));
        }
        let rename = FolderRename::of(call, &caller, &self.devices)?;
        let is_wanted = || listener.is_waiting(call);
        let ids = caller.ids().ok()?;
        if !is_wanted() {
            return None;
        }
        ids.run(|| rename.carry_out(&caller, &is_wanted).ok())?;
        Some(Answer::Done)
    }
}
