//! What the planner has learnt about the repositories, for the steps that follow it. This is plain
//! data, like the rest of a layout.

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use boundary_sys::file_clock::Timestamp;

#[derive(Debug, Default)]
pub(crate) struct RepositoryPlan {
    /// These hooks folders must be created on the host, because only what exists can be sealed.
    pub(crate) missing_hooks_folders: Vec<PathBuf>,
    /// These paths cannot be sealed because they do not exist. Whatever appears at one of them is
    /// quarantined after the run.
    pub(crate) must_stay_absent: Vec<AbsentPath>,
    /// The git folders that the planner has visited.
    pub(crate) git_folders: BTreeSet<PathBuf>,
    /// The contents of the files in those folders that are checked after the run.
    pub(crate) originals: BTreeMap<PathBuf, Vec<u8>>,
    /// The files and links that are sealed one by one, as they were at the start.
    pub(crate) sealed_files: BTreeMap<PathBuf, FileIdentity>,
    /// Git tracks these hidden paths, so their covers cannot be opened.
    pub(crate) unreadable: BTreeSet<PathBuf>,
    /// The configuration grants these paths by name, which lifts their protection.
    pub(crate) lifted: BTreeSet<PathBuf>,
    /// The object folders that the user, and no command, has made a repository borrow from.
    pub(crate) trusted_alternates: BTreeSet<PathBuf>,
    /// A file whose change time is earlier than this was not changed by the run.
    pub(crate) started: Timestamp,
    /// Each writable path, with the number of inodes that its file system had free at the start.
    pub(crate) free_inodes: Vec<(PathBuf, Option<u64>)>,
    /// The `.git` files of these work trees are checked after the run, unless they are sealed.
    pub(crate) unsealed_work_trees: Vec<PathBuf>,
}

/// This tells a file from one that has taken its place.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct FileIdentity {
    pub(crate) inode: u64,
    pub(crate) birth: Timestamp,
}

#[derive(Debug, PartialEq, Eq)]
pub(crate) struct AbsentPath {
    /// The real path of the innermost folder that exists.
    pub(crate) folder: PathBuf,
    /// The rest of the path.
    pub(crate) rest: PathBuf,
}
