//! Lists what the descriptors of a process lead to, without touching those files.

use std::path::Path;
use std::time::Instant;

use procfs::process::{FDPermissions, FDTarget};

use crate::tree::proc::ProcessHandle;
use crate::waits::snapshot::{Descriptor, Member, Target};

/// One process with more than this must not use up the time of all the others.
const MAX_DESCRIPTORS: usize = 1024;

pub(super) fn read_into(member: &mut Member, handle: &ProcessHandle, deadline: Instant) {
    let Some(Ok(listing)) = handle.reopen_with_procfs().map(|process| process.fd()) else {
        return;
    };
    for info in listing.flatten() {
        if member.descriptors.len() == MAX_DESCRIPTORS || deadline <= Instant::now() {
            return;
        }
        let descriptor = Descriptor {
            is_readable: info.mode().contains(FDPermissions::READ),
            is_writable: info.mode().contains(FDPermissions::WRITE),
            target: classify(info.target),
        };
        member.descriptors.insert(info.fd, descriptor);
    }
    // The listing of a process that we may not inspect can be empty, instead of failing.
    member.has_all_descriptors = !member.descriptors.is_empty();
}

fn classify(target: FDTarget) -> Target {
    match target {
        FDTarget::Pipe(inode) => Target::Pipe(inode),
        FDTarget::Socket(inode) => Target::Socket(inode),
        FDTarget::Path(path) if path.starts_with("/dev") && path.ends_with("ptmx") => {
            Target::TerminalMaster
        }
        FDTarget::Path(path) if is_terminal(&path) => Target::Terminal(path),
        FDTarget::Path(path) => Target::Path(path),
        FDTarget::AnonInode(kind) => match kind.as_str() {
            "[pidfd]" => Target::Process,
            "[timerfd]" => Target::Timer,
            "[eventfd]" | "[signalfd]" | "[io_uring]" => Target::WakeUp,
            _ => Target::Other,
        },
        _ => Target::Other,
    }
}

/// A serial line is left out, because a device may be at its other end.
fn is_terminal(path: &Path) -> bool {
    let text = path.to_string_lossy();
    let is_console = text
        .strip_prefix("/dev/tty")
        .is_some_and(|rest| rest.bytes().all(|byte| byte.is_ascii_digit()));
    is_console || text == "/dev/console" || text.starts_with("/dev/pts/")
}
