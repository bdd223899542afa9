//! Does a guarded call in its caller's place, unless it would give privileges to a file of the host.

use std::ffi::CString;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};

use boundary_sys::seccomp_listener::{Answer, Call, Listener};
use rustix::fs::{self, AtFlags, FileType, Mode, OFlags, ResolveFlags, XattrFlags};
use rustix::io::{self, Errno};
use rustix::process::fchdir;

use super::calls::{Action, GuardedCall, Target};
use crate::helper::caller::{Caller, open_with_retries};
use crate::mount::OwnFiles;

const CAPABILITIES: &[u8] = b"security.capability";
const PATH_ONLY: OFlags = OFlags::PATH.union(OFlags::CLOEXEC);
/// C libraries reach an open file through these folders, which for us would hold our own files.
const DESCRIPTOR_FOLDERS: [&[u8]; 3] = [b"/proc/self/fd/", b"/proc/thread-self/fd/", b"/dev/fd/"];

/// Never returns [`Answer::Proceed`].
pub(in crate::helper) fn carry_out(call: &Call, listener: &Listener, own: &OwnFiles) -> Answer {
    try_carry_out(call, listener, own).unwrap_or_else(Answer::Failed)
}

fn try_carry_out(call: &Call, listener: &Listener, own: &OwnFiles) -> io::Result<Answer> {
    let guarded = GuardedCall::of(call).ok_or(Errno::PERM)?;
    let caller = Caller::open(call.thread).map_err(|_| Errno::PERM)?;
    let ids = caller.ids().map_err(|_| Errno::PERM)?;
    let file = NamedFile::read(guarded.target, call, &caller)?;
    let arguments = &call.arguments[guarded.first_position()..];
    let change = Change::read(guarded.action, arguments, &caller)?;
    let our_descriptors = fs::open("/proc/self/fd", PATH_ONLY, Mode::empty())?;
    // Until now, the thread's id may have been another's.
    if !listener.is_waiting(call) {
        return Err(Errno::PERM);
    }
    let work = || {
        // A descriptor's number is now a path to its file, which `chmod` needs.
        Some(fchdir(&our_descriptors).and_then(|()| change.apply(&file, own)))
    };
    ids.run_in_root_of(&caller, work)
        .unwrap_or(Err(Errno::PERM))
}

/// The file that a call names, which need not exist.
struct NamedFile {
    start: OwnedFd,
    /// If this is empty, the file is `start` itself.
    path: Vec<u8>,
    follows_link: bool,
}

impl NamedFile {
    fn read(target: Target, call: &Call, caller: &Caller) -> io::Result<Self> {
        let [first, second, _, fourth, ..] = call.arguments;
        let (start, address, flags) = match target {
            Target::Descriptor => {
                return Ok(Self {
                    start: caller.open_descriptor(first as RawFd)?,
                    path: Vec::new(),
                    follows_link: true,
                });
            }
            Target::Path => (libc::AT_FDCWD, first, AtFlags::empty()),
            Target::Link => (libc::AT_FDCWD, first, AtFlags::SYMLINK_NOFOLLOW),
            Target::At => (first as RawFd, second, AtFlags::empty()),
            Target::AtWithFlags => (
                first as RawFd,
                second,
                AtFlags::from_bits_retain(fourth as u32),
            ),
        };
        if !(AtFlags::SYMLINK_NOFOLLOW | AtFlags::EMPTY_PATH).contains(flags) {
            return Err(Errno::INVAL);
        }
        let text = caller.read_text(address)?.into_bytes();
        if text.is_empty() && !flags.contains(AtFlags::EMPTY_PATH) {
            return Err(Errno::NOENT);
        }
        let (start, path) = match split_at_descriptor(&text) {
            Some((number, rest)) => (caller.open_descriptor(number)?, rest),
            None if start == libc::AT_FDCWD || text.starts_with(b"/") => {
                (caller.open_working_directory()?, &text[..])
            }
            None => (caller.open_descriptor(start)?, &text[..]),
        };
        Ok(Self {
            start,
            path: path.into(),
            follows_link: !flags.contains(AtFlags::SYMLINK_NOFOLLOW),
        })
    }

    fn open(&self) -> io::Result<OwnedFd> {
        if self.follows_link {
            self.look_up(&self.path, OFlags::empty())
        } else {
            self.look_up(&self.path, OFlags::NOFOLLOW)
        }
    }

    /// Returns the folder in which the file would be created, and its name there.
    fn open_folder(&self) -> io::Result<(OwnedFd, &[u8])> {
        let last_slash = self.path.iter().rposition(|&byte| byte == b'/');
        let (folder, name) = self.path.split_at(last_slash.map_or(0, |at| at + 1));
        Ok((self.look_up(folder, OFlags::DIRECTORY)?, name))
    }

    fn look_up(&self, path: &[u8], flags: OFlags) -> io::Result<OwnedFd> {
        if path.is_empty() {
            return io::fcntl_dupfd_cloexec(&self.start, 0);
        }
        // Landlock keeps the command from some links in `/proc`, and would not keep us.
        let resolve = ResolveFlags::NO_MAGICLINKS;
        open_with_retries(&self.start, path, flags | PATH_ONLY, Mode::empty(), resolve)
    }
}

/// Splits a path such as `/proc/self/fd/3/name` into the descriptor and what lies below it.
fn split_at_descriptor(path: &[u8]) -> Option<(RawFd, &[u8])> {
    let mut folders = DESCRIPTOR_FOLDERS.iter();
    let below = folders.find_map(|folder| path.strip_prefix(*folder))?;
    let mut parts = below.splitn(2, |&byte| byte == b'/');
    let number = str::from_utf8(parts.next()?).ok()?.parse().ok()?;
    let mut rest = parts.next().unwrap_or_default();
    while let [b'/', shorter @ ..] = rest {
        rest = shorter;
    }
    Some((number, rest))
}

enum Change {
    Mode(Mode),
    Open(OFlags, Mode),
    Node(FileType, Mode, fs::Dev),
    Attribute(CString, Vec<u8>, XattrFlags),
}

impl Change {
    fn read(action: Action, arguments: &[u64], caller: &Caller) -> io::Result<Self> {
        let word = |position: usize| arguments[position] as u32;
        let mode = |position| Mode::from_raw_mode(word(position) & 0o7777);
        Ok(match action {
            Action::ChangeMode => Self::Mode(mode(0)),
            Action::Open => Self::Open(OFlags::from_bits_retain(word(0)), mode(1)),
            Action::Create => Self::Open(OFlags::CREATE | OFlags::WRONLY | OFlags::TRUNC, mode(0)),
            Action::MakeNode => {
                let file_type = match word(0) & libc::S_IFMT {
                    0 => FileType::RegularFile,
                    bits => FileType::from_raw_mode(bits),
                };
                Self::Node(file_type, mode(0), word(1).into())
            }
            Action::SetAttribute => Self::Attribute(
                caller.read_text(arguments[0])?,
                caller.read_bytes(arguments[1], word(2) as usize)?,
                XattrFlags::from_bits_retain(word(3)),
            ),
        })
    }

    /// The working directory must be our own `/proc/self/fd`.
    fn apply(&self, named: &NamedFile, own: &OwnFiles) -> io::Result<Answer> {
        match self {
            Self::Mode(mode) => {
                let file = named.open()?;
                match FileType::from_raw_mode(fs::fstat(&file)?.st_mode) {
                    FileType::Directory => {}
                    FileType::Symlink => return Err(Errno::OPNOTSUPP),
                    _ => own.check(&file)?,
                }
                fs::chmod(file.as_raw_fd().to_string(), *mode)?;
            }
            Self::Open(flags, mode) => return create(named, *flags, *mode, own),
            Self::Node(file_type, mode, device) => {
                let (folder, name) = named.open_folder()?;
                own.check(&folder)?;
                fs::mknodat(folder, name, *file_type, *mode, *device)?;
            }
            Self::Attribute(name, value, flags) => {
                let file = named.open()?;
                if name.as_bytes() == CAPABILITIES {
                    own.check(&file)?;
                }
                fs::setxattr(file.as_raw_fd().to_string(), name, value, *flags)?;
            }
        }
        Ok(Answer::Done)
    }
}

fn create(named: &NamedFile, flags: OFlags, mode: Mode, own: &OwnFiles) -> io::Result<Answer> {
    let (folder, name) = if flags.contains(OFlags::TMPFILE) {
        (named.open()?, &b"."[..])
    } else {
        named.open_folder()?
    };
    own.check(&folder)?;
    // The name may be a link, which must not leave the checked mount, or a FIFO, which must not
    // hold up the other commands.
    let resolve = ResolveFlags::NO_XDEV | ResolveFlags::NO_MAGICLINKS;
    let our_flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = match open_with_retries(&folder, name, our_flags, mode, resolve) {
        Err(Errno::XDEV) => return Err(Errno::PERM),
        result => result?,
    };
    if !flags.contains(OFlags::NONBLOCK) {
        fs::fcntl_setfl(&file, fs::fcntl_getfl(&file)? - OFlags::NONBLOCK)?;
    }
    Ok(Answer::Opened {
        file,
        closes_on_exec: flags.contains(OFlags::CLOEXEC),
    })
}
