//! The helper, a process outside the sandbox through which some of a command's system calls pass.
//!
//! It records denials, notes the changes of owner and user in an image, and makes renaming a folder
//! work in a workspace. An overlay refuses to rename a folder that a lower layer has, and an
//! ordinary user cannot turn that off. So the helper first moves the entries into a new folder of
//! the upper layer.
//!
//! For that it acts only inside the workspace's overlays, and with the caller's own ids. Whatever it
//! does not do goes to the kernel unchanged. Only in `set_id` does it decide what is allowed.

mod call_queue;
mod caller;
mod channel;
mod id_changes;
mod object_links;
mod place;
mod rebuild;
mod request;
pub(crate) mod set_id;

use std::os::fd::{AsFd, BorrowedFd};

use boundary_sys::poll::{self, Poll, Ready};
use boundary_sys::seccomp_listener::{Answer, Call, Listener};
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::net::{Shutdown, shutdown};
use rustix::process::{Resource, getrlimit, setrlimit};
use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use self::call_queue::CallQueue;
use self::caller::Caller;
use self::channel::Handover;
pub use self::channel::{CommandEnd, HelperEnd, channel};
pub(crate) use self::id_changes::{ID_CALLS, OtherIdsFlag};
use self::request::FolderRename;
use crate::denials::{self, Observation, Observer};
use crate::mount::OwnFiles;

/// Returns the system calls that must pass through the helper in a workspace.
pub(crate) fn rename_calls() -> Vec<libc::c_long> {
    [request::CALLS, object_links::CALLS].concat()
}

/// One command and all that it starts.
struct Client<'a> {
    /// This is closed once all those processes are gone.
    calls: Option<CallQueue>,
    /// This is kept until the command's supervisor has gone, which asks for it at the very end.
    observation: Option<Observation<'a>>,
    /// The device numbers of the workspace's overlays.
    devices: Vec<u64>,
    /// This is set if no other files may become set-id.
    own_files: Option<OwnFiles>,
    /// This tells the workspace whether a folder is being renamed.
    note_renaming: &'a dyn Fn(bool),
}

/// Answers calls until no command can come any more, or until `parent` has a message.
///
/// If the parent or the boundary process dies, the commands are served to their end. They are about
/// to be killed, and must not act on a call that failed for want of a helper.
///
/// `note_renaming` gets true before the first step of a folder's rename, and false after the last.
pub fn serve(
    end: &HelperEnd,
    parent: BorrowedFd,
    observer: Option<&Observer>,
    note_renaming: &dyn Fn(bool),
) {
    let mut limit = getrlimit(Resource::Nofile);
    limit.current = limit.maximum;
    let _ = setrlimit(Resource::Nofile, limit);

    let mut clients: Vec<Client> = Vec::new();
    let (mut has_lost_parent, mut is_channel_closed) = (false, false);
    while !is_channel_closed || !clients.is_empty() {
        let mut poll = Poll::default();
        if !is_channel_closed {
            poll.read(end);
        }
        if !has_lost_parent {
            poll.read(&parent);
        }
        for client in &clients {
            client.watch(&mut poll);
        }
        let ready = poll.wait();
        if ready.has(&parent) {
            has_lost_parent = has_hung_up(&parent);
            if !has_lost_parent {
                return;
            }
            // A command that has reached us by now is still served, and a later one fails to start.
            let _ = shutdown(end, Shutdown::Both);
        }
        clients.retain_mut(|client| client.advance(&ready, end));
        if ready.has(end) {
            match end.receive(observer.is_some()) {
                Some(handover) => clients.push(Client::new(handover, observer, note_renaming)),
                None if has_hung_up(end) => is_channel_closed = true,
                None => return,
            }
        }
    }
}

fn has_hung_up(socket: &impl AsFd) -> bool {
    // With no flags, only a hang-up makes the socket ready.
    poll::is_ready(socket, PollFlags::empty())
}

impl<'a> Client<'a> {
    fn new(
        handover: Handover,
        observer: Option<&'a Observer>,
        note_renaming: &'a dyn Fn(bool),
    ) -> Self {
        // Only in there may we take an image's ids. Entering it again fails, and does no harm.
        if let Some(namespace) = handover.user_namespace {
            let _ = move_into_link_name_space(namespace.as_fd(), Some(LinkNameSpaceType::User));
        }
        let mut observation = None;
        if let (Some(observer), Some(ends)) = (observer, handover.observation) {
            observation = Some(Observation::new(observer, ends.socket, ends.root));
        }
        Self {
            calls: handover.listener.map(CallQueue::new),
            observation,
            devices: handover.devices,
            own_files: handover.own_files,
            note_renaming,
        }
    }

    fn watch<'p>(&'p self, poll: &mut Poll<'p>) {
        if let Some(calls) = &self.calls {
            calls.watch(poll);
        }
        if let Some(observation) = &self.observation {
            poll.read(observation);
        }
    }

    /// Returns false once nothing more can come from this client.
    fn advance(&mut self, ready: &Ready, end: &HelperEnd) -> bool {
        if let Some(mut calls) = self.calls.take() {
            if let Some(call) = calls.next(ready) {
                let answer = self.handle(&call, &calls.listener, end);
                calls.answer(&call, answer);
            }
            if !calls.is_closed {
                self.calls = Some(calls);
            }
        }
        if let Some(observation) = &mut self.observation
            && ready.has(observation)
            && !observation.answer_query()
        {
            self.observation = None;
        }
        self.calls.is_some() || self.observation.is_some()
    }

    fn handle(&mut self, call: &Call, listener: &Listener, end: &HelperEnd) -> Answer {
        if let Some(observation) = &mut self.observation {
            observation.note(call);
        }
        if let Some(own_files) = &self.own_files
            && set_id::is_guarded(call)
        {
            set_id::carry_out(call, listener, own_files)
        } else if ID_CALLS.iter().any(|(number, _)| *number == call.number) {
            end.other_ids.set();
            Answer::Proceed
        } else if !self.devices.is_empty() && rename_calls().contains(&call.number) {
            self.rename(listener, call).unwrap_or(Answer::Proceed)
        } else if denials::is_observed(call) {
            Answer::Proceed
        } else {
            // The filter passes any other call on only because it refuses that call.
            Answer::Failed(Errno::PERM)
        }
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
        (self.note_renaming)(true);
        let renamed = ids.run(|| rename.carry_out(&caller, &is_wanted).ok());
        (self.note_renaming)(false);
        renamed?;
        Some(Answer::Done)
    }
}
