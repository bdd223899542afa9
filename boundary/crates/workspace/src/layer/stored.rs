//! Merges the upper and the base layer of one kept folder, by the rules of the kernel's overlays.

use std::collections::BTreeMap;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;

use crate::error::{Result, refuse};
use crate::files::{Node, Tree, attributes};
use crate::progress::Progress;

/// A path below a kept folder may have this many bytes. Each entry holds its whole path, so the
/// memory would otherwise grow with the square of a tree's depth.
pub(crate) const MAX_PATH_BYTES: usize = 32 << 10;
/// All the paths in one kept folder may have this many bytes together.
const MAX_TOTAL_PATH_BYTES: usize = 256 << 20;

/// What the layers hold at a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Stored {
    pub(crate) node: Node,
    pub(crate) is_in_upper: bool,
    /// This is true if nothing that the host has below the path shows.
    pub(crate) hides_host: bool,
}

impl Stored {
    pub(crate) const WHITEOUT: Self = Self {
        node: Node::WHITEOUT,
        is_in_upper: true,
        hides_host: true,
    };
}

/// The entries by their relative paths, so each folder comes right before what is in it. The top
/// has the empty path.
pub(crate) type Entries = BTreeMap<PathBuf, Stored>;

pub(crate) struct StoredFolder {
    upper: Option<Tree>,
    base: Option<Tree>,
    /// This is empty if neither layer has the folder.
    pub(crate) entries: Entries,
    /// This is what [`Self::upper_hash`] gave when the entries were read.
    first_upper_hash: u64,
}

/// A path that has yet to be read, with the layers that may have it.
struct Pending {
    path: PathBuf,
    may_be_in_upper: bool,
    may_be_in_base: bool,
    hides_host: bool,
}

impl StoredFolder {
    /// Reads the folder with this number from whichever of the layers exist.
    pub(crate) fn read(
        upper_layer: Option<&Tree>,
        base_layer: Option<&Tree>,
        number: usize,
        progress: &Progress,
    ) -> Result<Self> {
        let open = |layer: Option<&Tree>| match layer {
            Some(layer) => layer.subtree(number.to_string()),
            None => Ok(None),
        };
        Self::read_trees(open(upper_layer)?, open(base_layer)?, progress)
    }

    fn read_trees(upper: Option<Tree>, base: Option<Tree>, progress: &Progress) -> Result<Self> {
        let mut folder = Self {
            upper,
            base,
            entries: Entries::new(),
            first_upper_hash: 0,
        };
        let mut pending = vec![Pending {
            path: PathBuf::new(),
            may_be_in_upper: true,
            may_be_in_base: true,
            hides_host: false,
        }];
        let mut total_bytes = 0;
        while let Some(next) = pending.pop() {
            progress.advance("reading")?;
            if let Some(stored) = folder.read_entry(&next, &mut pending, &mut total_bytes)? {
                folder.entries.insert(next.path, stored);
            }
        }
        folder.first_upper_hash = folder.upper_hash();
        Ok(folder)
    }

    /// Returns whether no command has changed the upper layer since it was read.
    pub(crate) fn is_upper_as_read(&self, progress: &Progress) -> Result<bool> {
        let Some(upper) = &self.upper else {
            return Ok(true);
        };
        let now = Self::read_trees(upper.subtree("")?, None, progress)?;
        Ok(now.first_upper_hash == self.first_upper_hash)
    }

    fn upper_hash(&self) -> u64 {
        let mut hasher = DefaultHasher::new();
        for (path, stored) in self.entries.iter().filter(|(_, it)| it.is_in_upper) {
            (
                path,
                stored.node.inode,
                stored.node.changed,
                stored.node.size,
            )
                .hash(&mut hasher);
        }
        hasher.finish()
    }

    /// Returns the entry at a path, and adds the paths below it to `pending`.
    fn read_entry(
        &self,
        entry: &Pending,
        pending: &mut Vec<Pending>,
        total_bytes: &mut usize,
    ) -> Result<Option<Stored>> {
        let path = &entry.path;
        let mut stored: Option<Stored> = None;
        let mut children: BTreeMap<_, (bool, bool)> = BTreeMap::new();
        let mut hides_host = entry.hides_host;
        for (layer, is_upper, may_have_it) in [
            (&self.upper, true, entry.may_be_in_upper),
            (&self.base, false, entry.may_be_in_base),
        ] {
            let Some(layer) = layer.as_ref().filter(|_| may_have_it) else {
                continue;
            };
            let Some(node) = layer.node(path)? else {
                continue;
            };
            stored.get_or_insert(Stored {
                node,
                is_in_upper: is_upper,
                hides_host,
            });
            if node.is_folder() {
                for name in layer.list(path)? {
                    let length = path.as_os_str().len() + 1 + name.len();
                    *total_bytes += length;
                    check_lengths(layer, path, length, *total_bytes)?;
                    let (in_upper, in_base) = children.entry(name).or_default();
                    *(if is_upper { in_upper } else { in_base }) = true;
                }
            }
            if !node.is_folder() || is_opaque(layer, path)? {
                hides_host = true;
                break;
            }
        }
        for (name, (may_be_in_upper, may_be_in_base)) in children {
            pending.push(Pending {
                path: path.join(name),
                may_be_in_upper,
                may_be_in_base,
                hides_host,
            });
        }
        Ok(stored.map(|stored| Stored {
            hides_host,
            ..stored
        }))
    }

    /// Returns the layer that holds one of this folder's entries.
    pub(crate) fn tree_of(&self, stored: &Stored) -> &Tree {
        let layer = if stored.is_in_upper {
            self.upper.as_ref().or(self.base.as_ref())
        } else {
            self.base.as_ref()
        };
        layer.expect("an entry comes from a layer that exists")
    }

    pub(crate) fn is_in_base(&self, path: &Path) -> Result<bool> {
        match &self.base {
            Some(base) => base.has(path),
            None => Ok(false),
        }
    }
}

fn is_opaque(layer: &Tree, path: &Path) -> Result<bool> {
    // The kernel ignores the mark on the top of a layer.
    if path.as_os_str().is_empty() || layer.folder(path)?.is_none() {
        return Ok(false);
    }
    let folder = layer.open_for_reading(path);
    let folder = folder.step_with(|| layer.step("read", path))?;
    Ok(attributes::is_opaque(folder))
}

fn check_lengths(layer: &Tree, folder: &Path, length: usize, total: usize) -> Result<()> {
    if length > MAX_PATH_BYTES || total > MAX_TOTAL_PATH_BYTES {
        let start: PathBuf = folder.iter().take(3).collect();
        refuse!(
            "below {:?}, a path has over 32 KiB or all paths together have over 256 MiB; delete \
             some in a run with this workspace",
            layer.path.join(start)
        );
    }
    Ok(())
}
