//! Turns the tar stream of a layer into a folder that an overlay can mount above the earlier ones.

mod attributes;
mod content;
mod new_layer;

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::io::{self, Read};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::fs::{self, FileType, Mode};
use tar::{Entry, EntryType};

use self::attributes::Attributes;
pub(crate) use self::attributes::Owners;
use self::content::{Copier, Failure};
use self::new_layer::NewLayer;
use crate::archive::{for_each_entry, relative_path};
use crate::error::{Error, Result, refuse};
use crate::limits::{MAX_DEPTH, MAX_PATH_BYTES, Totals};

/// An entry whose name starts so deletes the rest of its name from the lower layers.
const WHITEOUT_PREFIX: &[u8] = b".wh.";
/// This entry deletes all that the lower layers have in its folder.
const OPAQUE_MARKER: &[u8] = b".wh..wh..opq";
/// This many of a layer's devices are remembered. No real `/dev` has more.
const MAX_DEVICES: usize = 4096;

/// Unpacks the layers of one image, one after the other.
pub(crate) struct Unpacker<'a> {
    pub(crate) totals: Totals,
    pub(crate) owners: Owners,
    pub(crate) progress: &'a dyn Fn(u64),
}

impl Unpacker<'_> {
    /// Fills the first of `folders`, which is empty. The others are the layers below it.
    pub(crate) fn unpack(&mut self, stream: impl Read, folders: &[PathBuf]) -> Result<()> {
        let mut writer = EntryWriter {
            layer: NewLayer::open(folders).step("open the image's layers")?,
            copier: Copier::new(self.progress),
            devices: BTreeSet::new(),
        };
        for_each_entry(stream, &mut self.totals, |entry, totals| {
            // This entry describes the archive, and is no file.
            if entry.header().entry_type() == EntryType::XGlobalHeader {
                return Ok(());
            }
            let path = checked_path(&entry.path_bytes())?;
            let attributes = Attributes::of(entry, &mut self.owners)?;
            match writer.write(entry, &path, &attributes) {
                Err(Failure::Reading(error)) => Err(Error::damaged(error)),
                Err(Failure::Writing(error)) => {
                    Ok(Err(error).step_with(|| format!("unpack {path:?}"))?)
                }
                Ok(()) => totals.add_bytes(std::mem::take(&mut writer.layer.copied_bytes)),
            }
        })?;
        Ok(writer.layer.leave_folder().step("unpack a layer")?)
    }
}

fn checked_path(bytes: &[u8]) -> Result<PathBuf> {
    let given = Path::new(OsStr::from_bytes(bytes));
    if bytes.len() > MAX_PATH_BYTES || given.iter().count() > MAX_DEPTH {
        refuse!(
            "a path in the archive is over the limit of {MAX_PATH_BYTES} bytes or {MAX_DEPTH} names"
        );
    }
    match relative_path(given) {
        Some(path) => Ok(path),
        None => refuse!("the archive's entry {given:?} leads out of the image, so it is refused"),
    }
}

struct EntryWriter<'a> {
    layer: NewLayer,
    copier: Copier<'a>,
    /// The devices that were left out. Their hard links are left out too.
    devices: BTreeSet<PathBuf>,
}

impl EntryWriter<'_> {
    fn is_device(&self, path: &Path) -> bool {
        relative_path(path).is_some_and(|path| self.devices.contains(&path))
    }

    fn write<R: Read>(
        &mut self,
        entry: &mut Entry<R>,
        path: &Path,
        attributes: &Attributes,
    ) -> Result<(), Failure> {
        // The top is the overlay's own, so its entry says nothing.
        let (Some(parent), Some(name)) = (path.parent(), path.file_name()) else {
            return Ok(());
        };
        if name.as_bytes() == OPAQUE_MARKER {
            return Ok(self.layer.delete_all_from_lower_layers(parent)?);
        }
        if let Some(deleted) = name.as_bytes().strip_prefix(WHITEOUT_PREFIX) {
            if matches!(deleted, b"" | b"." | b"..") {
                return Err(Failure::Reading(io::Error::other(
                    "a deletion names no file",
                )));
            }
            let deleted = OsStr::from_bytes(deleted);
            return Ok(self.layer.delete_from_lower_layers(parent, deleted)?);
        }

        self.devices.remove(path);
        let target = entry.link_name_bytes().unwrap_or_default().into_owned();
        let target = OsStr::from_bytes(&target);
        // Old archivers mark a folder only by its trailing slash.
        let is_old_style_folder = entry.path_bytes().ends_with(b"/");
        match entry.header().entry_type() {
            EntryType::Directory => self.layer.add_folder(parent, name, attributes)?,
            EntryType::Regular if is_old_style_folder => {
                self.layer.add_folder(parent, name, attributes)?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                let file = self.layer.add_file(parent, name)?;
                self.copier.copy(entry, &file)?;
                attributes.apply_to_open(&file)?;
            }
            EntryType::Symlink => {
                self.layer.add_other(parent, name, attributes, |folder| {
                    fs::symlinkat(target, folder, name)
                })?;
            }
            EntryType::Fifo => {
                self.layer.add_other(parent, name, attributes, |folder| {
                    fs::mknodat(folder, name, FileType::Fifo, Mode::empty(), 0)
                })?;
            }
            EntryType::Link if self.is_device(target.as_ref()) => {
                self.layer.leave_empty(parent, name)?;
            }
            EntryType::Link => {
                let copier = &mut self.copier;
                self.layer
                    .add_hard_link(parent, name, target.as_ref(), copier)?;
            }
            // A sandbox has its own `/dev`, and no device works anywhere else.
            EntryType::Char | EntryType::Block => {
                self.layer.leave_empty(parent, name)?;
                if self.devices.len() < MAX_DEVICES {
                    self.devices.insert(path.into());
                }
            }
            other => {
                let problem = format!(
                    "{path:?} is of the unknown type {:?}",
                    other.as_byte() as char
                );
                return Err(Failure::Reading(io::Error::other(problem)));
            }
        }
        Ok(())
    }
}
