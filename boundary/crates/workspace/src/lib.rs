//! Workspaces keep on disk what a sandbox writes, so that it can be reviewed, applied or undone.
//!
//! A workspace keeps some folders. A command sees each of them as an overlay of up to three layers:
//!
//! 1. The *upper* layer takes the command's writes.
//! 2. The *base* layer holds all the changes up to a snapshot. It never changes, so snapshots and
//!    forks share it.
//! 3. The host's own folder shows wherever neither has anything.
//!
//! This crate mounts nothing. A [`Session`] tells a boundary which folders to mount, and the rest
//! reads those folders directly. All that a command wrote is untrusted, so no link is followed.
//!
//! A command can leave files that their owner may not read. The caller should therefore be root, or
//! be in a user namespace of its own, where it may read all that it owns.

mod apply;
mod between_runs;
mod error;
mod files;
mod history;
mod image;
mod layer;
mod listing;
mod patch;
mod progress;
mod rename_mark;
mod review;
mod session;
mod store;
mod summary;
mod trim;
mod work_folders;

pub use self::apply::{Outcome, apply};
pub use self::error::{Error, Result};
pub use self::history::{fork, remove, remove_snapshot, restore, snapshot};
pub use self::image::{ImageState, image_of};
pub use self::listing::{ListedSnapshot, ListedWorkspace, describe, list};
pub use self::patch::{Audience, quote, write_patch, write_stat};
pub use self::progress::Progress;
pub use self::review::{GitOnHost, HostGit, Review, Selection, Subject};
pub use self::session::{FolderRequest, LayerPaths, Session};
pub use self::store::{
    FolderKind, KeptImage, Location, Workspace, check_label, named_workspaces_folder,
};
pub use self::summary::{ChangeKind, ChangedPath, FileKind, LeftPath, MovedRef, Summary};
pub use self::work_folders::WorkFolders;
