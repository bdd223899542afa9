//! Answers `status` from a process of its own: a large tree takes long to read, a stuck process can block the
//! reader of its command line, and the client may be slow.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use boundary_supervisor::descriptors;
use boundary_supervisor::tree::{Tree, proc};
use boundary_sys::process::{self, Forked};
use rustix::net::{self, SendFlags, sockopt};
use rustix::process::{Pid, Signal, set_parent_process_death_signal};

use crate::state::status::{LiveStatus, Member, Running, title};

const CLIENT_PATIENCE: Duration = Duration::from_secs(5);

/// One entry of the answer, whose processes are still to be found.
pub struct Subject {
    pub running: Running,
    pub supervisor: Option<Pid>,
    pub is_job: bool,
}

pub fn answer(
    client: &OwnedFd,
    mut activity: LiveStatus,
    subjects: impl Iterator<Item = Subject>,
) -> Option<Pid> {
    if let Forked::Parent(clerk) = process::fork().ok()? {
        return Some(clerk);
    }
    let _ = set_parent_process_death_signal(Some(Signal::KILL));
    descriptors::exit_after(&[client.as_fd()], || {
        for Subject {
            mut running,
            supervisor,
            is_job,
        } in subjects
        {
            Tree::below(supervisor.and_then(proc::translate)).walk(|handle| {
                let proc::Process {
                    pid,
                    parent,
                    state,
                    name,
                    ..
                } = handle.process.clone();
                let command = title(
                    handle
                        .read("cmdline")
                        .unwrap_or_default()
                        .split_terminator('\0')
                        .map(str::as_bytes),
                );
                running.processes.push(Member {
                    pid,
                    parent,
                    state,
                    name,
                    command,
                });
            });
            if is_job {
                &mut activity.jobs
            } else {
                &mut activity.commands
            }
            .push(running);
        }
        let _ = sockopt::set_socket_timeout(client, sockopt::Timeout::Send, Some(CLIENT_PATIENCE));
        let json = serde_json::to_vec(&activity).unwrap_or_default();
        let _ = json
            .chunks(32 * 1024)
            .try_for_each(|chunk| net::send(client, chunk, SendFlags::NOSIGNAL).map(drop));
    })
}
