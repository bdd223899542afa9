//! One path that `apply` would change on the host.

use std::path::{Component, Path, PathBuf};

use crate::files::{Kind, Node};
use crate::layer::Pair;
use crate::summary::{ChangeKind, ChangedPath, FileKind, Summary};

/// What the review has found out about a change.
#[derive(Clone, Debug, Default)]
pub(crate) struct Details {
    pub(crate) is_conflict: bool,
    /// This is set for a file of git's own, which a patch cannot hold. It is the relative path of
    /// the git folder.
    pub(crate) git_folder: Option<PathBuf>,
    /// This is true for the top of a git folder that the host does not have.
    pub(crate) is_new_repository: bool,
    /// This has been checked, and is written in place of the workspace's file.
    pub(crate) checked_content: Option<Vec<u8>>,
    /// The lines for [`Summary::git_settings`].
    pub(crate) git_settings: Vec<String>,
    /// This says which part of the change is not applied.
    pub(crate) withheld_part: Option<String>,
}

impl Details {
    /// Returns whether the host gets only a part of the file's content. Set-id bits that are
    /// withheld do not count, since they are never compared.
    pub(crate) fn is_partial_merge(&self) -> bool {
        self.checked_content.is_some() && self.withheld_part.is_some()
    }
}

pub(crate) struct Change {
    /// The position of the folder in the review.
    pub(crate) folder: usize,
    /// The position of the pair in that folder's comparison.
    pub(crate) position: usize,
    /// The path from the review's root.
    pub(crate) shown_path: PathBuf,
    pub(crate) old: Option<Node>,
    pub(crate) new: Option<Node>,
    pub(crate) details: Details,
    /// This is true for a usual folder that only comes or goes along with the files in it.
    pub(crate) is_implied: bool,
}

impl Change {
    pub(super) fn new(
        (folder, position): (usize, usize),
        pair: &Pair,
        shown_path: PathBuf,
        details: Details,
    ) -> Self {
        Self {
            folder,
            position,
            shown_path,
            old: pair.host,
            new: pair.new_node(),
            details,
            is_implied: false,
        }
    }

    pub(crate) fn is_git_data(&self) -> bool {
        self.details.git_folder.is_some()
    }

    pub(super) fn add_to(&self, summary: &mut Summary) {
        let path = self.shown_path.to_string_lossy().into_owned();
        if self.details.is_conflict {
            summary.conflicts.push(path.clone());
        }
        let settings = &self.details.git_settings;
        summary.git_settings.extend_from_slice(settings);
        let (change, node) = match (self.old, self.new) {
            (None, Some(new)) => (ChangeKind::Added, new),
            (Some(_), Some(new)) => (ChangeKind::Modified, new),
            (Some(old), None) => (ChangeKind::Deleted, old),
            (None, None) => return,
        };
        if self.is_git_data() {
            if self.details.is_new_repository {
                summary.new_repositories.push(path);
            }
            summary.git_file_count += u64::from(!node.is_folder());
            return;
        }
        if self.is_implied && (self.old.is_none() || self.new.is_none()) {
            return;
        }
        let mode = |node: Node| format!("{:o}", node.permissions());
        summary.changes.push(ChangedPath {
            path,
            path_bytes: ChangedPath::bytes_unless_text(&self.shown_path),
            change,
            kind: match node.kind {
                Kind::File => FileKind::File,
                Kind::Folder => FileKind::Folder,
                Kind::Link => FileKind::Link,
                Kind::Whiteout | Kind::Special(_) => FileKind::Special,
            },
            old_mode: self.old.map(mode),
            new_mode: self.new.map(mode),
            conflict: self.details.is_conflict,
        });
    }
}

/// Returns whether a new file or folder has a mode that the common umasks give.
pub(crate) fn has_usual_mode(node: &Node) -> bool {
    match node.kind {
        Kind::File => matches!(node.permissions(), 0o644 | 0o664 | 0o755 | 0o775),
        Kind::Folder => matches!(node.permissions(), 0o755 | 0o775),
        _ => true,
    }
}

pub(super) fn mark_implied_folders(changes: &mut [Change]) {
    for position in 1..changes.len() {
        let holds_a_change = changes[position].shown_path.parent()
            == Some(changes[position - 1].shown_path.as_path());
        let folder = &mut changes[position - 1];
        folder.is_implied = match folder.new {
            Some(new) if new.is_folder() => {
                holds_a_change && has_usual_mode(&new) && !folder.old.is_some_and(|n| n.is_folder())
            }
            _ => holds_a_change,
        };
    }
}

/// Returns the path that leads from `root` to `path`. Both are absolute.
pub(super) fn relative_to(root: &Path, path: &Path) -> PathBuf {
    let mut up = PathBuf::new();
    for ancestor in root.ancestors() {
        if let Ok(rest) = path.strip_prefix(ancestor) {
            return up.join(rest);
        }
        up.push("..");
    }
    path.into()
}

/// Resolves `.` and `..` without looking at any file.
pub(super) fn without_dots(path: &Path) -> PathBuf {
    let mut plain = PathBuf::new();
    for component in path.components() {
        if component == Component::ParentDir {
            plain.pop();
        } else {
            plain.push(component);
        }
    }
    plain
}
