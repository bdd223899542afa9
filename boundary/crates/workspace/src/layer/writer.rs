//! Writes a new layer that holds all of a workspace's changes.
//!
//! Files are shared through hard links wherever nothing will write to them again. So a workspace
//! never has more than one base layer, however many snapshots it has.

use std::collections::{BTreeMap, BTreeSet};
use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use boundary_sys::lease;
use rustix::fs::{self, AtFlags, FileType, Mode, XattrFlags};

use super::live_copies::LiveCopies;
use super::original::Originals;
use super::stored::{Entries, Stored, StoredFolder};
use crate::error::Result;
use crate::files::{Kind, Node, Tree, attributes, content};
use crate::progress::Progress;
use crate::store::{LayerId, LayerStore};

/// What a new layer is to hold of one kept folder.
pub(crate) struct Draft {
    pub(crate) number: usize,
    /// The entries may have been changed since they were read.
    pub(crate) stored: StoredFolder,
    pub(crate) originals: Option<Originals>,
}

pub(crate) struct LayerWriter<'a> {
    id: LayerId,
    layer: Tree,
    progress: &'a Progress,
    /// This is set if a boundary may still write to the upper layer, whose files must be copied.
    live: Option<LiveState>,
    /// The first path in the layer of each copied file that has several names.
    first_names: BTreeMap<u64, PathBuf>,
}

#[derive(Default)]
struct LiveState {
    copies: LiveCopies,
    earlier: Option<(Tree, LiveCopies)>,
}

impl<'a> LayerWriter<'a> {
    /// The caller must hold the store until a manifest names the layer.
    pub(crate) fn new(store: &LayerStore, progress: &'a Progress) -> Result<Self> {
        let id = LayerId::new()?;
        Ok(Self {
            layer: store.tree.make_subtree(id.name())?,
            id,
            progress,
            live: None,
            first_names: BTreeMap::new(),
        })
    }

    /// Copies the upper layer's files, but for those that the `earlier` layer has copied already.
    pub(crate) fn treat_upper_as_live(&mut self, earlier: Option<Tree>) {
        let mut live = LiveState::default();
        if let Some(layer) = earlier {
            let copies = LiveCopies::read(&layer);
            live.earlier = Some((layer, copies));
        }
        self.live = Some(live);
    }

    pub(crate) fn write(mut self, drafts: &[Draft]) -> Result<LayerId> {
        for draft in drafts {
            // A folder that holds nothing is left out, which can spare a run one overlay.
            if draft.stored.entries.len() > 1 {
                self.write_folder(draft)?;
            }
        }
        if let Some(live) = &self.live {
            live.copies.write(&self.layer)?;
        }
        Ok(self.id)
    }

    fn write_folder(&mut self, draft: &Draft) -> Result<()> {
        let entries = &draft.stored.entries;
        let in_layer = |path: &Path| -> PathBuf {
            let top = PathBuf::from(draft.number.to_string());
            top.iter().chain(path).collect()
        };
        let mut has_whiteout = BTreeSet::new();
        for (path, stored) in entries {
            self.progress.advance("saving")?;
            if stored.node.kind == Kind::Whiteout {
                if is_below_opaque_folder(entries, path) {
                    continue;
                }
                has_whiteout.extend(path.parent());
            }
            self.write_entry(draft.stored.tree_of(stored), path, stored, &in_layer(path))?;
        }
        // A folder gets its mode and time last, because filling it needs the one and sets the other.
        for (path, stored) in entries.iter().rev() {
            if stored.node.is_folder() {
                let mut marks = Vec::new();
                if stored.hides_host && !is_below_opaque_folder(entries, path) {
                    marks.push((attributes::OPAQUE, "y"));
                }
                if has_whiteout.contains(path.as_path()) {
                    marks.push((attributes::ORIGIN, ""));
                }
                let source = draft.stored.tree_of(stored).open_for_reading(path).ok();
                self.finish_folder(&in_layer(path), &stored.node, source, &marks)
                    .step_with(|| self.layer.step("write", &in_layer(path)))?;
            }
        }
        if let Some(originals) = &draft.originals {
            let originals = originals.clone().without_live_apply();
            originals.write(&self.layer, draft.number)?;
        }
        Ok(())
    }

    fn finish_folder(
        &self,
        path: &Path,
        node: &Node,
        source: Option<impl AsFd>,
        marks: &[(&str, &str)],
    ) -> rustix::io::Result<()> {
        let folder = self.layer.open_for_reading(path)?;
        for (name, value) in marks {
            fs::fsetxattr(&folder, *name, value.as_bytes(), XattrFlags::empty())?;
        }
        if let Some(source) = source {
            attributes::copy_extended(source, &folder);
        }
        attributes::restore(folder.as_fd(), node)
    }

    fn write_entry(&mut self, tree: &Tree, path: &Path, stored: &Stored, to: &Path) -> Result<()> {
        let node = &stored.node;
        let make_node = |file_type| {
            self.layer.try_at("create", to, |folder, name| {
                fs::mknodat(folder, name, file_type, Mode::from_raw_mode(node.mode), 0)
            })
        };
        match node.kind {
            Kind::Folder => self.layer.try_at("create", to, |folder, name| {
                fs::mkdirat(folder, name, Mode::RWXU)
            }),
            Kind::Whiteout => make_node(FileType::CharacterDevice),
            _ if self.may_share(stored) && self.link(tree, path, to) => Ok(()),
            Kind::Special(file_type) => make_node(file_type),
            Kind::Link => self.copy_link(tree, path, node, to),
            Kind::File => self.copy_file(tree, path, node, to),
        }
    }

    fn may_share(&self, stored: &Stored) -> bool {
        self.live.is_none() || !stored.is_in_upper
    }

    /// This fails across file systems, and for a file that has too many names.
    fn link(&self, tree: &Tree, path: &Path, to: &Path) -> bool {
        let linked = tree.at(path, |from_folder, from_name| {
            self.layer.at(to, |folder, name| {
                fs::linkat(from_folder, from_name, folder, name, AtFlags::empty())
            })
        });
        linked.is_ok()
    }

    fn copy_link(&self, tree: &Tree, path: &Path, node: &Node, to: &Path) -> Result<()> {
        let Some(target) = tree.read_link(path)? else {
            return Ok(());
        };
        self.layer.try_at("create", to, |folder, name| {
            fs::symlinkat(OsStr::from_bytes(&target), folder, name)?;
            attributes::set_owner(folder, name, node);
            let times = attributes::times_of(node);
            fs::utimensat(folder, name, &times, AtFlags::SYMLINK_NOFOLLOW)
        })
    }

    fn copy_file(&mut self, tree: &Tree, path: &Path, node: &Node, to: &Path) -> Result<()> {
        if let Some(live) = &self.live
            && let Some((layer, copies)) = &live.earlier
            && let Some(copy) = copies.find(node)
            && self.link(layer, copy, to)
        {
            self.note_copy(node, to);
            return Ok(());
        }
        if let Some(first) = self.first_names.get(&node.inode)
            && self.link(&self.layer, first, to)
        {
            return Ok(());
        }
        // The caller of a live snapshot notices a file that has vanished, and starts again.
        let Some(source) = tree.open_file(path)? else {
            return Ok(());
        };
        let target = self.layer.create_file(to)?;
        let step = || tree.step("copy", path);
        content::copy(&source, &target, self.progress).step_with(step)?;
        attributes::copy_extended(&source, &target);
        attributes::restore(target.as_fd(), node).step_with(step)?;
        if node.has_other_names {
            self.first_names.insert(node.inode, to.into());
        }
        // A write through a shared mapping need not change any time of the file.
        if self.live.is_some() && lease::has_no_writer(source.as_fd()) {
            self.note_copy(node, to);
        }
        Ok(())
    }

    fn note_copy(&mut self, node: &Node, path: &Path) {
        if let Some(live) = &mut self.live {
            live.copies.add(node, path);
        }
    }
}

fn is_below_opaque_folder(entries: &Entries, path: &Path) -> bool {
    let parent = path.parent().and_then(|parent| entries.get(parent));
    parent.is_some_and(|parent| parent.hides_host)
}
