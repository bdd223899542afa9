//! Reads from a waiting call's arguments and memory what it attempts.

use std::ffi::{CStr, OsStr};
use std::io::IoSliceMut;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_sys::seccomp_listener::Call;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::calls::Form::{Access, Address, At, Open, OpenHow, Privileged, Rename};
use super::calls::{FIRST_TWO, Intent, PathArguments, form_of};
use crate::refused_calls;

/// Nearly every path is shorter than this, and reading more would slow every call.
const USUAL_PATH_BYTES: usize = 256;
/// Node's library asks for rings of these sizes at every start, and does without them.
const PROBING_RING_SIZES: [u32; 2] = [64, 256];

pub(super) enum Attempt {
    /// The path is absolute, but may lead through links.
    Path(PathBuf, Intent),
    Connection(SocketAddr),
    /// The sandbox refuses the call of this name.
    Refused(&'static str),
}

pub(super) fn decode(call: &Call) -> Vec<Attempt> {
    let on_path = |arguments, intent| Some(Attempt::Path(read_path(call, arguments)?, intent));
    let attempt = match form_of(call) {
        Some(At(arguments, intent)) => on_path(arguments, intent),
        Some(Open(arguments, flags)) => on_path(arguments, intent_of_open(call.arguments[flags])),
        Some(OpenHow) => match read_memory(call, call.arguments[2], 8).try_into() {
            Ok(flags) => on_path(FIRST_TWO, intent_of_open(u64::from_ne_bytes(flags))),
            Err(_) => None,
        },
        Some(Access(arguments, mode)) if call.arguments[mode] as i32 & libc::W_OK != 0 => {
            on_path(arguments, Intent::TestWriting)
        }
        Some(Access(arguments, _)) => on_path(arguments, Intent::Look),
        Some(Rename(from, to)) => {
            let both = [on_path(from, Intent::Remove), on_path(to, Intent::Replace)];
            return both.into_iter().flatten().collect();
        }
        Some(Address) => read_address(call),
        Some(Privileged(name)) => Some(Attempt::Refused(name)),
        None if is_probe_for_ring(call) => None,
        None => refused_calls::name_of(call.number).map(Attempt::Refused),
    };
    Vec::from_iter(attempt)
}

fn is_probe_for_ring(call: &Call) -> bool {
    let size = call.arguments[0] as u32;
    call.number == libc::SYS_io_uring_setup && PROBING_RING_SIZES.contains(&size)
}

fn intent_of_open(flags: u64) -> Intent {
    let has = |flag: i32| flags as i32 & flag == flag;
    if has(libc::O_PATH) {
        Intent::Look
    } else if has(libc::O_CREAT | libc::O_EXCL) {
        Intent::Create
    } else if has(libc::O_CREAT) {
        Intent::ChangeOrCreate
    } else if has(libc::O_WRONLY) || has(libc::O_RDWR) {
        Intent::Change
    } else {
        Intent::Read
    }
}

/// The result is shorter than `length` where the caller's memory ends.
pub(super) fn read_memory(call: &Call, address: u64, length: usize) -> Vec<u8> {
    let mut bytes = vec![0; length];
    let remote = RemoteIoVec {
        base: address as usize,
        len: length,
    };
    let thread = Pid::from_raw(call.thread as i32);
    let count = process_vm_readv(thread, &mut [IoSliceMut::new(&mut bytes)], &[remote]);
    bytes.truncate(count.unwrap_or(0));
    bytes
}

fn read_path(call: &Call, (start, path): PathArguments) -> Option<PathBuf> {
    let mut bytes = read_memory(call, call.arguments[path], USUAL_PATH_BYTES);
    if !bytes.contains(&0) {
        bytes = read_memory(call, call.arguments[path], libc::PATH_MAX as usize);
    }
    let start = start.map_or(libc::AT_FDCWD, |position| call.arguments[position] as i32);
    absolute(
        call,
        start,
        CStr::from_bytes_until_nul(&bytes).ok()?.to_bytes(),
    )
}

/// `start` is the caller's descriptor of the folder in which a relative path begins.
fn absolute(call: &Call, start: i32, path: &[u8]) -> Option<PathBuf> {
    if path.is_empty() {
        return None;
    }
    let mut path = PathBuf::from(OsStr::from_bytes(path));
    if path.is_relative() {
        let link = match start {
            libc::AT_FDCWD => format!("/proc/{}/cwd", call.thread),
            number => format!("/proc/{}/fd/{number}", call.thread),
        };
        path = Path::new(&link).read_link().ok()?.join(path);
    }
    // The link of a pipe or a socket holds no path. Collecting drops each `.` and spare slash.
    path.is_absolute().then(|| path.components().collect())
}

fn read_address(call: &Call) -> Option<Attempt> {
    let length = (call.arguments[2] as usize).min(size_of::<libc::sockaddr_un>());
    let bytes = read_memory(call, call.arguments[1], length);
    let (family, rest) = bytes.split_first_chunk()?;
    let port = || Some(u16::from_be_bytes(*rest.first_chunk()?));
    let address = match i32::from(u16::from_ne_bytes(*family)) {
        libc::AF_UNIX => {
            let path = rest.split(|&byte| byte == 0).next()?;
            return Some(Attempt::Path(
                absolute(call, libc::AT_FDCWD, path)?,
                Intent::Connect,
            ));
        }
        libc::AF_INET => Ipv4Addr::from(*rest.get(2..)?.first_chunk::<4>()?).into(),
        libc::AF_INET6 => Ipv6Addr::from(*rest.get(6..)?.first_chunk::<16>()?).to_canonical(),
        _ => return None,
    };
    Some(Attempt::Connection(SocketAddr::new(address, port()?)))
}
