//! A folder whose entries are reached by relative paths of any length, and never through a link.

use std::cell::RefCell;
use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::rc::Rc;

use boundary_sys::error::{Step, StepError};
use boundary_sys::path::names_of_kinds;
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};

use super::node::{Kind, Node};
use crate::error::Result;

/// The kernel takes a path of under 4,096 bytes, and one more name must fit behind this many.
const BYTES_PER_LOOKUP: usize = 3_800;
/// A message shows this many characters of a path.
const MAX_SHOWN_PATH: usize = 400;

pub(crate) struct Tree {
    top: Rc<OwnedFd>,
    /// The absolute path of the top.
    pub(crate) path: PathBuf,
    /// Walks visit neighbours in turn, so the folder that was used last is kept open.
    last_folder: RefCell<Option<(PathBuf, Rc<OwnedFd>)>>,
}

impl Tree {
    /// Opens a folder by its real path. Returns `None` if no folder is there.
    pub(crate) fn open(path: &Path) -> Result<Option<Self>> {
        let top = if_present(open_folder(CWD, path)).step_with(|| format!("open {path:?}"))?;
        Ok(top.map(|top| Self::new(Rc::new(top), path.into())))
    }

    fn new(top: Rc<OwnedFd>, path: PathBuf) -> Self {
        Self {
            top,
            path,
            last_folder: RefCell::new(None),
        }
    }

    pub(crate) fn subtree(&self, path: impl AsRef<Path>) -> Result<Option<Self>> {
        let top = self.folder(path.as_ref())?;
        Ok(top.map(|top| Self::new(top, self.path.join(path))))
    }

    /// Returns a folder, which is first created for its owner alone if it is missing.
    pub(crate) fn make_subtree(&self, path: impl AsRef<Path>) -> Result<Self> {
        let path = path.as_ref();
        if let Some(tree) = self.subtree(path)? {
            return Ok(tree);
        }
        match self.at(path, |folder, name| fs::mkdirat(folder, name, Mode::RWXU)) {
            Ok(()) | Err(Errno::EXIST) => {}
            Err(errno) => return Err(self.error("create", path, errno).into()),
        }
        match self.subtree(path)? {
            Some(tree) => Ok(tree),
            None => Err(self.error("open", path, Errno::NOTDIR).into()),
        }
    }

    /// Calls `action` with the folder that holds `path`, and the name in it.
    pub(crate) fn at<T>(
        &self,
        path: &Path,
        action: impl FnOnce(BorrowedFd, &OsStr) -> io::Result<T>,
    ) -> io::Result<T> {
        match (path.parent(), path.file_name()) {
            (Some(parent), Some(name)) => action(self.resolve(parent)?.as_fd(), name),
            _ => action(self.top.as_fd(), OsStr::new(".")),
        }
    }

    /// Does the same as [`Self::at`], and names a failure with `verb` and the path.
    pub(crate) fn try_at<T>(
        &self,
        verb: &str,
        path: &Path,
        action: impl FnOnce(BorrowedFd, &OsStr) -> io::Result<T>,
    ) -> Result<T> {
        let result = self.at(path, action);
        Ok(result.map_err(|errno| self.error(verb, path, errno))?)
    }

    pub(crate) fn folder(&self, path: &Path) -> Result<Option<Rc<OwnedFd>>> {
        self.found(path, self.resolve(path))
    }

    /// Makes the next access look its folder up again, since folders may have been replaced.
    pub(crate) fn forget_folders(&self) {
        self.last_folder.take();
    }

    fn resolve(&self, path: &Path) -> io::Result<Rc<OwnedFd>> {
        if path.as_os_str().is_empty() {
            return Ok(self.top.clone());
        }
        let (mut folder, mut rest) = (self.top.clone(), path);
        if let Some((last_path, last)) = &*self.last_folder.borrow() {
            if last_path.as_os_str() == path.as_os_str() {
                return Ok(last.clone());
            }
            if path.parent().map(Path::as_os_str) == Some(last_path.as_os_str()) {
                (folder, rest) = (last.clone(), path.file_name().unwrap_or_default().as_ref());
            }
        }
        let mut piece = PathBuf::new();
        for name in rest {
            if piece.as_os_str().len() > BYTES_PER_LOOKUP {
                folder = Rc::new(open_folder(&folder, &std::mem::take(&mut piece))?);
            }
            piece.push(name);
        }
        folder = Rc::new(open_folder(&folder, &piece)?);
        let last = (path.to_owned(), folder.clone());
        self.last_folder.replace(Some(last));
        Ok(folder)
    }

    pub(crate) fn node(&self, path: impl AsRef<Path>) -> Result<Option<Node>> {
        let stat = self.at(path.as_ref(), |folder, name| {
            fs::statat(folder, name, AtFlags::SYMLINK_NOFOLLOW)
        });
        self.found(path.as_ref(), stat.map(Node::from))
    }

    pub(crate) fn has(&self, path: impl AsRef<Path>) -> Result<bool> {
        Ok(self.node(path)?.is_some())
    }

    /// Opens a folder so that it can be listed, locked and asked for its attributes.
    pub(crate) fn open_for_reading(&self, path: &Path) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
        fs::openat(self.resolve(path)?, ".", flags, Mode::empty())
    }

    /// Returns the names in a folder. One that is gone has none.
    pub(crate) fn list(&self, path: impl AsRef<Path>) -> Result<Vec<OsString>> {
        self.list_kinds(path.as_ref(), |_| true)
    }

    /// Returns the names in a folder that may be folders, without looking at each.
    pub(crate) fn list_subfolders(&self, path: &Path) -> Result<Vec<OsString>> {
        let may_be_folder = |kind| matches!(kind, FileType::Directory | FileType::Unknown);
        self.list_kinds(path, may_be_folder)
    }

    fn list_kinds(&self, path: &Path, is_wanted: fn(FileType) -> bool) -> Result<Vec<OsString>> {
        let folder = self.open_for_reading(path).and_then(fs::Dir::new);
        let names = folder.and_then(|folder| names_of_kinds(folder, is_wanted));
        Ok(self.found(path, names)?.unwrap_or_default())
    }

    /// Opens a regular file. Returns `None` if anything else is there.
    pub(crate) fn open_file(&self, path: &Path) -> Result<Option<File>> {
        // A FIFO may have taken the file's place, and must not block us.
        let flags =
            OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
        let opened = self.at(path, |folder, name| {
            let file = fs::openat(folder, name, flags, Mode::empty())?;
            match Node::from(fs::fstat(&file)?).kind {
                Kind::File => Ok(File::from(file)),
                _ => Err(Errno::NXIO),
            }
        });
        self.found(path, opened)
    }

    /// Reads a regular file. Returns `None` if there is none, or if it has over `limit` bytes.
    pub(crate) fn read(&self, path: impl AsRef<Path>, limit: u64) -> Result<Option<Vec<u8>>> {
        let path = path.as_ref();
        let Some(file) = self.open_file(path)? else {
            return Ok(None);
        };
        let step = || self.step("read", path);
        let size = file.metadata().step_with(step)?.len();
        if size > limit {
            return Ok(None);
        }
        let mut bytes = Vec::with_capacity(size as usize);
        file.take(size).read_to_end(&mut bytes).step_with(step)?;
        Ok(Some(bytes))
    }

    pub(crate) fn read_link(&self, path: &Path) -> Result<Option<Vec<u8>>> {
        match self.at(path, |folder, name| fs::readlinkat(folder, name, [])) {
            Err(Errno::INVAL) => Ok(None),
            result => self.found(path, result.map(|target| target.into_bytes())),
        }
    }

    /// Returns the target of a link, or the bytes of a file as [`Self::read`] does.
    pub(crate) fn content(&self, path: &Path, kind: Kind, limit: u64) -> Result<Option<Vec<u8>>> {
        match kind {
            Kind::Link => self.read_link(path),
            _ => self.read(path, limit),
        }
    }

    /// Creates a file for its owner alone. Nothing may be at the path yet.
    pub(crate) fn create_file(&self, path: &Path) -> Result<File> {
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        self.try_at("create", path, |folder, name| {
            fs::openat(folder, name, flags, Mode::RUSR | Mode::WUSR).map(File::from)
        })
    }

    /// Replaces a file at the top in one step.
    pub(crate) fn replace_file(&self, name: &str, bytes: &[u8]) -> Result<()> {
        let draft = format!("{name}.new");
        let _ = fs::unlinkat(self, &draft, AtFlags::empty());
        let step = || self.step("write", name.as_ref());
        let mut file = self.create_file(draft.as_ref())?;
        file.write_all(bytes).step_with(step)?;
        // Without this, a power cut could leave an empty file in place of the old one.
        if self.has(name)? {
            file.sync_data().step_with(step)?;
        }
        Ok(fs::renameat(self, &draft, self, name).step_with(step)?)
    }

    /// Describes what was being done to a path, for an error.
    pub(crate) fn step(&self, verb: &str, path: &Path) -> String {
        let whole = format!("{:?}", self.path.join(path).components().as_path());
        match whole.char_indices().nth(MAX_SHOWN_PATH) {
            Some((end, _)) => format!("{verb} {}...", &whole[..end]),
            None => format!("{verb} {whole}"),
        }
    }

    pub(crate) fn error(&self, verb: &str, path: &Path, errno: Errno) -> StepError {
        StepError::new(self.step(verb, path), errno)
    }

    fn found<T>(&self, path: &Path, result: io::Result<T>) -> Result<Option<T>> {
        Ok(if_present(result).map_err(|errno| self.error("read", path, errno))?)
    }
}

impl AsFd for Tree {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.top.as_fd()
    }
}

fn open_folder(start: impl AsFd, path: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    fs::openat2(start, path, flags, Mode::empty(), ResolveFlags::NO_SYMLINKS)
}

/// Turns the errors that mean "not there, or of another kind" into `None`.
fn if_present<T>(result: io::Result<T>) -> io::Result<Option<T>> {
    match result {
        Ok(value) => Ok(Some(value)),
        Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::NXIO) => Ok(None),
        Err(errno) => Err(errno),
    }
}
