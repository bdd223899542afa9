//! Reads the paths and the ids of a thread that waits in a system call.

use std::ffi::{CStr, OsStr};
use std::fs::File;
use std::io;
use std::os::fd::{OwnedFd, RawFd};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use rustix::fs::{self, Gid, Mode, OFlags, ResolveFlags, Uid};
use rustix::process::{getegid, geteuid};
use rustix::thread::{self, CapabilitySet};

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
}

impl Caller {
    pub(super) fn open(thread: u32) -> io::Result<Self> {
        let folder = PathBuf::from(format!("/proc/{thread}"));
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        Ok(Self {
            memory: File::open(folder.join("mem"))?,
            root: fs::open(folder.join("root"), flags, Mode::empty())?,
            folder,
        })
    }

    /// Reads the path at `address`, and makes it absolute from the caller's descriptor `start`.
    pub(super) fn read_path(&self, start: RawFd, address: u64) -> io::Result<PathBuf> {
        let mut bytes = [0; libc::PATH_MAX as usize];
        // The read ends early where the caller's memory does.
        let count = self.memory.read_at(&mut bytes, address)?;
        let text = CStr::from_bytes_until_nul(&bytes[..count]).map_err(io::Error::other)?;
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
        // The kernel asks for a retry if any rename happens while it resolves a `..`.
        for _ in 0..100 {
            match fs::openat2(&self.root, path, flags, Mode::empty(), resolve) {
                Err(rustix::io::Errno::AGAIN) => {}
                result => return result,
            }
        }
        Err(rustix::io::Errno::AGAIN)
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
        Ok(Ids {
            capabilities: CapabilitySet::from_bits_retain(capabilities),
            uid: Uid::from_raw(uid),
            gid: Gid::from_raw(gid),
            groups: numbers("Groups:").into_iter().map(Gid::from_raw).collect(),
        })
    }
}

impl Ids {
    /// Does `work` in a thread that has these ids and capabilities.
    pub(super) fn run<T: Send>(&self, work: impl FnOnce() -> Option<T> + Send) -> Option<T> {
        std::thread::scope(|scope| {
            let builder = std::thread::Builder::new().stack_size(STACK_BYTES);
            let worker = builder.spawn_scoped(scope, || self.assume().ok().and_then(|()| work()));
            worker.ok()?.join().ok()?
        })
    }

    fn assume(&self) -> rustix::io::Result<()> {
        // Only root and an image can run a command as another user. Any other has our groups.
        if geteuid() != self.uid || getegid() != self.gid {
            thread::set_keep_capabilities(true)?;
            thread::set_thread_groups(&self.groups)?;
            thread::set_thread_res_gid(self.gid, self.gid, self.gid)?;
            thread::set_thread_res_uid(self.uid, self.uid, self.uid)?;
        }
        capabilities::keep_only(self.capabilities).map_err(|_| rustix::io::Errno::PERM)
    }
}
