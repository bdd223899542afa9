//! Unpacks a tar archive below one folder. Modes and times are kept, but no owner or set-id bit.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use tar::{Archive, Entry, EntryType};

use super::opening::{HARMLESS, STRICTLY_BELOW, Side, copyable_type, ensure_folder, open_at};
use super::stream::BUFFER_BYTES;

const READ_STEP: &str = "read the archive";

/// Unpacks into `target` if that is a folder. Otherwise an archive of the one tree `top` becomes it.
pub(super) fn unpack(
    stream: File,
    target: &Path,
    top: Option<&OsStr>,
    side: Side,
) -> Result<(), StepError> {
    let (path, resolve) = side.locate(target);
    let step = format!("write {target:?}");
    let is_folder = match open_at(CWD, &path, OFlags::PATH, resolve) {
        Ok(existing) => copyable_type(&existing, &step)? == FileType::Directory,
        Err(Errno::NOENT) => target.as_os_str().as_encoded_bytes().ends_with(b"/"),
        Err(errno) => return Err(side.failure(step, errno)),
    };
    let (folder, top) = match (top, path.parent(), path.file_name()) {
        (Some(_), Some(parent), Some(name)) if !is_folder => (parent, Some(name)),
        _ => (path.as_path(), top),
    };
    let open_destination = || Destination::open(folder, resolve, top, side);

    let mut archive = Archive::new(BufReader::new(stream));
    let mut destination = None;
    for entry in archive.entries().step(READ_STEP)? {
        let mut entry = entry.step(READ_STEP)?;
        // Nothing is created for a source that has failed before its first entry.
        let destination = match &mut destination {
            Some(destination) => destination,
            none => none.insert(open_destination()?),
        };
        let name = checked_name(&entry.path().step(READ_STEP)?, top)?;
        let step = || format!("write {:?}", folder.join(&name));
        destination.add(&mut entry, &name).step_with(step)?;
    }
    // An archive ends with two empty blocks, of which only the first has been read by now.
    if io::copy(&mut archive.into_inner(), &mut io::sink()).step(READ_STEP)? == 0 {
        return Err(StepError::new(READ_STEP, Errno::PIPE));
    }
    let destination = match destination {
        Some(destination) => destination,
        None => open_destination()?,
    };
    destination
        .set_modes_of_folders()
        .step_with(|| format!("set the modes in {folder:?}"))
}

/// Returns an entry's path below the folder. It starts with `top`, whatever the archive says.
fn checked_name(path: &Path, top: Option<&OsStr>) -> Result<PathBuf, StepError> {
    let mut names = Vec::new();
    for component in path.components() {
        match component {
            Component::Normal(name) => names.push(name),
            Component::ParentDir => {
                return Err(StepError::because(
                    format!("unpack {path:?}"),
                    "it has a `..`",
                ));
            }
            _ => {}
        }
    }
    if let Some(top) = top {
        names.splice(..names.len().min(1), [top]);
    }
    Ok(PathBuf::from_iter(names))
}

struct Destination<'a> {
    folder: File,
    resolve: ResolveFlags,
    top: Option<&'a OsStr>,
    /// A folder gets its mode last, because that may forbid adding to it.
    folder_modes: Vec<(PathBuf, u32)>,
}

impl<'a> Destination<'a> {
    fn open(
        path: &Path,
        resolve: ResolveFlags,
        top: Option<&'a OsStr>,
        side: Side,
    ) -> Result<Self, StepError> {
        let folder = ensure_folder(CWD, path, resolve)
            .map_err(|errno| side.failure(format!("create the folder {path:?}"), errno))?;
        Ok(Self {
            folder,
            resolve: match side {
                // A link leads nowhere that a command could not write, and `/bin` may well be one.
                Side::Sandbox => ResolveFlags::empty(),
                Side::Host => STRICTLY_BELOW,
            },
            top,
            folder_modes: Vec::new(),
        })
    }

    fn open_folder(&self, name: &Path, flags: OFlags) -> rustix::io::Result<File> {
        open_at(
            &self.folder,
            &Path::new(".").join(name),
            flags | OFlags::DIRECTORY,
            self.resolve,
        )
    }

    /// An archive need not list the folders that its files are in.
    fn ensure_folder(&self, name: &Path) -> rustix::io::Result<File> {
        ensure_folder(self.folder.as_fd(), name, self.resolve)
    }

    fn add(&mut self, entry: &mut Entry<impl io::Read>, name: &Path) -> io::Result<()> {
        let (Some(parent), Some(leaf)) = (name.parent(), name.file_name()) else {
            return Ok(());
        };
        let mode = entry.header().mode()? & 0o777;
        let parent = self.ensure_folder(parent)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        match entry.header().entry_type() {
            // A folder that is there keeps its mode, which may be another user's to set.
            EntryType::Directory if self.open_folder(name, OFlags::PATH).is_ok() => {}
            EntryType::Directory => {
                make_room(&parent, leaf)?;
                fs::mkdirat(&parent, leaf, Mode::RWXU)?;
                self.folder_modes.push((name.into(), mode));
            }
            EntryType::Symlink => {
                make_room(&parent, leaf)?;
                fs::symlinkat(target, &parent, leaf)?;
            }
            EntryType::Link => {
                let original = checked_name(&target, self.top).map_err(io::Error::other)?;
                let its_folder = self.ensure_folder(original.parent().unwrap_or(&original))?;
                let its_name = original.file_name().unwrap_or_default();
                make_room(&parent, leaf)?;
                fs::linkat(its_folder, its_name, &parent, leaf, AtFlags::empty())?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                make_room(&parent, leaf)?;
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::NOFOLLOW;
                let file = open_at(&parent, leaf.as_ref(), flags | HARMLESS, self.resolve)?;
                fill(&file, entry, mode)?;
            }
            _ => {}
        }
        Ok(())
    }

    fn set_modes_of_folders(&self) -> io::Result<()> {
        for (name, mode) in self.folder_modes.iter().rev() {
            let folder = self.open_folder(name, OFlags::RDONLY)?;
            folder.set_permissions(Permissions::from_mode(*mode))?;
        }
        Ok(())
    }
}

/// Removes the file or the link of this name. A special file, such as a device, is never replaced.
fn make_room(folder: &File, name: &OsStr) -> rustix::io::Result<()> {
    let Ok(old) = fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW) else {
        return Ok(());
    };
    match FileType::from_raw_mode(old.st_mode) {
        FileType::RegularFile | FileType::Symlink | FileType::Directory => {
            // A file that is a mount point cannot be removed, and is written over instead.
            let _ = fs::unlinkat(folder, name, AtFlags::empty());
            Ok(())
        }
        _ => Err(Errno::EXIST),
    }
}

fn fill(file: &File, entry: &mut Entry<impl io::Read>, mode: u32) -> io::Result<()> {
    // The mode comes first, so that private content is never open to others.
    file.set_permissions(Permissions::from_mode(mode))?;
    let size = entry.size();
    let mut writer = BufWriter::with_capacity(size.min(BUFFER_BYTES as u64) as usize, file);
    if io::copy(entry, &mut writer)? < size {
        return Err(Errno::PIPE.into());
    }
    writer.flush()?;
    let seconds = Duration::from_secs(entry.header().mtime().unwrap_or(0));
    file.set_modified(UNIX_EPOCH.checked_add(seconds).unwrap_or(UNIX_EPOCH))
}
