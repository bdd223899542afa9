//! Looks paths up in a stack of layers as an overlay of them would, without mounting one.

use std::ffi::{OsStr, OsString};
use std::fs::File;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Path, PathBuf};

use boundary_sys::path::{MAX_LINKS, names_in};
use rustix::fs::{self, AtFlags, CWD, FileType, Mode, OFlags, ResolveFlags, Stat};
use rustix::io::{self, Errno};

/// The open tops of the layers. The uppermost comes first.
pub struct LayerStack(pub(crate) Vec<OwnedFd>);

/// A file or folder that shows in the stack.
#[derive(Clone)]
pub(crate) struct Node {
    /// This relative path leads through no link in any of `layers`.
    pub(crate) path: PathBuf,
    /// The positions of the layers that contribute to it. Only a folder has more than one.
    pub(crate) layers: Vec<usize>,
    /// This comes from the uppermost of those layers.
    pub(crate) stat: Stat,
}

impl Node {
    pub(crate) fn kind(&self) -> FileType {
        FileType::from_raw_mode(self.stat.st_mode)
    }
}

/// In a layer, this device marks a path as deleted.
fn is_whiteout(stat: &Stat) -> bool {
    FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice && stat.st_rdev == 0
}

impl LayerStack {
    /// Opens these folders, of which the uppermost comes first.
    pub fn open(folders: &[PathBuf]) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let mut layers = Vec::new();
        for folder in folders {
            layers.push(fs::openat(CWD, folder, flags, Mode::empty())?);
        }
        Ok(Self(layers))
    }

    /// Opens the regular file to which a path leads. Returns `None` if there is none.
    pub fn open_file(&self, path: &Path) -> io::Result<Option<File>> {
        match self.look_up(path)? {
            Some(node) if node.kind() == FileType::RegularFile => {
                let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY;
                Ok(Some(
                    self.open_in(node.layers[0], &node.path, flags)?.into(),
                ))
            }
            _ => Ok(None),
        }
    }

    /// Returns whether a path leads to anything. One that we may not look up counts as present.
    pub fn has(&self, path: &Path) -> bool {
        !matches!(self.look_up(path), Ok(None))
    }

    /// Returns the absolute path without links of the folder to which a path leads.
    pub fn real_folder(&self, path: &Path) -> Option<PathBuf> {
        let node = self.look_up(path).ok()??;
        node.kind().is_dir().then(|| Path::new("/").join(node.path))
    }

    fn look_up(&self, path: &Path) -> io::Result<Option<Node>> {
        match self.resolve(path, |_, _, found| found.ok_or(Errno::NOENT)) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP) => Ok(None),
            result => result.map(Some),
        }
    }

    /// Follows a path and its links, none of which leads above the top. For each name that is no
    /// link, `enter` gets the folder, the name and what is there, and returns where to go on from.
    pub(crate) fn resolve(
        &self,
        path: &Path,
        mut enter: impl FnMut(&Node, &OsStr, Option<Node>) -> io::Result<Node>,
    ) -> io::Result<Node> {
        let top = Node {
            path: PathBuf::new(),
            layers: (0..self.0.len()).collect(),
            stat: fs::fstat(self.0.first().ok_or(Errno::NOENT)?)?,
        };
        let mut entered: Vec<Node> = Vec::new();
        let mut names: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        let mut link_count = 0;
        while let Some(name) = names.pop() {
            match name.as_bytes() {
                b"/" => entered.clear(),
                b"." => {}
                b".." => drop(entered.pop()),
                _ => {
                    let folder = entered.last().unwrap_or(&top);
                    match self.find(folder, &name)? {
                        Some(link) if link.kind() == FileType::Symlink => {
                            link_count += 1;
                            if link_count > MAX_LINKS {
                                return Err(Errno::LOOP);
                            }
                            names.extend(self.read_link(&link)?.iter().rev().map(Into::into));
                        }
                        found => entered.push(enter(folder, &name, found)?),
                    }
                }
            }
        }
        Ok(entered.pop().unwrap_or(top))
    }

    /// Returns what shows under a name in a folder.
    pub(crate) fn find(&self, folder: &Node, name: &OsStr) -> io::Result<Option<Node>> {
        let path = folder.path.join(name);
        let mut found: Option<Node> = None;
        for &layer in &folder.layers {
            let stat = match fs::statat(&self.0[layer], &path, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT) => continue,
                result => result?,
            };
            let is_folder = FileType::from_raw_mode(stat.st_mode).is_dir();
            match &mut found {
                Some(above) if is_folder => above.layers.push(layer),
                None if !is_whiteout(&stat) => {
                    let (path, layers) = (path.clone(), vec![layer]);
                    found = Some(Node { path, layers, stat });
                }
                _ => {}
            }
            // Anything but a folder covers all that the lower layers have.
            if !is_folder {
                break;
            }
        }
        Ok(found)
    }

    /// Returns the names that any of a folder's layers has in it, deleted or not.
    pub(crate) fn names_in(&self, folder: &Node) -> io::Result<Vec<OsString>> {
        let mut names = Vec::new();
        for &layer in &folder.layers {
            let opened = self.open_in(layer, &folder.path, OFlags::DIRECTORY)?;
            names.extend(names_in(opened)?);
        }
        names.sort();
        names.dedup();
        Ok(names)
    }

    pub(crate) fn read_link(&self, link: &Node) -> io::Result<PathBuf> {
        let target = fs::readlinkat(&self.0[link.layers[0]], &link.path, [])?;
        Ok(OsString::from_vec(target.into_bytes()).into())
    }

    /// Opens a path in one layer. The kernel makes sure that it leads through no link.
    pub(crate) fn open_in(&self, layer: usize, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let path = if path.as_os_str().is_empty() {
            Path::new(".")
        } else {
            path
        };
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        let flags = flags | OFlags::CLOEXEC;
        fs::openat2(&self.0[layer], path, flags, Mode::empty(), resolve)
    }
}
