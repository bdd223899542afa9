//! Makes one change on the host, and takes it back.

use std::ffi::OsStr;
use std::os::fd::BorrowedFd;
use std::path::Path;

use boundary_sys::kernel_file::proc_fd_path;
use rustix::fs::{self, AtFlags, Mode, OFlags, RenameFlags};
use rustix::io::{self, Errno};

use super::staging::Staged;
use crate::error::{Result, refuse};
use crate::files::{Node, Tree, attributes};
use crate::layer::Comparison;
use crate::review::Change;

pub(super) struct HostChange<'a> {
    pub(super) change: &'a Change,
    host: &'a Tree,
    path: &'a Path,
    staged: Staged,
    /// The staged file, as it was made.
    prepared: Option<Node>,
}

pub(super) enum ChangeOutcome {
    Applied,
    /// The host has changed the path since the review.
    Skipped,
    /// The change has displaced a file that the host had changed, so it must be undone.
    DisplacedNewerFile,
}

/// One system call on the change's path.
#[derive(Clone, Copy)]
enum Action {
    /// The staged file moves to the free path.
    MoveIn,
    /// What is at the path moves to the staging folder.
    MoveOut,
    Exchange,
    MakeFolder(Node),
    RemoveFolder(Node),
    SetMode {
        from: Node,
        to: Node,
    },
}

impl Action {
    fn inverse(self) -> Self {
        match self {
            Self::MoveIn => Self::MoveOut,
            Self::MoveOut => Self::MoveIn,
            Self::Exchange => Self::Exchange,
            Self::MakeFolder(node) => Self::RemoveFolder(node),
            Self::RemoveFolder(node) => Self::MakeFolder(node),
            Self::SetMode { from, to } => Self::SetMode { from: to, to: from },
        }
    }
}

impl<'a> HostChange<'a> {
    pub(super) fn new(
        change: &'a Change,
        comparison: &'a Comparison,
        staged: Staged,
    ) -> Result<Self> {
        Ok(Self {
            prepared: staged.folder.node(&staged.name)?,
            change,
            host: &comparison.host,
            path: &comparison.pairs[change.position].path,
            staged,
        })
    }

    fn actions(&self) -> Vec<Action> {
        match (self.change.old, self.change.new) {
            (Some(from), Some(to)) if from.is_folder() && to.is_folder() => {
                vec![Action::SetMode { from, to }]
            }
            // An exchange would also take a folder into which the host has just put a file.
            (Some(old), Some(_)) if old.is_folder() => {
                vec![Action::RemoveFolder(old), Action::MoveIn]
            }
            (Some(old), None) if old.is_folder() => vec![Action::RemoveFolder(old)],
            (Some(_), Some(_)) => vec![Action::Exchange],
            (Some(_), None) => vec![Action::MoveOut],
            (None, Some(new)) if new.is_folder() => vec![Action::MakeFolder(new)],
            (None, _) => vec![Action::MoveIn],
        }
    }

    pub(super) fn is_host_as_reviewed(&self) -> Result<bool> {
        Ok(match (self.change.old, self.host.node(self.path)?) {
            (Some(old), Some(now)) if old.is_folder() => is_unchanged(&old, &now),
            (old, now) => old == now,
        })
    }

    /// Makes the change, unless the host has changed the path.
    pub(super) fn make(&self) -> Result<ChangeOutcome> {
        let actions = self.actions();
        for (position, action) in actions.iter().enumerate() {
            let Err(errno) = self.perform(*action) else {
                continue;
            };
            self.undo_actions(&actions[..position])?;
            return match errno {
                Errno::EXIST | Errno::NOENT | Errno::NOTEMPTY | Errno::NOTDIR | Errno::LOOP => {
                    Ok(ChangeOutcome::Skipped)
                }
                Errno::INVAL => refuse!(
                    "the file system of {:?} cannot replace a file safely, so nothing was applied; \
                     pass the output of `boundary workspace diff` to `git apply`",
                    self.host.path
                ),
                _ => Err(self.host.error("change", self.path, errno).into()),
            };
        }
        if let Some(old) = self.change.old.filter(|old| !old.is_folder()) {
            let displaced = self.staged.folder.node(&self.staged.name)?;
            if !displaced.is_some_and(|displaced| is_unchanged(&old, &displaced)) {
                return Ok(ChangeOutcome::DisplacedNewerFile);
            }
        }
        Ok(ChangeOutcome::Applied)
    }

    /// Takes back a change that was made. A new file that the host has edited since stays.
    pub(super) fn undo(&self) -> Result<()> {
        if let Some(prepared) = &self.prepared
            && !self
                .host
                .node(self.path)?
                .is_some_and(|now| is_unchanged(prepared, &now))
        {
            refuse!("{:?} has been changed again", self.change.shown_path);
        }
        self.undo_actions(&self.actions())
    }

    fn undo_actions(&self, actions: &[Action]) -> Result<()> {
        for action in actions.iter().rev() {
            let undone = self.perform(action.inverse());
            undone.map_err(|errno| self.host.error("put back", self.path, errno))?;
        }
        Ok(())
    }

    fn perform(&self, action: Action) -> io::Result<()> {
        let (staging, staged) = (&*self.staged.folder, &self.staged.name);
        let (free, exchange) = (RenameFlags::NOREPLACE, RenameFlags::EXCHANGE);
        self.host.forget_folders();
        self.host.at(self.path, |folder, name| match action {
            Action::MoveIn => fs::renameat_with(staging, staged, folder, name, free),
            Action::MoveOut => fs::renameat_with(folder, name, staging, staged, free),
            Action::Exchange => fs::renameat_with(staging, staged, folder, name, exchange),
            Action::RemoveFolder(_) => fs::unlinkat(folder, name, AtFlags::REMOVEDIR),
            Action::SetMode { to, .. } => set_folder_mode(folder, name, &to),
            Action::MakeFolder(node) => {
                fs::mkdirat(folder, name, Mode::from_raw_mode(node.permissions()))?;
                // An undo makes the host's own folder again.
                if self.staged.keeps_owner || self.change.old.is_some() {
                    attributes::set_owner(folder, name, &node);
                }
                set_folder_mode(folder, name, &node)
            }
        })
    }
}

/// A rename sets a file's change time, so this goes by what a write or a `chmod` changes.
fn is_unchanged(old: &Node, now: &Node) -> bool {
    let has_same_content = (old.size, old.modified) == (now.size, now.modified);
    (old.kind, old.mode) == (now.kind, now.mode) && (old.is_folder() || has_same_content)
}

/// The folder keeps its set-id bits.
fn set_folder_mode(parent: BorrowedFd, name: &OsStr, wanted: &Node) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let folder = fs::openat(parent, name, flags, Mode::empty())?;
    let now = Node::from(fs::fstat(&folder)?);
    if now.permissions() == wanted.permissions() {
        return Ok(());
    }
    let mode = now.mode - now.permissions() + wanted.permissions();
    fs::chmod(proc_fd_path(&folder), Mode::from_raw_mode(mode))
}
