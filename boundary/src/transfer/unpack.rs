//! Unpacks a tar archive below one folder. Modes and times are kept, but no owner or set-id bit.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, BufReader, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, UNIX_EPOCH};

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, AtFlags, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use tar::{Archive, Entry, EntryType};

use super::opening::{create_folders, open_at};
use super::{BUFFER_BYTES, Side};

/// Unpacks into `target` if that is a folder. Otherwise an archive of the one tree `top` becomes it.
pub(super) fn unpack(
    stream: File,
    target: &Path,
    top: Option<&OsStr>,
    side: Side,
) -> Result<(), StepError> {
    let is_folder = target.is_dir() || target.as_os_str().as_encoded_bytes().ends_with(b"/");
    let (folder, top) = match (top, target.parent(), target.file_name()) {
        (Some(_), Some(parent), Some(name)) if !is_folder => {
            (Path::new(".").join(parent), Some(name))
        }
        _ => (target.to_owned(), top),
    };
    let mut archive = Archive::new(BufReader::new(stream));
    let mut destination = None;
    for entry in archive.entries().step("read the archive")? {
        let mut entry = entry.step("read the archive")?;
        // Nothing is created for a source that has failed before its first entry.
        let destination = match &mut destination {
            Some(destination) => destination,
            none => none.insert(Destination::open(&folder, side)?),
        };
        let name = checked_name(&entry.path().step("read the archive")?, top)?;
        let step = || format!("write {:?}", folder.join(&name));
        destination.add(&mut entry, &name).step_with(step)?;
    }
    if let Some(destination) = destination {
        destination
            .set_modes_of_folders()
            .step_with(|| format!("set the modes in {folder:?}"))?;
    }
    // A writer fails if its last blocks are never read.
    io::copy(&mut archive.into_inner(), &mut io::sink()).step("read the archive")?;
    Ok(())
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

struct Destination {
    folder: File,
    resolve: ResolveFlags,
    /// A folder gets its mode last, because that may forbid adding to it.
    folder_modes: Vec<(PathBuf, u32)>,
}

impl Destination {
    fn open(path: &Path, side: Side) -> Result<Self, StepError> {
        create_folders(path)?;
        let folder = open_at(
            CWD,
            path,
            OFlags::PATH | OFlags::DIRECTORY,
            ResolveFlags::empty(),
        );
        Ok(Self {
            folder: folder.step_with(|| format!("open {path:?}"))?,
            resolve: match side {
                // A link leads nowhere that a command could not write, and `/bin` may well be one.
                Side::Sandbox => ResolveFlags::empty(),
                Side::Host => ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS,
            },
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

    /// Opens a folder, and creates it and its parents if the archive has not listed them.
    fn ensure_folder(&self, name: &Path) -> rustix::io::Result<File> {
        match self.open_folder(name, OFlags::PATH) {
            Err(Errno::NOENT) => {}
            opened => return opened,
        }
        let mut folder = self.open_folder(Path::new(""), OFlags::PATH)?;
        let mut reached = PathBuf::new();
        for part in name {
            reached.push(part);
            match fs::mkdirat(&folder, part, Mode::from_raw_mode(0o777)) {
                Ok(()) | Err(Errno::EXIST) => folder = self.open_folder(&reached, OFlags::PATH)?,
                Err(errno) => return Err(errno),
            }
        }
        Ok(folder)
    }

    fn add(&mut self, entry: &mut Entry<impl io::Read>, name: &Path) -> io::Result<()> {
        let (Some(parent), Some(leaf)) = (name.parent(), name.file_name()) else {
            return Ok(());
        };
        let mode = entry.header().mode()? & 0o777;
        let parent = self.ensure_folder(parent)?;
        let target = entry.link_name()?.unwrap_or_default().into_owned();
        let remove_old = || fs::unlinkat(&parent, leaf, AtFlags::empty());
        match entry.header().entry_type() {
            EntryType::Directory => {
                // A folder that is there keeps its mode, which may be another user's to set.
                if self.open_folder(name, OFlags::PATH).is_err() {
                    let _ = remove_old();
                    fs::mkdirat(&parent, leaf, Mode::RWXU)?;
                    self.folder_modes.push((name.into(), mode));
                }
            }
            EntryType::Symlink => {
                let _ = remove_old();
                fs::symlinkat(target, &parent, leaf)?;
            }
            EntryType::Link => {
                let original = checked_name(&target, None).map_err(io::Error::other)?;
                let its_folder = self.ensure_folder(original.parent().unwrap_or(&original))?;
                let its_name = original.file_name().unwrap_or_default();
                let _ = remove_old();
                fs::linkat(its_folder, its_name, &parent, leaf, AtFlags::empty())?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                // A file that is a mount point cannot be removed, and is written over instead.
                let _ = remove_old();
                let flags = OFlags::WRONLY
                    | OFlags::CREATE
                    | OFlags::TRUNC
                    | OFlags::NOFOLLOW
                    | OFlags::NONBLOCK;
                fill(
                    &open_at(&parent, leaf.as_ref(), flags, self.resolve)?,
                    entry,
                    mode,
                )?;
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
