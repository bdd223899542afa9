//! Answers `status` from a helper process, so that the boundary never waits for it.
//!
//! A large tree takes long to read, a stuck process can block whoever reads its command line, and
//! the client may be slow. When no helper can be had, as when `--pids` is used up, the boundary
//! gives a brief answer itself: it reads no command lines or waits, and does not wait for the client.

use std::os::fd::{AsFd, OwnedFd};
use std::time::{Duration, Instant};

use boundary_report::{WaitsFor, seconds};
use boundary_supervisor::text::title;
use boundary_supervisor::tree::Tree;
use boundary_supervisor::tree::proc::{self, Process, ProcessHandle};
use boundary_supervisor::waits;
use rustix::net::{self, SendFlags, sockopt};
use rustix::process::{Signal, set_parent_process_death_signal};

use super::command::Command;
use crate::runtime::helper_process::HelperProcess;
use crate::runtime::init::supervisor_handle::SupervisorHandle;
use crate::state::status::{CommandStatus, LiveStatus, ProcessStatus};

/// The helper gives up on a client that reads nothing for this long.
const SEND_TIMEOUT: Duration = Duration::from_secs(5);
/// The helper spends this long at most on finding out what all the processes wait for.
const EXAMINATION_TIME: Duration = Duration::from_secs(1);
const PACKET_BYTES: usize = 32 * 1024;
const MAX_HELPERS: usize = 16;
/// A brief answer lists this many processes at most, so that it fits in the socket's buffer.
const BRIEF_PROCESSES: usize = 2000;
/// The kernel grants as much of this as the machine allows, which is 416 KiB by default.
const BRIEF_BUFFER_BYTES: usize = 4 << 20;
/// The boundary's own command is listed under this id. Those that came by `exec` start at 1.
const MAIN_ID: u64 = 0;

/// Adds every command and its processes to `status`, and sends the result. Returns the helper that
/// does so, unless the answer has been sent already.
///
/// `main` is the title and the supervisor of the boundary's own command.
pub(super) fn answer(
    client: &OwnedFd,
    mut status: LiveStatus,
    main: Option<(&str, &SupervisorHandle)>,
    commands: &[Command],
    helper_count: usize,
) -> Option<HelperProcess> {
    if helper_count < MAX_HELPERS {
        let helper = HelperProcess::start(&[client.as_fd()], |_| {
            let _ = set_parent_process_death_signal(Some(Signal::KILL));
            add_commands(&mut status, main, commands, EXAMINATION_TIME, |handle| {
                let command_line = handle.read("cmdline").unwrap_or_default();
                let command = title(command_line.split_terminator('\0').map(str::as_bytes));
                Some(describe_process(&handle.process, command))
            });
            let _ = sockopt::set_socket_timeout(client, sockopt::Timeout::Send, Some(SEND_TIMEOUT));
            send(client, &status, SendFlags::empty());
        });
        if let Ok(helper) = helper {
            return Some(helper);
        }
    }

    let mut room = BRIEF_PROCESSES;
    add_commands(&mut status, main, commands, Duration::ZERO, |handle| {
        room = room.checked_sub(1)?;
        let command = title([handle.process.name.as_bytes()].into_iter());
        Some(describe_process(&handle.process, command))
    });
    let _ = sockopt::set_socket_send_buffer_size(client, BRIEF_BUFFER_BYTES);
    send(client, &status, SendFlags::DONTWAIT);
    None
}

/// `describe` returns the entry for a process, or `None` to leave it out.
fn add_commands(
    status: &mut LiveStatus,
    main: Option<(&str, &SupervisorHandle)>,
    commands: &[Command],
    examination_time: Duration,
    mut describe: impl FnMut(&ProcessHandle) -> Option<ProcessStatus>,
) {
    let examine_until = Instant::now() + examination_time;
    let mut describe_command = |id, title: &str, supervisor: &SupervisorHandle| {
        let mut processes = Vec::new();
        let tree = Tree::below(supervisor.pid().and_then(proc::translate));
        tree.walk(|handle| processes.extend(describe(handle)));
        let time_left = examine_until.saturating_duration_since(Instant::now());
        CommandStatus {
            id,
            command: title.to_owned(),
            seconds: seconds(supervisor.started.elapsed()),
            diagnosis: add_waits(&mut processes, &tree, time_left),
            processes,
        }
    };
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
}

/// Notes what each process waits for, and returns the diagnosis.
fn add_waits(processes: &mut [ProcessStatus], tree: &Tree, time: Duration) -> Option<String> {
    if time.is_zero() {
        return None;
    }
    let findings = waits::examine(tree, None, time);
    for examined in findings.processes {
        if let Some(process) = processes.iter_mut().find(|it| it.pid == examined.pid) {
            (process.waits_for, process.detail) = (examined.waits_for, examined.detail);
        }
    }
    findings.diagnosis
}

fn describe_process(process: &Process, command: String) -> ProcessStatus {
    ProcessStatus {
        pid: process.pid,
        parent: process.parent,
        state: process.state,
        name: process.name.clone(),
        command,
        waits_for: WaitsFor::Unknown,
        detail: None,
    }
}

fn send(client: &OwnedFd, status: &LiveStatus, flags: SendFlags) {
    let json = serde_json::to_vec(status).unwrap_or_default();
    for packet in json.chunks(PACKET_BYTES) {
        if net::send(client, packet, flags | SendFlags::NOSIGNAL).is_err() {
            return;
        }
    }
}
