//! Writes to a descriptor that is shared with the caller, without waiting for its reader.
//!
//! `O_NONBLOCK` cannot simply be set: it belongs to the open file, so the caller and the command
//! would get it too.

use std::fmt::Display;
use std::io::IoSlice;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use boundary_sys::poll::{self, Poll};
use rustix::event::PollFlags;
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{self, Errno, ReadWriteFlags};
use rustix::net::{self, SendFlags};
use rustix::pipe::PIPE_BUF;

use crate::descriptors::proc_fd_path;
use crate::text::shorten;

const PREFIX: &str = "boundary: ";
/// How long [`print_error`] waits for room on stderr.
const ERROR_TIMEOUT: Duration = Duration::from_millis(250);

/// A descriptor whose writes never block, whatever kind of file it is.
pub struct NonBlockingWriter {
    fd: OwnedFd,
    method: WriteMethod,
}

enum WriteMethod {
    /// A plain write suits a file, which has no reader, and our own non-blocking copy of a pipe or
    /// terminal.
    Direct,
    /// A socket takes a flag for each call.
    Socket,
    /// A pipe or terminal that we may not open again is polled before each write.
    PollFirst,
}

impl NonBlockingWriter {
    /// Chooses a way to write that suits the kind of file.
    pub fn new(mut fd: OwnedFd) -> Self {
        let method = match file_type(&fd) {
            Ok(FileType::Socket) => WriteMethod::Socket,
            Ok(FileType::RegularFile) => WriteMethod::Direct,
            _ => match reopen_nonblocking(fd.as_fd(), OFlags::WRONLY) {
                Some(reopened) => {
                    fd = reopened;
                    WriteMethod::Direct
                }
                None => WriteMethod::PollFirst,
            },
        };
        Self { fd, method }
    }

    /// Writes what fits, or fails with `AGAIN`.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match self.method {
            WriteMethod::Direct => io::write(&self.fd, bytes),
            WriteMethod::Socket => {
                net::send(&self.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL)
            }
            WriteMethod::PollFirst => self.write_if_ready(bytes),
        }
    }

    fn write_if_ready(&self, bytes: &[u8]) -> io::Result<usize> {
        const AT_CURRENT_OFFSET: u64 = u64::MAX;
        if !poll::is_ready(&self.fd, PollFlags::OUT) {
            return Err(Errno::AGAIN);
        }
        // Another writer may have taken the room since the poll. Only newer kernels can be told
        // not to wait then. On the others we write no more than the poll promised room for.
        let slices = [IoSlice::new(bytes)];
        match io::pwritev2(&self.fd, &slices, AT_CURRENT_OFFSET, ReadWriteFlags::NOWAIT) {
            Err(Errno::OPNOTSUPP | Errno::NOSYS) => {
                io::write(&self.fd, &bytes[..bytes.len().min(PIPE_BUF)])
            }
            written => written,
        }
    }

    /// Writes everything, or fails with `TIMEDOUT` if the reader takes longer than `timeout`.
    pub fn write_all(&self, bytes: &[u8], timeout: Duration) -> io::Result<()> {
        self.write_all_with(bytes, timeout, |rest| self.write(rest))
    }

    /// Does the same, with `write` in place of [`Self::write`].
    pub(crate) fn write_all_with(
        &self,
        mut bytes: &[u8],
        timeout: Duration,
        write: impl Fn(&[u8]) -> io::Result<usize>,
    ) -> io::Result<()> {
        let deadline = Instant::now() + timeout;
        while !bytes.is_empty() {
            match write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::AGAIN) if Instant::now() >= deadline => return Err(Errno::TIMEDOUT),
                Err(Errno::AGAIN) => {
                    let mut poll = Poll::default();
                    poll.watch(self, PollFlags::OUT).until(deadline).wait();
                }
                Err(errno) => return Err(errno),
            }
        }
        Ok(())
    }
}

impl AsFd for NonBlockingWriter {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.fd.as_fd()
    }
}

/// Returns the kind of file that a descriptor refers to.
pub(crate) fn file_type(fd: impl AsFd) -> io::Result<FileType> {
    Ok(FileType::from_raw_mode(fs::fstat(fd)?.st_mode))
}

/// Opens the same pipe or terminal a second time, so that the new file's flags are ours alone.
/// It never grants an access that `fd` lacks.
pub(crate) fn reopen_nonblocking(fd: BorrowedFd<'_>, access: OFlags) -> Option<OwnedFd> {
    /// The major number of `/dev/tty` and `/dev/ptmx`, which lead somewhere else on each open.
    const TERMINAL_ALIASES: u32 = 5;
    let stat = fs::fstat(fd).ok()?;
    let is_stream = match FileType::from_raw_mode(stat.st_mode) {
        FileType::Fifo => true,
        FileType::CharacterDevice => {
            fs::major(stat.st_rdev) != TERMINAL_ALIASES && rustix::termios::isatty(fd)
        }
        _ => false,
    };
    let granted = fs::fcntl_getfl(fd).ok()? & OFlags::RWMODE;
    if !is_stream || (granted != access && granted != OFlags::RDWR) {
        return None;
    }
    let flags = access | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    fs::open(proc_fd_path(fd), flags, Mode::empty()).ok()
}

/// Prints one whole line on stderr, or nothing if there is no room for it now.
pub fn print_line(text: impl Display) {
    print_with_prefix(PREFIX, text);
}

/// Prints like [`print_line`], but with `prefix` in place of this program's name.
pub fn print_with_prefix(prefix: &str, text: impl Display) {
    print_within(prefix, text, Duration::ZERO);
}

/// Prints a final error on stderr. It waits briefly for room, because no deadline is left to keep.
pub fn print_error(text: impl Display) {
    print_within(PREFIX, text, ERROR_TIMEOUT);
}

/// Prints a further, indented line of a final error.
pub fn print_continuation(text: impl Display) {
    print_within("  ", text, ERROR_TIMEOUT);
}

fn print_within(prefix: &str, text: impl Display, timeout: Duration) {
    // A pipe takes up to `PIPE_BUF` bytes whole. A longer line could lose its end, with the cause.
    let line = format!("{prefix}{text}\n");
    let line = shorten(&line, PIPE_BUF);
    let stderr = rustix::stdio::stderr();
    if let Ok(copy) = io::fcntl_dupfd_cloexec(stderr, 3) {
        let _ = NonBlockingWriter::new(copy).write_all(line.as_bytes(), timeout);
    } else if poll::is_ready(&stderr, PollFlags::OUT) {
        // The message may be the very one that says that we are out of descriptors.
        let _ = io::write(stderr, line.as_bytes());
    }
}
