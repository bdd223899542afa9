//! The inputs that a sandbox is planned and built from.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::path::{Path, PathBuf};

use boundary_report::SandboxMode;
use rustix::fs::{Gid, Uid};

/// What a sandbox allows. The paths in the lists may be relative, and may lead through links.
pub struct Config {
    /// The mode decides whether a layer that cannot be built is an error.
    pub mode: SandboxMode,
    /// The command can change these paths of the host.
    pub write: Vec<PathBuf>,
    /// The command can read these paths, even where they lie in a folder that is hidden.
    pub read: Vec<PathBuf>,
    /// These paths appear empty.
    pub hide: Vec<PathBuf>,
    /// The paths that these globs match appear empty. A glob may match nothing.
    pub hide_matching: Vec<PathBuf>,
    /// The command can write to these folders, but its changes do not reach the host.
    pub overlay: Vec<PathBuf>,
    /// These parts of the host show at other paths.
    pub mounts: Vec<Mount>,
    /// This folder replaces the host's `/`, and is read-only.
    pub root: Option<PathBuf>,
    /// This replaces the host's `/`, and is writable. There is then no `root`.
    pub image: Option<ImageRoot>,
    pub network: Network,
    /// The command inherits these descriptors in addition to the standard three.
    pub keep_fd: Vec<u16>,
    /// The command must not be able to edit this file, which configures its next run.
    pub policy_file: Option<PathBuf>,
    pub paths: WorkingPaths,
    /// This is set if a workspace keeps what the command writes. It lists the folders of the host
    /// that the workspace's earlier runs have changed.
    pub workspace_folders: Option<Vec<PathBuf>>,
}

impl Config {
    /// Returns a configuration that grants nothing, and has `/` as its working directory.
    pub(crate) fn empty(mode: SandboxMode) -> Self {
        Self {
            mode,
            write: Vec::new(),
            read: Vec::new(),
            hide: Vec::new(),
            hide_matching: Vec::new(),
            overlay: Vec::new(),
            mounts: Vec::new(),
            root: None,
            image: None,
            network: Network::Loopback,
            keep_fd: Vec::new(),
            policy_file: None,
            paths: WorkingPaths {
                cwd: "/".into(),
                writable_cwd: None,
                homes: Vec::new(),
                owner: None,
                command: Invocation::default(),
            },
            workspace_folders: None,
        }
    }

    pub(crate) fn has_grants_or_mounts(&self) -> bool {
        let lists = [&self.read, &self.write, &self.overlay];
        lists.iter().any(|list| !list.is_empty())
            || self.paths.writable_cwd.is_some()
            || !self.mounts.is_empty()
    }

    /// Returns whether the host's files show only where they are granted.
    pub(crate) fn has_own_root(&self) -> bool {
        self.root.is_some() || self.image.is_some()
    }
}

/// A file or folder of the host that shows at another path.
#[derive(Clone, Debug, PartialEq)]
pub struct Mount {
    pub host: PathBuf,
    /// This is absolute, and has no `..`.
    pub inside: PathBuf,
    pub access: Access,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    Write,
    Read,
    Overlay,
}

/// The files of an image, in which the command can be root.
///
/// The boundary must be in a user namespace, since root keeps some of its capabilities there.
pub struct ImageRoot {
    /// The real paths of the layers. The uppermost comes first.
    pub layers: Vec<PathBuf>,
    /// This is true if the only layer is a folder of the user's, which need not be a whole system.
    pub is_plain_folder: bool,
    /// This is false if the namespace has a single id. Changes of owner and user are then pretended.
    pub has_id_range: bool,
    /// Tells whether the image has something at a path.
    pub has_path: Box<dyn Fn(&Path) -> bool>,
    /// The path without links of the image's `/etc`.
    pub etc: PathBuf,
    /// The path without links of the folder that has apt's settings, if there is one.
    pub apt_settings: Option<PathBuf>,
}

/// The network that the command is in.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Network {
    /// A private one, which has only its loopback.
    Loopback,
    /// A private one, in which a gateway serves names and carries connections.
    Filtered,
    Host,
}

/// The command's working directory and home folders, with their links already resolved.
pub struct WorkingPaths {
    pub cwd: PathBuf,
    /// This repeats `cwd` if the working directory is writable by default.
    pub writable_cwd: Option<PathBuf>,
    /// The first home is the command's, and any others are the caller's. All are replaced.
    pub homes: Vec<PathBuf>,
    /// This user owns the new homes. It is set if the command runs as a user that was asked for.
    pub owner: Option<(Uid, Gid)>,
    pub command: Invocation,
}

/// What the command starts with, from which the planner learns which files it needs.
#[derive(Default)]
pub struct Invocation {
    /// The command's first word. A boundary that only holds has none.
    pub program: Option<PathBuf>,
    pub variables: BTreeMap<OsString, OsString>,
    /// These are the caller's own. One that is set for the command must not uncover a hidden folder.
    pub inherited: BTreeMap<OsString, OsString>,
    /// These tell the user which variables were changed or left out.
    pub warnings: Vec<String>,
}

impl Invocation {
    pub(crate) fn inherited_variable(&self, name: &str) -> Option<&OsStr> {
        self.inherited
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
    }

    pub(crate) fn variable(&self, name: &str) -> Option<&OsStr> {
        self.variables
            .get(OsStr::new(name))
            .map(OsString::as_os_str)
    }
}

impl WorkingPaths {
    /// Returns whether `folder` is a home or has one below it.
    pub(crate) fn has_home_within(&self, folder: &Path) -> bool {
        self.homes.iter().any(|home| home.starts_with(folder))
    }

    /// Another user gets nothing from the caller's homes, which may be closed to that user.
    pub(crate) fn homes_with_toolchains(&self) -> &[PathBuf] {
        match self.owner {
            Some(_) => self.homes.get(..1).unwrap_or_default(),
            None => &self.homes,
        }
    }
}

/// The boundary's own files, which the command must not alter.
#[derive(Default)]
pub struct ProtectedFiles {
    /// The command can neither read nor change these paths.
    pub hidden: Vec<PathBuf>,
    /// The command can read these files, but not change them.
    pub sealed: Vec<PathBuf>,
    /// The command cannot rename or remove these folders, which will receive files later.
    pub pinned: Vec<PathBuf>,
}

/// What a folder that a workspace keeps is to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum KeptRole {
    /// The command was given this folder to work in.
    Granted,
    Toolchain,
    /// The sandbox has a folder of its own here, as at `/tmp`.
    Replaced,
    /// This is the `/` of an image.
    Image,
}

/// A folder that a workspace must keep.
pub struct FolderToKeep {
    /// Its path on the host.
    pub path: PathBuf,
    /// Its path in the sandbox.
    pub inside: PathBuf,
    pub role: KeptRole,
}

/// The real paths of the folders on disk from which a kept folder's overlay is made.
#[derive(Debug)]
pub struct KeptLayers {
    /// This takes the writes.
    pub upper: PathBuf,
    pub work: PathBuf,
    /// This holds earlier changes, and lies between `upper` and the host's folder.
    pub base: Option<PathBuf>,
    /// This is true if `upper` has yet to get the mode and the owner of the folder.
    pub is_new: bool,
}

/// The namespaces that the process which builds a sandbox is in.
pub enum Namespaces {
    /// The process has its own PID and mount namespaces, made with real privileges.
    Privileged,
    /// The process has its own PID and mount namespaces inside a user namespace of its own.
    Unprivileged,
    /// The process has no namespaces of its own, for this reason.
    Unavailable(String),
}
