//! Unpacks a tar archive below one folder. Modes and times are kept, but no owner or set-id bit.

use std::ffi::OsStr;
use std::fs::{File, Permissions};
use std::io::{self, BufReader, Read, Take};
use std::os::fd::AsFd;
use std::os::unix::fs::PermissionsExt;
use std::path::{Component, Path, PathBuf};
use std::time::{Duration, SystemTime, UNIX_EPOCH};

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::Errno;
use tar::{Archive, Entry, EntryType, Header};

use super::opening::{HARMLESS, STRICTLY_BELOW, Side, copyable_type, ensure_folder, open_at};
use super::stream::BLOCK_BYTES;

const READ_STEP: &str = "read the archive";
/// Each entry counts as at least this much of a download, because even an empty one takes room.
const LEAST_ENTRY_BYTES: u64 = 4096;

/// Unpacks into `target` if that is a folder. Otherwise an archive of the one tree `top` becomes it.
pub(super) fn unpack(
    stream: File,
    target: &Path,
    top: Option<&OsStr>,
    side: Side,
    max_size: Option<u64>,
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

    // `Take` is here only to count the bytes.
    let mut stream = BufReader::new(stream).take(u64::MAX);
    let mut destination = None;
    let mut total_size = 0u64;
    loop {
        // Each entry is read as an archive of its own, so that its content can bypass the library.
        let mut archive = Archive::new(&mut stream);
        let Some(entry) = archive.entries().step(READ_STEP)?.next() else {
            break;
        };
        let entry = entry.step(READ_STEP)?;
        // Nothing is created for a source that has failed before its first entry.
        let destination = match &mut destination {
            Some(destination) => destination,
            none => none.insert(open_destination()?),
        };
        let name = checked_name(&entry.path().step(READ_STEP)?, top)?;
        let step = || format!("write {:?}", folder.join(&name));
        let (size, modified) = (entry.size(), modified_time(entry.header()));
        total_size = total_size.saturating_add(size.max(LEAST_ENTRY_BYTES));
        if let Some(limit) = max_size
            && total_size > limit
        {
            let step = format!(
                "{}, past the limit of {limit} bytes (raise --max-size)",
                step()
            );
            return Err(StepError::new(step, Errno::FBIG));
        }
        let is_sparse = entry.header().entry_type().is_gnu_sparse();
        let written = match destination.add(&entry, &name).step_with(step)? {
            Some(file) if is_sparse => fill(file, entry, size, modified),
            Some(file) => fill(file, archive.into_inner(), size, modified),
            None => discard(entry).map(drop),
        };
        written.step_with(step)?;
        skip_padding(&mut stream).step(READ_STEP)?;
    }
    // An archive ends with two empty blocks, of which only the first has been read by now.
    if discard(stream).step(READ_STEP)? == 0 {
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

/// Reads up to the start of the next block.
fn skip_padding(stream: &mut Take<impl Read>) -> io::Result<u64> {
    let position = u64::MAX - stream.limit();
    discard(stream.take(position.next_multiple_of(BLOCK_BYTES) - position))
}

fn discard(mut content: impl Read) -> io::Result<u64> {
    io::copy(&mut content, &mut io::sink())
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

    /// Creates what the entry describes. If that is a file, it is returned, still empty.
    fn add(&mut self, entry: &Entry<impl Read>, name: &Path) -> io::Result<Option<File>> {
        let (Some(parent), Some(leaf)) = (name.parent(), name.file_name()) else {
            return Ok(None);
        };
        // This mask alone keeps set-id bits off the host, because a copy has no filter for them.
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
                // GNU tar stores a name that it is given twice as a link to itself.
                if original == name {
                    return Ok(None);
                }
                let its_folder = self.ensure_folder(original.parent().unwrap_or(&original))?;
                let its_name = original.file_name().unwrap_or_default();
                make_room(&parent, leaf)?;
                fs::linkat(its_folder, its_name, &parent, leaf, AtFlags::empty())?;
            }
            EntryType::Regular | EntryType::Continuous | EntryType::GNUSparse => {
                make_room(&parent, leaf)?;
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::TRUNC | OFlags::NOFOLLOW;
                let file = open_at(&parent, leaf.as_ref(), flags | HARMLESS, self.resolve)?;
                // The mode comes first, so that private content is never open to others.
                file.set_permissions(Permissions::from_mode(mode))?;
                return Ok(Some(file));
            }
            _ => {}
        }
        Ok(None)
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

/// If `content` is a plain pipe or file, `io::copy` has the kernel move the bytes.
fn fill(mut file: File, content: impl Read, size: u64, modified: SystemTime) -> io::Result<()> {
    if io::copy(&mut content.take(size), &mut file)? < size {
        return Err(Errno::PIPE.into());
    }
    file.set_modified(modified)
}

fn modified_time(header: &Header) -> SystemTime {
    let seconds = Duration::from_secs(header.mtime().unwrap_or(0));
    UNIX_EPOCH.checked_add(seconds).unwrap_or(UNIX_EPOCH)
}
