//! Finds a sandbox's processes in this machine's `/proc`, independently of what its platform says.

use procfs::process::{Process, all_processes};

use crate::driver::Sandbox;

/// A process that belongs to a sandbox.
pub struct Member {
    pub pid: i32,
    pub name: String,
}

/// Returns the sandbox's living processes.
pub fn members(sandbox: &Sandbox) -> Vec<Member> {
    let mut members = Vec::new();
    // A process may vanish at any point of the scan.
    for process in all_processes().expect("list /proc").flatten() {
        if !is_member(&process, sandbox) {
            continue;
        }
        if let Ok(stat) = process.stat() {
            members.push(Member {
                pid: stat.pid,
                name: stat.comm,
            });
        }
    }
    members
}

/// Recognizes a layer or a workload by its command line, which names the evidence folder and is a
/// suffix of one of the sandbox's commands. A platform's client does not match, because it has
/// words of its own in front. A zombie has no command line at all.
fn is_member(process: &Process, sandbox: &Sandbox) -> bool {
    let Ok(words) = process.cmdline() else {
        return false;
    };
    if !words.iter().any(|word| word.contains(&sandbox.folder)) {
        return false;
    }
    sandbox.command.ends_with(&words)
        || sandbox
            .exec_commands
            .iter()
            .any(|command| command.ends_with(&words))
}
