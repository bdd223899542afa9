//! Answers `status` from a helper process, so that the boundary never waits for it.
//!
//! A large tree takes long to read, a stuck process can block whoever reads its command line, and
//! the client may be slow.

use std::os::fd::{AsFd, OwnedFd};
use std::time::Duration;

use boundary_report::seconds;
use boundary_supervisor::tree::Tree;
use boundary_supervisor::tree::proc::{self, ProcessHandle};
use boundary_sys::error::StepError;
use rustix::net::{self, SendFlags, sockopt};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::command::Command;
use crate::runtime::helper_process::HelperProcess;
use crate::runtime::init::supervisor_handle::SupervisorHandle;
use crate::state::status::{CommandStatus, LiveStatus, ProcessStatus, title};

/// The helper gives up on a client that reads nothing for this long.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
const PACKET_BYTES: usize = 32 * 1024;
/// The boundary's own command is listed under this id. Those that came by `exec` start at 1.
const MAIN_ID: u64 = 0;

/// Starts a helper that adds every command and its processes to `status`, and sends the result.
///
/// `main` is the title and the supervisor of the boundary's own command.
pub(super) fn answer(
    client: &OwnedFd,
    mut status: LiveStatus,
    main: Option<(&str, &SupervisorHandle)>,
    commands: &[Command],
) -> Result<HelperProcess, StepError> {
    HelperProcess::start(&[client.as_fd()], |_| {
        let _ = set_parent_process_death_signal(Some(Signal::KILL));
        if let Some((title, supervisor)) = main {
            let entry = describe_command(MAIN_ID, title, supervisor);
            status.commands.push(entry);
        }
        for command in commands {
            let entry = describe_command(command.id, &command.title, &command.supervisor);
            if command.is_job {
                status.jobs.push(entry);
            } else {
                status.commands.push(entry);
            }
        }
        send(client, &status);
    })
}

fn describe_command(id: u64, title: &str, supervisor: &SupervisorHandle) -> CommandStatus {
    let mut running = CommandStatus {
        id,
        command: title.to_owned(),
        seconds: seconds(supervisor.started.elapsed()),
        processes: Vec::new(),
    };
    let tree = Tree::below(supervisor.pid().and_then(proc::translate));
    tree.walk(|handle| running.processes.push(describe_process(handle)));
    running
}

fn describe_process(handle: &ProcessHandle) -> ProcessStatus {
    let command_line = handle.read("cmdline").unwrap_or_default();
    let process = &handle.process;
    ProcessStatus {
        pid: process.pid,
        parent: process.parent,
        state: process.state,
        name: process.name.clone(),
        command: title(command_line.split_terminator('\0').map(str::as_bytes)),
    }
}

fn send(client: &OwnedFd, status: &LiveStatus) {
    let _ = sockopt::set_socket_timeout(client, sockopt::Timeout::Send, Some(SEND_TIMEOUT));
    let json = serde_json::to_vec(status).unwrap_or_default();
    for packet in json.chunks(PACKET_BYTES) {
        if net::send(client, packet, SendFlags::NOSIGNAL).is_err() {
            return;
        }
    }
}
