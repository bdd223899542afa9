//! What a sandbox is to allow.

use std::path::PathBuf;

use boundary_report::SandboxMode;
use rustix::fs::{Gid, Uid};

/// Everything that shapes a sandbox.
pub struct Config {
    pub mode: SandboxMode,
    pub write: Vec<PathBuf>,
    pub read: Vec<PathBuf>,
    pub hide: Vec<PathBuf>,
    pub overlay: Vec<PathBuf>,
    pub root: Option<PathBuf>,
    pub has_host_network: bool,
    pub keep_fd: Vec<u16>,
    /// The command must not be able to edit this file, which configures its next run.
    pub policy_file: Option<PathBuf>,
    pub paths: WorkingPaths,
}

pub struct WorkingPaths {
    pub cwd: PathBuf,
    /// The same, where it is writable by default.
    pub writable_cwd: Option<PathBuf>,
    /// The command's home first, and then any other of the caller's.
    pub homes: Vec<PathBuf>,
    pub owner: Option<(Uid, Gid)>,
}

/// The namespaces that the process which builds a sandbox is in.
pub enum Namespaces {
    /// It has its own PID and mount namespaces, made with real privileges.
    Privileged,
    /// It has them inside a user namespace of its own.
    Unprivileged,
    /// It has none, for this reason.
    Unavailable(String),
}
