//! Finds a sandbox's processes in this machine's `/proc`, whatever its platform says of them.

use std::fs;

use crate::driver::Sandbox;

pub struct Member {
    pub pid: i32,
    pub name: String,
}

/// Every layer and workload has, as its command line, a tail of one of the sandbox's commands that names the evidence
/// folder. A platform's client has words of its own in front, and a zombie has none at all.
pub fn members(sandbox: &Sandbox) -> Vec<Member> {
    let member = |pid: i32| {
        let line = fs::read_to_string(format!("/proc/{pid}/cmdline")).ok()?;
        let words: Vec<_> = line.split_terminator('\0').map(String::from).collect();
        let mut commands = sandbox.guests.iter().chain([&sandbox.command]);
        (line.contains(&sandbox.folder) && commands.any(|command| command.ends_with(&words)))
            .then_some(())?;
        Some(Member {
            pid,
            name: fs::read_to_string(format!("/proc/{pid}/comm"))
                .ok()?
                .trim_end()
                .into(),
        })
    };
    let entries = fs::read_dir("/proc").into_iter().flatten().flatten();
    entries
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter_map(member)
        .collect()
}
