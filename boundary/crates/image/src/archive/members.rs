//! Opens the files of an image's layout by name, whether they are in a folder or in a tar file.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Take};
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::Errno;
use tar::{Entry, EntryType};

use super::entries::{for_each_header, relative_path};
use crate::error::{Error, Result};

/// No layout has more files than this, or a longer path. Those of a root need no index.
const MAX_MEMBERS: usize = 50_000;
const MAX_MEMBER_PATH_BYTES: usize = 200;
const MAX_LINKS: usize = 8;

pub(crate) enum Members {
    Folder(PathBuf),
    Archive {
        file: File,
        index: BTreeMap<PathBuf, Member>,
    },
}

pub(crate) enum Member {
    File {
        offset: u64,
        size: u64,
    },
    /// Docker's older layout links a layer that is listed twice.
    Link(PathBuf),
}

impl Members {
    /// Indexes a plain tar file.
    pub(crate) fn of_archive(mut file: File) -> Result<Self> {
        let mut index = BTreeMap::new();
        file.rewind().step("read the archive")?;
        for_each_header(&file, |entry| {
            if index.len() < MAX_MEMBERS {
                index.extend(describe(entry));
            }
            Ok(())
        })?;
        Ok(Self::Archive { file, index })
    }

    /// Opens a regular file. In an archive, only the one that was opened last can be read.
    pub(crate) fn open(&self, name: &str) -> Result<Option<Take<File>>> {
        let Some(path) = relative_path(name.as_ref()) else {
            return Err(Error::damaged(format_args!("{name:?} leads out of it")));
        };
        let opened = match self {
            Self::Folder(folder) => open_regular(&folder.join(path)),
            Self::Archive { file, index } => open_indexed(file, index, &path),
        };
        Ok(opened.step_with(|| format!("read {name:?} in the archive"))?)
    }

    pub(crate) fn has(&self, name: &str) -> bool {
        matches!(self.open(name), Ok(Some(_)))
    }

    /// Returns whether there is anything in the folders in which a root has its programs.
    pub(super) fn has_system_folders(&self) -> bool {
        let is_system =
            |path: &PathBuf| ["bin", "etc", "usr"].iter().any(|it| path.starts_with(it));
        matches!(self, Self::Archive { index, .. } if index.keys().any(is_system))
    }
}

fn describe<R: Read>(entry: &Entry<R>) -> Option<(PathBuf, Member)> {
    let path = relative_path(&entry.path().ok()?)?;
    let target = || entry.link_name().ok().flatten();
    let member = match entry.header().entry_type() {
        EntryType::Regular => Member::File {
            offset: entry.raw_file_position(),
            size: entry.size(),
        },
        EntryType::Link => Member::Link(relative_path(&target()?)?),
        EntryType::Symlink => Member::Link(relative_path(&path.parent()?.join(target()?))?),
        _ => return None,
    };
    let is_short = |path: &Path| path.as_os_str().len() <= MAX_MEMBER_PATH_BYTES;
    if !is_short(&path) || matches!(&member, Member::Link(target) if !is_short(target)) {
        return None;
    }
    Some((path, member))
}

fn open_regular(path: &Path) -> io::Result<Option<Take<File>>> {
    // The type is checked first, because merely opening a device can set it going.
    match fs::stat(path) {
        Ok(stat) if fs::FileType::from_raw_mode(stat.st_mode).is_file() => {
            let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            let file = File::from(fs::open(path, flags, Mode::empty())?);
            Ok(Some(file.take(stat.st_size as u64)))
        }
        Ok(_) | Err(Errno::NOENT | Errno::NOTDIR) => Ok(None),
        Err(errno) => Err(errno.into()),
    }
}

fn open_indexed<'a>(
    mut file: &File,
    index: &'a BTreeMap<PathBuf, Member>,
    mut path: &'a Path,
) -> io::Result<Option<Take<File>>> {
    for _ in 0..MAX_LINKS {
        match index.get(path) {
            None => break,
            Some(Member::Link(target)) => path = target,
            Some(&Member::File { offset, size }) => {
                file.seek(SeekFrom::Start(offset))?;
                return Ok(Some(file.try_clone()?.take(size)));
            }
        }
    }
    Ok(None)
}
