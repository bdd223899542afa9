//! Moves files into and out of a live boundary, as a stream.
//!
//! One end of a copy runs in the sandbox, in place of a command and with just a command's rights.
//! It is part of this program, so an image needs no `tar`. The other end runs on the host.

mod content;
mod opening;
mod pack;
mod stream;
mod system_links;
mod unpack;

use std::ffi::{CString, OsStr, OsString};
use std::fs::File;
use std::os::fd::BorrowedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use boundary_supervisor::writer::print_error;
use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;
use rustix::stdio::{stdin, stdout};

pub(crate) use self::opening::Side;
use self::stream::{BUFFER_BYTES, top_name};

/// The status of an end whose stream was cut. It says nothing, since the other end knows why.
pub(crate) const CUT_OFF: u8 = Errno::PIPE.raw_os_error() as u8;
/// Higher statuses are those of a deadline, of `boundary`'s own failures, and of signals.
pub(crate) const HIGHEST_ERRNO: i32 = 123;

/// What one end of a copy does.
#[derive(Debug, PartialEq)]
pub(crate) enum Operation {
    /// Writes a file's content to the stream.
    Read(PathBuf),
    /// Makes the stream a file's content.
    Write(PathBuf),
    /// Writes a file or a tree to the stream, as a tar archive.
    Pack(PathBuf),
    /// Unpacks the stream at `target`.
    Unpack {
        target: PathBuf,
        /// This is the path that `Pack` read, if it made the stream.
        source: Option<PathBuf>,
        /// Only the host's end has a limit, since the sandbox's is bounded as any command is.
        max_size: Option<u64>,
    },
}

impl Operation {
    pub(crate) fn writes_to_stream(&self) -> bool {
        matches!(self, Self::Read(_) | Self::Pack(_))
    }

    /// Returns the command line under which this travels to the boundary, and shows in its log.
    pub(crate) fn to_words(&self) -> Vec<OsString> {
        let (verb, path, source) = match self {
            Self::Read(path) => ("read", path, None),
            Self::Write(path) => ("write", path, None),
            Self::Pack(path) => ("pack", path, None),
            Self::Unpack { target, source, .. } => ("unpack", target, source.as_ref()),
        };
        let mut words = vec!["(boundary-cp)".into(), verb.into(), path.into()];
        words.extend(source.map(OsString::from));
        words
    }

    fn from_words(words: &[CString]) -> Option<Self> {
        let path = |word: &CString| PathBuf::from(OsStr::from_bytes(word.as_bytes()));
        let [_, verb, first, rest @ ..] = words else {
            return None;
        };
        match verb.as_bytes() {
            b"read" => Some(Self::Read(path(first))),
            b"write" => Some(Self::Write(path(first))),
            b"pack" => Some(Self::Pack(path(first))),
            b"unpack" => Some(Self::Unpack {
                target: path(first),
                source: rest.first().map(path),
                max_size: None,
            }),
            _ => None,
        }
    }

    /// Carries this out, and prints any error. Returns 0, or the error's number.
    pub(crate) fn perform(&self, stream: BorrowedFd<'_>, side: Side) -> u8 {
        let Err(error) = self.try_perform(stream, side) else {
            return 0;
        };
        let number = (1..=HIGHEST_ERRNO).find(|&number| error.is(Errno::from_raw_os_error(number)));
        let status = number.unwrap_or(Errno::INVAL.raw_os_error()) as u8;
        if status != CUT_OFF {
            print_error(error);
        }
        status
    }

    fn try_perform(&self, stream: BorrowedFd<'_>, side: Side) -> Result<(), StepError> {
        let stream = File::from(stream.try_clone_to_owned().step("copy the stream")?);
        let _ = rustix::pipe::fcntl_setpipe_size(&stream, BUFFER_BYTES);
        match self {
            Self::Read(path) => content::read(path, stream),
            Self::Write(path) => content::write(path, stream),
            Self::Pack(path) => pack::pack(path, stream, side),
            Self::Unpack {
                target,
                source,
                max_size,
            } => {
                let top = source.as_deref().and_then(top_name);
                unpack::unpack(stream, target, top, side, *max_size)
            }
        }
    }
}

/// Does the sandbox's end of a copy, in the process that would have run a command.
pub(crate) fn run_in_sandbox(words: &[CString]) -> u8 {
    match Operation::from_words(words) {
        Some(operation) if operation.writes_to_stream() => {
            operation.perform(stdout(), Side::Sandbox)
        }
        Some(operation) => operation.perform(stdin(), Side::Sandbox),
        None => Errno::INVAL.raw_os_error() as u8,
    }
}
