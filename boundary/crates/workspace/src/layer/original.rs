//! What the host had at a path when the workspace first changed it. This tells the workspace's
//! changes from the host's.
//!
//! These types are stored with postcard, so their fields and their order are part of the format.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::StepError;
use boundary_sys::file_clock::Timestamp;
use serde::{Deserialize, Serialize};

use super::touched;
use crate::error::Result;
use crate::files::content::{Digest, digest};
use crate::files::{Kind, Node, Tree};

/// A larger file is recognized by its inode and times, so merely touching it counts as a change.
pub(super) const MAX_HASHED_BYTES: u64 = 4 << 20;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Original {
    pub(crate) state: State,
    /// For an index, a configuration or a ref, this is a digest of what it meant to git.
    pub(crate) git_digest: Option<Digest>,
    /// This is the text of the packed refs, or that of the `HEAD` which goes with an index.
    pub(crate) git_context: Option<Vec<u8>>,
    /// This is set if the workspace has an unchanged copy. It is the change time that the host's
    /// file had while it was the same.
    pub(super) unchanged_at: Option<Timestamp>,
    /// This is true if all that the host had below the path has a record, so the rest was absent.
    pub(crate) children_are_recorded: bool,
    /// This is true if the path was applied while a boundary had the layers mounted.
    pub(crate) was_applied_live: bool,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum State {
    /// The host changed the path during the run, so what the command saw is not known.
    #[default]
    Unknown,
    Absent,
    Folder {
        permissions: u32,
    },
    File {
        permissions: u32,
        size: u64,
        identity: Identity,
    },
    Link(Digest),
    Special,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) enum Identity {
    Content(Digest),
    Inode { number: u64, changed: Timestamp },
}

impl Identity {
    fn of_inode(node: &Node) -> Self {
        Self::Inode {
            number: node.inode,
            changed: node.changed,
        }
    }
}

impl State {
    /// Describes what is at a path. A file's content is read only if `may_hash` is true.
    pub(super) fn of(tree: &Tree, path: &Path, node: &Node, may_hash: bool) -> Result<Self> {
        let permissions = node.permissions();
        Ok(match node.kind {
            Kind::Folder => Self::Folder { permissions },
            Kind::Link => match tree.read_link(path)? {
                Some(target) => Self::Link(digest(&target)),
                None => Self::Unknown,
            },
            Kind::File => {
                // A command can replace a file that neither it nor we may read.
                let mut identity = Identity::of_inode(node);
                if may_hash && let Ok(Some(bytes)) = tree.read(path, MAX_HASHED_BYTES) {
                    identity = Identity::Content(digest(&bytes));
                }
                Self::File {
                    permissions,
                    size: node.size,
                    identity,
                }
            }
            Kind::Whiteout | Kind::Special(_) => Self::Special,
        })
    }

    /// Returns whether what is at a path is still in this state.
    pub(crate) fn matches(&self, tree: &Tree, path: &Path, node: &Node) -> Result<bool> {
        let Self::File {
            permissions,
            size,
            identity,
        } = *self
        else {
            let may_match = node.kind != Kind::File && *self != Self::Unknown;
            return Ok(may_match && *self == Self::of(tree, path, node, false)?);
        };
        if (node.kind, node.permissions(), node.size) != (Kind::File, permissions, size) {
            return Ok(false);
        }
        let Identity::Content(expected) = identity else {
            return Ok(identity == Identity::of_inode(node));
        };
        let bytes = tree.read(path, MAX_HASHED_BYTES)?;
        Ok(bytes.is_some_and(|bytes| digest(&bytes) == expected))
    }
}

/// The records of one kept folder.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Originals {
    by_path: BTreeMap<PathBuf, Original>,
    /// This is true if a power cut has emptied the file.
    pub(super) are_lost: bool,
}

impl Originals {
    fn file_name(number: usize) -> String {
        format!("{number}.originals")
    }

    pub(crate) fn are_in(layer: &Tree, number: usize) -> Result<bool> {
        layer.has(Self::file_name(number))
    }

    pub(crate) fn were_written_since(
        layer: &Tree,
        number: usize,
        since: Timestamp,
    ) -> Result<bool> {
        let file = layer.node(Self::file_name(number))?;
        Ok(file.is_some_and(|file| file.changed >= since))
    }

    /// Returns the first of the layers that has records. Those cover the layers below it too.
    pub(crate) fn layer_with<'a>(
        layers: impl Iterator<Item = &'a Tree>,
        number: usize,
    ) -> Result<Option<&'a Tree>> {
        for layer in layers {
            if Self::are_in(layer, number)? {
                return Ok(Some(layer));
            }
        }
        Ok(None)
    }

    pub(crate) fn read<'a>(layers: impl Iterator<Item = &'a Tree>, number: usize) -> Result<Self> {
        let mut originals = Self::default();
        let Some(layer) = Self::layer_with(layers, number)? else {
            return Ok(originals);
        };
        let bytes = layer.read(Self::file_name(number), u32::MAX.into())?;
        match postcard::from_bytes::<Vec<(&[u8], Original)>>(&bytes.unwrap_or_default()) {
            Ok(records) => {
                let with_path = |(path, original)| (OsStr::from_bytes(path).into(), original);
                originals.by_path.extend(records.into_iter().map(with_path));
            }
            Err(_) => originals.are_lost = true,
        }
        Ok(originals)
    }

    pub(crate) fn write(&self, layer: &Tree, number: usize) -> Result<()> {
        let (mut records, mut unchanged) = (Vec::new(), Vec::new());
        for (path, original) in &self.by_path {
            let path = path.as_os_str().as_bytes();
            records.push((path, original));
            unchanged.extend(original.unchanged_at.map(|time| (path, time)));
        }
        let bytes = postcard::to_stdvec(&records)
            .map_err(|error| StepError::because("record the host's files", error))?;
        touched::write(layer, number, &unchanged)?;
        layer.replace_file(&Self::file_name(number), &bytes)
    }

    pub(super) fn get(&self, path: &Path) -> Option<&Original> {
        self.by_path.get(path)
    }

    pub(crate) fn insert(&mut self, path: PathBuf, original: Original) {
        self.by_path.insert(path, original);
    }

    pub(super) fn paths_applied_live(&self) -> impl Iterator<Item = &PathBuf> {
        let applied = self.by_path.iter().filter(|(_, it)| it.was_applied_live);
        applied.map(|(path, _)| path)
    }

    /// Prepares the records for a new layer, which has a whiteout wherever it needs one.
    pub(super) fn without_live_apply(mut self) -> Self {
        for original in self.by_path.values_mut() {
            original.was_applied_live = false;
        }
        self
    }
}
