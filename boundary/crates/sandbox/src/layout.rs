//! What the command will find at which path. This only plans; [`super::mounts`] builds it.

use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Component, Path, PathBuf};

use super::Config;
use super::{WorkingPaths, git, home};
use crate::error::{Error, PathRole, Result};

const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum View {
    /// The host's.
    Writable,
    ReadOnly,
    /// The host's device, which can be used but not changed.
    Device,
    /// The host's folder at this path, with writes thrown away and these names left out.
    Overlay {
        source: PathBuf,
        withheld: &'static [&'static str],
        is_required: bool,
    },
    /// A new, writable folder: the command's own, or else open to all.
    Scratch {
        is_own: bool,
    },
    /// A new, read-only folder that holds only what is placed in it.
    Frame,
    Terminals,
    File(String),
    Link(PathBuf),
    /// These three change whatever the entries above have put there, and so can never reveal anything.
    Hidden,
    Sealed,
    /// It cannot be renamed or removed.
    Pinned,
}

#[derive(Default)]
pub struct Layout {
    /// Outer paths first, and links last. Of two at one path, the later wins.
    pub entries: Vec<(PathBuf, View)>,
    /// Paths that could not be sealed because they do not exist, and must not afterwards either.
    pub tripwires: Vec<PathBuf>,
}

impl Layout {
    /// `root` is the real path of `--root`.
    pub fn plan(
        config: &Config,
        root: Option<&Path>,
        paths: &WorkingPaths,
        own: &ProtectedFiles,
    ) -> Result<Self> {
        let mut layout = Self::default();
        layout.add_system(config);
        let granted = layout.granted(config, paths)?;
        let hidden = config
            .hide
            .iter()
            .map(|path| to_hide(path, root))
            .collect::<Result<Vec<_>>>()?;
        let writable = || {
            granted
                .iter()
                .filter(|(_, view)| *view == View::Writable)
                .map(|(path, _)| path)
        };
        // An overlay would throw away what is meant to be kept, or show what is meant to be hidden.
        let is_spoken_for = |path: &Path| {
            let named = writable().filter(|area| {
                !paths
                    .homes
                    .iter()
                    .any(|home| home.starts_with(area) && home != *area)
            });
            named.chain(&hidden).any(|area| path.starts_with(area))
        };
        home::furnish(&mut layout, paths, root.is_some(), is_spoken_for);
        let sockets = host_sockets()
            .into_iter()
            .filter(|socket| !granted.iter().any(|(path, _)| path == socket));
        layout.entries.extend(
            granted
                .iter()
                .cloned()
                .chain(sockets.map(|socket| (socket, View::Hidden))),
        );

        writable().try_for_each(|folder| git::protect(&mut layout, folder))?;
        if let Some(cwd) = &paths.writable_cwd {
            git::show_repository(&mut layout, cwd, &paths.homes)?;
        }
        for path in &hidden {
            let is_shown_within =
                |(shown, _): &(PathBuf, View)| shown != path && shown.starts_with(path);
            let shows_cwd = granted
                .iter()
                .filter(|it| is_shown_within(it))
                .any(|(it, _)| paths.cwd.starts_with(it));
            if path.parent().is_none() || (paths.cwd.starts_with(path) && !shows_cwd) {
                return Err(Error::HidesWorkingDirectory(path.clone()));
            }
            layout.guard(path, View::Hidden);
        }
        layout.protect(own, config.policy_file.as_ref());
        if let Some(root) = root {
            layout.hide_again_in(root);
        }
        layout
            .entries
            .sort_by_key(|(path, view)| (matches!(view, View::Link(_)), path.components().count()));
        Ok(layout)
    }

    /// The host's paths that were asked for, and the working directory unless it is one of them.
    fn granted(&mut self, config: &Config, paths: &WorkingPaths) -> Result<Vec<(PathBuf, View)>> {
        let mut granted = Vec::new();
        for path in &config.read {
            granted.push((self.resolve(path, PathRole::Read)?, View::ReadOnly));
        }
        for path in &config.overlay {
            let source = self.resolve(path, PathRole::Overlay)?;
            if !source.is_dir() || source.parent().is_none() {
                return Err(Error::InvalidOverlay(path.clone()));
            }
            granted.push((
                source.clone(),
                View::Overlay {
                    source,
                    withheld: &[],
                    is_required: true,
                },
            ));
        }
        for path in &config.write {
            granted.push((self.resolve(path, PathRole::Write)?, View::Writable));
        }
        let cwd = paths
            .writable_cwd
            .clone()
            .filter(|cwd| !granted.iter().any(|(path, _)| path == cwd));
        granted.extend(cwd.map(|cwd| (cwd, View::Writable)));
        Ok(granted)
    }

    fn protect(&mut self, own: &ProtectedFiles, config: Option<&PathBuf>) {
        let real = |path: &PathBuf| path.canonicalize().ok();
        own.hidden
            .iter()
            .filter_map(real)
            .for_each(|path| self.guard(&path, View::Hidden));
        for path in own.sealed.iter().chain(config).filter_map(real) {
            match path.metadata().map(|file| file.file_type()) {
                Ok(kind) if kind.is_file() => self.guard(&path, View::Sealed),
                // A read-only mount does not keep a FIFO from being written to.
                Ok(kind) if kind.is_fifo() => self.guard(&path, View::Hidden),
                _ => {}
            }
        }
        own.pinned
            .iter()
            .filter_map(real)
            .for_each(|folder| self.pin(&folder));
    }

    /// What lies in the new root has a second path there.
    fn hide_again_in(&mut self, root: &Path) {
        let hidden = self
            .entries
            .iter()
            .filter(|(_, view)| *view == View::Hidden);
        let inside = hidden.filter_map(|(path, _)| {
            Some((
                Path::new("/").join(path.strip_prefix(root).ok()?),
                View::Hidden,
            ))
        });
        self.entries.extend(inside.collect::<Vec<_>>());
    }

    /// What the innermost entry around this path makes of it. With none, it is the host's and read-only.
    pub fn view_of(&self, path: &Path) -> Option<&View> {
        let around = self
            .entries
            .iter()
            .filter(|(area, view)| path.starts_with(area) && *view != View::Pinned);
        around
            .max_by_key(|(area, _)| area.components().count())
            .map(|(_, view)| view)
    }

    fn add_system(&mut self, config: &Config) {
        let is_there = |path: &&str| config.root.is_some() || Path::new(path).is_dir();
        self.add("/dev", View::Frame);
        DEVICES
            .into_iter()
            .filter(|device| Path::new(device).exists())
            .for_each(|device| self.add(device, View::Device));
        for (link, target) in DEVICE_LINKS {
            self.add(link, View::Link(target.into()));
        }
        self.add("/dev/pts", View::Terminals);
        self.add("/dev/shm", View::Scratch { is_own: false });
        for folder in ["/tmp", "/var/tmp"].into_iter().filter(is_there) {
            self.add(folder, View::Scratch { is_own: false });
        }
        for folder in ["/run", "/var/run"]
            .into_iter()
            .filter(is_there)
            .filter(|folder| !Path::new(folder).is_symlink())
        {
            self.add(folder, View::Frame);
        }
        if config.root.is_some() {
            self.add("/proc", View::ReadOnly);
        } else if config.has_host_network {
            let resolver = Path::new("/etc/resolv.conf");
            if let Some(target) = resolver
                .read_link()
                .ok()
                .and_then(|_| resolver.canonicalize().ok())
            {
                self.add(target, View::ReadOnly);
            }
        }
    }

    pub fn add(&mut self, path: impl Into<PathBuf>, view: View) {
        self.entries.push((path.into(), view));
    }

    pub fn has_entry(&self, path: &Path) -> bool {
        self.entries
            .iter()
            .any(|(other, view)| other == path && !matches!(view, View::Link(_)))
    }

    /// Hides or seals a path, for good: the folders that lead to it cannot be renamed to make room for another.
    pub fn guard(&mut self, path: &Path, view: View) {
        if let Some(parent) = path.parent() {
            self.pin(parent);
        }
        self.add(path, view);
    }

    pub fn pin(&mut self, path: &Path) {
        for folder in path.ancestors() {
            let is_in_writable = self
                .entries
                .iter()
                .any(|(area, view)| *view == View::Writable && folder.starts_with(area));
            if is_in_writable && !self.has_entry(folder) {
                self.add(folder, View::Pinned);
            }
        }
    }

    /// The real path. The one that was given leads there too, even if the link on its way is in a hidden folder.
    fn resolve(&mut self, given: &Path, role: PathRole) -> Result<PathBuf> {
        let real = real_path(given, role)?;
        let given = std::path::absolute(given).unwrap_or_default();
        if given != real && !given.components().any(|part| part == Component::ParentDir) {
            self.add(
                given.components().collect::<PathBuf>(),
                View::Link(real.clone()),
            );
        }
        Ok(real)
    }

    /// Where Landlock is to allow writing.
    pub fn writable(&self, is_built: bool) -> impl Iterator<Item = &Path> {
        let is_writable = move |view: &View| match view {
            View::Writable | View::Device | View::Scratch { is_own: false } | View::Terminals => {
                true
            }
            // Without the mounts, these are the real home and toolchains.
            View::Overlay { .. } | View::Scratch { is_own: true } => is_built,
            _ => false,
        };
        self.entries
            .iter()
            .filter(move |(_, view)| is_writable(view))
            .map(|(path, _)| path.as_path())
    }
}

/// The boundary's own files, which the command must not alter.
#[derive(Default)]
pub struct ProtectedFiles {
    pub hidden: Vec<PathBuf>,
    pub sealed: Vec<PathBuf>,
    /// The folders of files that are yet to be written.
    pub pinned: Vec<PathBuf>,
}

pub fn real_path(path: &Path, role: PathRole) -> Result<PathBuf> {
    path.canonicalize().map_err(|source| Error::UnresolvedPath {
        path: path.into(),
        role,
        source,
    })
}

/// The real path of what `--hide` names. An absolute path is looked for in the new root first.
fn to_hide(path: &Path, root: Option<&Path>) -> Result<PathBuf> {
    let in_root = |root: &Path| {
        let real = root
            .join(path.strip_prefix("/").ok()?)
            .canonicalize()
            .ok()?;
        Some(Path::new("/").join(real.strip_prefix(root).ok()?))
    };
    root.and_then(in_root)
        .map_or_else(|| real_path(path, PathRole::Hide), Ok)
}

/// The Unix sockets that the host has bound by now. Covering them helps where Landlock is too old to refuse them.
fn host_sockets() -> Vec<PathBuf> {
    let table = std::fs::read("/proc/net/unix").unwrap_or_default();
    let path_in = |line: &[u8]| {
        Some(PathBuf::from(std::ffi::OsStr::from_bytes(
            &line[line.windows(2).position(|it| it == b" /")? + 1..],
        )))
    };
    let paths: std::collections::BTreeSet<_> = table
        .split(|&byte| byte == b'\n')
        .filter_map(path_in)
        .collect();
    let is_socket = |path: &PathBuf| {
        path.metadata()
            .is_ok_and(|file| file.file_type().is_socket())
    };
    paths
        .into_iter()
        .filter(is_socket)
        .filter_map(|path| path.canonicalize().ok())
        .collect()
}
