//! Reads the value of a ref on the host. Git moves refs between their own files and `packed-refs`,
//! so a ref's file alone does not tell whether it has changed.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use boundary_git::packed_refs::{self, PackedRefs};
use boundary_sys::file_clock::Timestamp;

use crate::error::Result;
use crate::files::Tree;
use crate::files::content::{Digest, digest};

pub(crate) const MAX_PACKED_BYTES: u64 = 256 << 20;
pub(crate) const MAX_LOOSE_BYTES: u64 = 4096;

#[derive(Default)]
pub(super) struct HostRefs {
    /// The packed refs of each git folder that has been looked at, with the time of their file.
    packed: RefCell<BTreeMap<PathBuf, (PackedRefs, Timestamp)>>,
}

pub(super) struct RefValue {
    /// A ref that does not exist has the digest of no bytes.
    pub(super) digest: Digest,
    /// For a packed ref, this is when it was last written.
    pub(super) packed_at: Option<Timestamp>,
}

impl HostRefs {
    /// Returns `None` if the path does not name a ref of one of the host's repositories.
    pub(super) fn value(&self, host: &Tree, path: &Path) -> Result<Option<RefValue>> {
        let Some(git_folder) = git_folder_of(host, path)? else {
            return Ok(None);
        };
        if let Some(text) = host.read(path, MAX_LOOSE_BYTES)? {
            return Ok(Some(RefValue {
                digest: digest(text.trim_ascii()),
                packed_at: None,
            }));
        }
        let mut known = self.packed.borrow_mut();
        if !known.contains_key(git_folder) {
            let file = git_folder.join("packed-refs");
            let text = host.read(&file, MAX_PACKED_BYTES)?.unwrap_or_default();
            let changed = host
                .node(&file)?
                .map(|node| node.changed)
                .unwrap_or_default();
            known.insert(git_folder.into(), (packed_refs::parse(&text), changed));
        }
        let (refs, changed) = &known[git_folder];
        let value = refs.get(path.strip_prefix(git_folder).unwrap_or(path));
        Ok(Some(RefValue {
            digest: digest(value.map(Vec::as_slice).unwrap_or_default()),
            packed_at: value.map(|_| *changed),
        }))
    }
}

fn git_folder_of<'a>(host: &Tree, path: &'a Path) -> Result<Option<&'a Path>> {
    // Git's own names for refs are short, and a tree may be very deep.
    for above in path.ancestors().skip(1).take(32) {
        if above.ends_with("refs")
            && let Some(folder) = above.parent()
            && host.has(folder.join("HEAD"))?
            && host.has(folder.join("objects"))?
        {
            return Ok(Some(folder));
        }
    }
    Ok(None)
}
