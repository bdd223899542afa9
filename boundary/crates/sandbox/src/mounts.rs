//! Builds a layout in the boundary's mount namespace.
//!
//! First each piece of the host that is to be shown is copied, as a mount that is attached nowhere. Then the whole
//! tree is made read-only, and the pieces are put in place from the outside in. All that is new comes from one tmpfs.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Path, PathBuf};

use boundary_supervisor::descriptors::proc_fd_path;
use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, AtFlags, CWD, FileType, Gid, Mode, OFlags, Uid};
use rustix::io::{self, Errno};
use rustix::mount::{
    self, FsMountFlags, FsOpenFlags, MountAttrFlags, MountFlags, MountPropagationFlags,
    MoveMountFlags, OpenTreeFlags,
};
use rustix::path::Arg;

use super::layout::{Layout, View};
use boundary_sys::sandbox::restrict_mount;

const READ_ONLY: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_RDONLY;
const NO_SUID: MountAttrFlags = MountAttrFlags::MOUNT_ATTR_NOSUID;
const PLAIN: MountAttrFlags = NO_SUID.union(MountAttrFlags::MOUNT_ATTR_NODEV);
/// Where the tmpfs lives, since that is covered in any case.
const WORKSHOP: &str = "/dev";

pub struct Build<'a> {
    pub layout: &'a Layout,
    pub root: Option<&'a Path>,
    /// The owner of what is the command's own, if that is not us.
    pub owner: Option<(Uid, Gid)>,
    /// The most that can be written to the new folders together.
    pub size: Option<u64>,
    pub has_user_namespace: bool,
}

/// A folder that had to be shown read-only.
pub struct RefusedOverlay {
    pub refusal: StepError,
    pub is_required: bool,
}

struct Workshop {
    tmpfs: OwnedFd,
    made: usize,
    /// They become read-only once everything is in them.
    frames: Vec<OwnedFd>,
}

/// An entry of a folder that is being mirrored.
enum Content {
    Link(PathBuf),
    Mount(OwnedFd),
}

impl Build<'_> {
    pub fn run(&self) -> Result<Vec<RefusedOverlay>, StepError> {
        // A mount that the host makes later would come in writable.
        mount::mount_change(
            c"/",
            MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
        )
        .step("detach from the host's mounts")?;
        let is_root = |path: &Path| path.parent().is_none();
        let entries: Vec<_> = self
            .layout
            .entries
            .iter()
            .filter(|(path, _)| !is_root(path))
            .collect();
        let mut pieces = entries
            .iter()
            .map(|(path, view)| {
                take(path, view).step_with(|| format!("bring {path:?} into the sandbox"))
            })
            .collect::<Result<Vec<_>, _>>()?;

        let is_all_writable = self
            .layout
            .entries
            .iter()
            .any(|(path, view)| is_root(path) && *view == View::Writable);
        let restrict = |path, flags| restrict_mount(open_path(path)?, flags, true);
        restrict(
            "/",
            if is_all_writable {
                PLAIN
            } else {
                PLAIN | READ_ONLY
            },
        )
        .step("make the files read-only (it takes Linux 5.12)")?;
        if is_all_writable {
            let kernels = ["/proc", "/sys"]
                .into_iter()
                .map(|path| restrict(path, READ_ONLY));
            kernels
                .filter(|done| *done != Err(Errno::NOENT) && *done != Err(Errno::INVAL))
                .collect::<io::Result<()>>()
                .step("make /proc and /sys read-only")?;
        }
        let root = self
            .root
            .map(|root| open_path(root).step_with(|| format!("use {root:?} for --root")))
            .transpose()?;
        let mut workshop = Workshop::open(self.size).step("mount a tmpfs")?;

        let mut refused = Vec::new();
        for ((path, view), piece) in entries.iter().zip(&mut pieces) {
            if let (
                View::Overlay {
                    withheld,
                    is_required,
                    ..
                },
                Some(lower),
            ) = (view, piece)
            {
                *lower = match workshop
                    .overlay(lower, withheld, self.has_user_namespace)
                    .step_with(|| format!("put an overlay on {path:?}"))
                {
                    Ok(overlay) => overlay,
                    Err(refusal) => {
                        refused.push(RefusedOverlay {
                            refusal,
                            is_required: *is_required,
                        });
                        let read_only =
                            copy(&*lower, "").and_then(|piece| restricted(piece, READ_ONLY));
                        read_only.step_with(|| format!("bring {path:?} into the sandbox"))?
                    }
                };
            }
        }
        root.map(|root| workshop.enter(&root))
            .transpose()
            .step("change to --root")?;
        for ((path, view), piece) in entries.into_iter().zip(pieces) {
            self.place(&mut workshop, path, view, piece)
                .step_with(|| format!("set up {path:?} in the sandbox"))?;
        }
        workshop
            .frames
            .iter()
            .try_for_each(|frame| restrict_mount(frame, READ_ONLY, false))
            .step("make the new folders read-only")?;
        Ok(refused)
    }

    fn place(
        &self,
        workshop: &mut Workshop,
        path: &Path,
        view: &View,
        piece: Option<OwnedFd>,
    ) -> io::Result<()> {
        let piece = match (view, piece) {
            (_, Some(piece)) => piece,
            (View::Scratch { is_own: false }, _) => workshop.folder(0o1777)?,
            (View::Scratch { is_own: true }, _) => {
                let folder = workshop.folder(0o700)?;
                self.owner
                    .map(|(uid, gid)| {
                        fs::chownat(&folder, "", Some(uid), Some(gid), AtFlags::EMPTY_PATH)
                    })
                    .transpose()?;
                folder
            }
            (View::Frame, _) => workshop.frame()?,
            (View::Terminals, _) => {
                workshop.make_room(path, true)?;
                return mount::mount(
                    "devpts",
                    path,
                    "devpts",
                    MountFlags::NOSUID | MountFlags::NOEXEC,
                    c"newinstance,ptmxmode=0666,mode=0620",
                );
            }
            (View::File(_) | View::Link(_), _) if kind_at(path).is_some() => return Ok(()),
            // Only into a home of our own making, which `--write` may have replaced with the real one.
            (View::File(text), _) if workshop.holds(path.parent().unwrap_or(path)) => {
                let file = create_file(CWD, path)?;
                self.owner
                    .map(|(uid, gid)| fs::fchown(&file, Some(uid), Some(gid)))
                    .transpose()?;
                return io::write(file, text.as_bytes()).map(drop);
            }
            (View::Link(target), _) => {
                path.parent()
                    .map(|parent| workshop.make_room(parent, true))
                    .transpose()?;
                return fs::symlink(target, path);
            }
            (View::Hidden | View::Sealed | View::Pinned, _) => return workshop.cover(path, view),
            _ => return Ok(()),
        };
        workshop.make_room(path, is_folder(&piece))?;
        attach(&piece, path)
    }
}

/// What an entry needs of the host.
fn take(path: &Path, view: &View) -> io::Result<Option<OwnedFd>> {
    // A device that is named is meant to be used.
    let plain = if path.starts_with("/dev") && !path.starts_with("/dev/shm") {
        NO_SUID
    } else {
        PLAIN
    };
    match view {
        View::Writable => restricted(copy(CWD, path)?, plain).map(Some),
        View::ReadOnly | View::Device => restricted(copy(CWD, path)?, plain | READ_ONLY).map(Some),
        View::Overlay { source, .. } => open_path(source).map(Some),
        _ => Ok(None),
    }
}

impl Workshop {
    fn open(size: Option<u64>) -> io::Result<Self> {
        let options =
            std::ffi::CString::new(size.map(|size| format!("size={size}")).unwrap_or_default())
                .unwrap_or_default();
        mount::mount(
            "tmpfs",
            WORKSHOP,
            "tmpfs",
            MountFlags::NOSUID | MountFlags::NODEV,
            options.as_c_str(),
        )?;
        Ok(Self {
            tmpfs: open_path(WORKSHOP)?,
            made: 0,
            frames: Vec::new(),
        })
    }

    fn holds(&self, path: &Path) -> bool {
        fs::stat(path)
            .and_then(|file| Ok(file.st_dev == fs::fstat(&self.tmpfs)?.st_dev))
            .unwrap_or(false)
    }

    fn new_name(&mut self) -> String {
        self.made += 1;
        self.made.to_string()
    }

    fn new_folder(&mut self, mode: u32) -> io::Result<String> {
        let name = self.new_name();
        fs::mkdirat(&self.tmpfs, &name, Mode::from_raw_mode(mode)).map(|()| name)
    }

    fn folder(&mut self, mode: u32) -> io::Result<OwnedFd> {
        let name = self.new_folder(mode)?;
        copy(&self.tmpfs, name)
    }

    fn frame(&mut self) -> io::Result<OwnedFd> {
        let frame = self.folder(0o755)?;
        self.frames.push(io::fcntl_dupfd_cloexec(&frame, 3)?);
        Ok(frame)
    }

    fn empty_file(&mut self) -> io::Result<OwnedFd> {
        let name = self.new_name();
        create_file(&self.tmpfs, &name).and_then(|_| copy(&self.tmpfs, &name))
    }

    /// Hides, seals or pins whatever is at the path.
    fn cover(&mut self, path: &Path, view: &View) -> io::Result<()> {
        let cover = match (view, kind_at(path)) {
            (_, None) => return Ok(()),
            (View::Hidden, Some(FileType::Directory)) => self.frame(),
            (View::Hidden, _) => self
                .empty_file()
                .and_then(|file| restricted(file, READ_ONLY)),
            (View::Sealed, _) => copy(CWD, path).and_then(|piece| restricted(piece, READ_ONLY)),
            _ => copy(CWD, path),
        };
        match cover.and_then(|cover| attach(&cover, path)) {
            // The host's sockets come and go, and what has gone needs no cover.
            Err(_) if kind_at(path).is_none() => Ok(()),
            covered => covered,
        }
    }

    fn overlay(
        &mut self,
        lower: &OwnedFd,
        withheld: &[&str],
        has_user_namespace: bool,
    ) -> io::Result<OwnedFd> {
        let stat = fs::fstat(lower)?;
        let (upper, work) = (
            self.new_folder(stat.st_mode & 0o7777)?,
            self.new_folder(0o700)?,
        );
        let _ = fs::chownat(
            &self.tmpfs,
            &upper,
            Some(Uid::from_raw(stat.st_uid)),
            Some(Gid::from_raw(stat.st_gid)),
            AtFlags::empty(),
        );
        let context = mount::fsopen("overlay", FsOpenFlags::FSOPEN_CLOEXEC)?;
        // Through the descriptor, because the option has no way to quote every path.
        mount::fsconfig_set_string(&context, "lowerdir", proc_fd_path(lower))?;
        mount::fsconfig_set_string(&context, "upperdir", format!("{WORKSHOP}/{upper}"))?;
        mount::fsconfig_set_string(&context, "workdir", format!("{WORKSHOP}/{work}"))?;
        if has_user_namespace {
            mount::fsconfig_set_flag(&context, "userxattr")?;
        }
        mount::fsconfig_create(&context)?;
        let overlay = mount::fsmount(&context, FsMountFlags::FSMOUNT_CLOEXEC, PLAIN)?;
        for name in withheld {
            let _ = fs::unlinkat(&overlay, *name, AtFlags::empty());
        }
        Ok(overlay)
    }

    /// The old root stays mounted, for our tmpfs's sake, in the place that the new `/dev` will cover.
    fn enter(&mut self, root: &OwnedFd) -> io::Result<()> {
        let stage = Path::new(WORKSHOP).join(self.new_folder(0o755)?);
        self.mirror(&proc_fd_path(root), &stage)?;
        let old_root = stage.join("dev");
        if !old_root.is_dir() || old_root.is_symlink() {
            let _ = fs::unlink(&old_root);
            fs::mkdir(&old_root, Mode::RWXU)?;
        }
        rustix::process::pivot_root(&stage, &old_root).and_then(|()| rustix::process::chdir("/"))
    }

    /// Puts at `place` a frame with all that `folder` holds, so that more can be added without touching the host.
    fn mirror(&mut self, folder: &Path, place: &Path) -> io::Result<()> {
        let errno = |error| Errno::from_io_error(&error).unwrap_or(Errno::IO);
        let mut contents = Vec::new();
        for entry in std::fs::read_dir(folder).map_err(errno)? {
            let path = entry.map_err(errno)?.path();
            let content = match path.read_link() {
                Ok(target) => Content::Link(target),
                Err(_) => Content::Mount(copy(CWD, &path)?),
            };
            contents.push((place.join(path.file_name().unwrap_or_default()), content));
        }
        attach(&self.frame()?, place)?;
        contents
            .into_iter()
            .try_for_each(|(path, content)| match content {
                Content::Mount(piece) => self
                    .make_room(&path, is_folder(&piece))
                    .and_then(|()| attach(&piece, &path)),
                Content::Link(target) => fs::symlink(target, path),
            })
    }

    /// Makes sure that there is something at the path to mount on.
    fn make_room(&mut self, path: &Path, is_folder: bool) -> io::Result<()> {
        let make = || {
            if is_folder {
                fs::mkdir(path, Mode::from_raw_mode(0o755))
            } else {
                create_file(CWD, path).map(drop)
            }
        };
        let Some(parent) = path.parent().filter(|_| fs::lstat(path).is_err()) else {
            return Ok(());
        };
        self.make_room(parent, true)?;
        match make() {
            Err(Errno::ROFS) if parent.parent().is_some() => {
                self.mirror(parent, parent).and_then(|()| make())
            }
            made => made,
        }
    }
}

fn kind_at(path: &Path) -> Option<FileType> {
    fs::lstat(path)
        .ok()
        .map(|stat| FileType::from_raw_mode(stat.st_mode))
}

fn open_path(path: impl Arg) -> io::Result<OwnedFd> {
    fs::open(path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
}

fn create_file(folder: impl AsFd, path: impl Arg) -> io::Result<OwnedFd> {
    fs::openat(
        folder,
        path,
        OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC,
        Mode::from_raw_mode(0o644),
    )
}

pub fn is_folder(fd: impl AsFd) -> bool {
    fs::fstat(fd).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode) == FileType::Directory)
}

/// A new mount of the path and of all below it, attached nowhere. A link is copied as the link.
fn copy(folder: impl AsFd, path: impl Arg) -> io::Result<OwnedFd> {
    let how = OpenTreeFlags::OPEN_TREE_CLONE
        | OpenTreeFlags::OPEN_TREE_CLOEXEC
        | OpenTreeFlags::AT_RECURSIVE;
    mount::open_tree(
        folder,
        path,
        how | OpenTreeFlags::AT_EMPTY_PATH | OpenTreeFlags::AT_SYMLINK_NOFOLLOW,
    )
}

fn restricted(piece: OwnedFd, flags: MountAttrFlags) -> io::Result<OwnedFd> {
    restrict_mount(&piece, flags, true).map(|()| piece)
}

fn attach(piece: &OwnedFd, path: &Path) -> io::Result<()> {
    // A folder cannot be mounted on a link, only on where that leads.
    let follow = if is_folder(piece) {
        MoveMountFlags::MOVE_MOUNT_T_SYMLINKS
    } else {
        MoveMountFlags::empty()
    };
    mount::move_mount(
        piece,
        "",
        CWD,
        path,
        MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | follow,
    )
}
