//! Reads the paths and the ids of a thread that waits in a system call.

use std::ffi::{CStr, CString, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use boundary_sys::sandbox::unshare;
use rustix::fs::{self, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::io::Errno;
use rustix::path::Arg;
use rustix::process::{chroot, fchdir, getegid, geteuid, getgroups, umask};
use rustix::thread::{self, CapabilitySet, UnshareFlags};

use crate::capabilities;

/// Rebuilding a folder recurses, and this is enough for its greatest depth.
const STACK_BYTES: usize = 16 << 20;

pub(super) struct Caller {
    /// The thread's folder in `/proc`.
    folder: PathBuf,
    memory: File,
    root: OwnedFd,
}

/// The ids and capabilities that decide what a thread may do to files.
pub(super) struct Ids {
    uid: Uid,
    gid: Gid,
    groups: Vec<Gid>,
    capabilities: CapabilitySet,
    umask: Mode,
}

impl Caller {
    pub(super) fn open(thread: u32) -> io::Result<Self> {
        let folder = PathBuf::from(format!("/proc/{thread}"));
        Ok(Self {
            memory: File::open(folder.join("mem"))?,
            root: open_link(&folder.join("root"))?,
            folder,
        })
    }

    pub(super) fn read_text(&self, address: u64) -> Result<CString, Errno> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        // The read ends early where the caller's memory does.
        let count = self.memory.read_at(&mut bytes, address).unwrap_or(0);
        match CStr::from_bytes_until_nul(&bytes[..count]) {
            Ok(text) => Ok(text.into()),
            Err(_) if count == bytes.len() => Err(Errno::NAMETOOLONG),
            Err(_) => Err(Errno::FAULT),
        }
    }

    pub(super) fn read_bytes(&self, address: u64, length: usize) -> Result<Vec<u8>, Errno> {
        let mut bytes = vec![0; length];
        match self.memory.read_exact_at(&mut bytes, address) {
            Ok(()) => Ok(bytes),
            Err(_) => Err(Errno::FAULT),
        }
    }

    pub(super) fn open_descriptor(&self, number: RawFd) -> Result<OwnedFd, Errno> {
        match open_link(&self.folder.join(format!("fd/{number}"))) {
            Err(Errno::NOENT) => Err(Errno::BADF),
            result => result,
        }
    }

    pub(super) fn open_working_directory(&self) -> Result<OwnedFd, Errno> {
        open_link(&self.folder.join("cwd"))
    }

    /// Reads the path at `address`, and makes it absolute from the caller's descriptor `start`.
    pub(super) fn read_path(&self, start: RawFd, address: u64) -> io::Result<PathBuf> {
        let text = self.read_text(address)?;
        let path = Path::new(OsStr::from_bytes(text.to_bytes()));
        // `Path` would drop a last `.`, and so name a folder that the kernel refuses to rename.
        let mut names = text.to_bytes().rsplit(|&byte| byte == b'/');
        if matches!(
            names.find(|name| !name.is_empty()),
            None | Some(b"." | b"..")
        ) {
            return Err(io::ErrorKind::InvalidInput.into());
        }
        if path.is_absolute() {
            return Ok(path.into());
        }
        let link = match start {
            libc::AT_FDCWD => self.folder.join("cwd"),
            number => self.folder.join(format!("fd/{number}")),
        };
        Ok(link.read_link()?.join(path))
    }

    /// Opens a folder as the caller sees it.
    pub(super) fn open_folder(&self, path: &Path) -> rustix::io::Result<OwnedFd> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let resolve = ResolveFlags::IN_ROOT | ResolveFlags::NO_MAGICLINKS;
        open_with_retries(&self.root, path, flags, Mode::empty(), resolve)
    }

    pub(super) fn ids(&self) -> io::Result<Ids> {
        let status = std::fs::read(self.folder.join("status"))?;
        let status = String::from_utf8_lossy(&status);
        let field = |key: &str| {
            status
                .lines()
                .find_map(|line| line.strip_prefix(key))
                .unwrap_or_default()
        };
        let numbers = |key: &str| -> Vec<u32> {
            let words = field(key).split_whitespace();
            words.filter_map(|word| word.parse().ok()).collect()
        };
        // The last of the four ids is the one for files.
        let (Some(uid), Some(gid)) = (numbers("Uid:").pop(), numbers("Gid:").pop()) else {
            return Err(io::ErrorKind::InvalidData.into());
        };
        let mut capabilities = u64::from_str_radix(field("CapEff:").trim(), 16).unwrap_or(0);
        // They must not hold for us in a wider namespace than the thread's.
        if capabilities != 0
            && self.folder.join("ns/user").read_link()?
                != Path::new("/proc/self/ns/user").read_link()?
        {
            capabilities = 0;
        }
        let umask = u32::from_str_radix(field("Umask:").trim(), 8).map_err(io::Error::other)?;
        Ok(Ids {
            umask: Mode::from_raw_mode(umask),
            capabilities: CapabilitySet::from_bits_retain(capabilities),
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(gid),
            groups: numbers("Groups:").into_iter().map(Gid::from_raw).collect(),
        })
    }
}

fn open_link(link: &Path) -> Result<OwnedFd, Errno> {
    fs::open(link, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
}

/// The kernel asks for a retry if any rename happens while it resolves a `..`.
pub(super) fn open_with_retries(
    start: &OwnedFd,
    path: impl Arg + Copy,
    flags: OFlags,
    mode: Mode,
    resolve: ResolveFlags,
) -> Result<OwnedFd, Errno> {
    for _ in 0..100 {
        match fs::openat2(start, path, flags, mode, resolve) {
            Err(Errno::AGAIN) => {}
            result => return result,
        }
    }
    Err(Errno::AGAIN)
}

fn in_thread<T: Send>(work: impl FnOnce() -> Option<T> + Send) -> Option<T> {
    std::thread::scope(|scope| {
        let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
        builder.spawn_scoped(scope, work).ok()?.join().ok()?
    })
}

impl Ids {
    /// Does `work` in a thread that has these ids and capabilities.
    pub(super) fn run<T: Send>(&self, work: impl FnOnce() -> Option<T> + Send) -> Option<T> {
        in_thread(|| {
            self.assume().ok()?;
            work()
        })
    }

    /// Does the same in a thread that also has the caller's root and umask, and a working directory
    /// of its own. We must be in an image's user namespace.
    pub(super) fn run_in_root_of<T: Send>(
        &self,
        caller: &Caller,
        work: impl FnOnce() -> Option<T> + Send,
    ) -> Option<T> {
        in_thread(|| {
            unshare(UnshareFlags::FS).ok()?;
            fchdir(&caller.root).ok()?;
            chroot(".").ok()?;
            umask(self.umask);
            self.assume().ok()?;
            work()
        })
    }

    fn assume(&self) -> rustix::io::Result<()> {
        // Only root and an image can run a command as another user. Any other has our groups.
        if geteuid() != self.uid || getegid() != self.gid || getgroups()? != self.groups {
            thread::set_keep_capabilities(true)?;
            thread::set_thread_groups(&self.groups)?;
            thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
            thread::set_thread_res_uid(self.uid, self.uid, self.uid)?;
        }
        capabilities::keep_only(self.capabilities).map_err(|_| Errno::PERM)
    }
}
