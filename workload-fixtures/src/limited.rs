//! Starts a command that is short of descriptors or processes.

use std::ffi::OsString;
use std::{fs, io};

use nix::sched::{CloneFlags, unshare};
use nix::sys::resource::{Resource, setrlimit};
use rustix::process::{getegid, geteuid};

use crate::sys;

/// Become the command, under these limits
#[derive(clap::Args)]
pub struct Limited {
    /// The limit on open files
    #[arg(long)]
    descriptors: Option<u64>,
    /// The limit on the processes and threads of the command, itself included
    #[arg(long)]
    processes: Option<u64>,
    #[arg(required = true, last = true)]
    command: Vec<OsString>,
}

impl Limited {
    pub fn run(self) -> io::Result<i32> {
        if let Some(limit) = self.processes {
            // In a user namespace of its own, the user's other processes do not count.
            enter_user_namespace()?;
            setrlimit(Resource::RLIMIT_NPROC, limit, limit)?;
        }
        if let Some(limit) = self.descriptors {
            setrlimit(Resource::RLIMIT_NOFILE, limit, limit)?;
        }
        Err(sys::exec(self.command))
    }
}

fn enter_user_namespace() -> io::Result<()> {
    let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
    unshare(CloneFlags::CLONE_NEWUSER)?;
    fs::write("/proc/self/setgroups", "deny")?;
    fs::write("/proc/self/uid_map", format!("{uid} {uid} 1"))?;
    fs::write("/proc/self/gid_map", format!("{gid} {gid} 1"))
}
