//! Writing to a descriptor that is shared with the caller, without ever waiting for its reader.
//!
//! `O_NONBLOCK` cannot simply be set: it belongs to the open file, so the caller and the command would get it too.

use std::fmt::Display;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use rustix::event::PollFlags;
use rustix::fs::{self, FileType, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::net::{self, SendFlags};

use crate::descriptors::proc_fd_path;
use boundary_sys::poll::{self, Poll};

pub struct NonBlockingWriter {
    fd: OwnedFd,
    manner: Manner,
}

enum Manner {
    /// A file, which has no reader, or our own non-blocking copy of a pipe or terminal.
    Direct,
    Socket,
    /// A pipe or terminal that we may not open again: ask first, and write no more than is sure to fit.
    Cautious,
}

impl NonBlockingWriter {
    pub fn new(fd: OwnedFd) -> Self {
        let manner = match fs::fstat(&fd).map(|stat| FileType::from_raw_mode(stat.st_mode)) {
            Ok(FileType::Socket) => Manner::Socket,
            Ok(FileType::RegularFile) => Manner::Direct,
            _ => match reopen_nonblocking(fd.as_fd(), OFlags::WRONLY) {
                Some(fd) => {
                    return Self {
                        fd,
                        manner: Manner::Direct,
                    };
                }
                None => Manner::Cautious,
            },
        };
        Self { fd, manner }
    }

    /// Writes what fits, or fails with `AGAIN`.
    pub fn write(&self, bytes: &[u8]) -> io::Result<usize> {
        match self.manner {
            Manner::Direct => io::write(&self.fd, bytes),
            Manner::Socket => net::send(&self.fd, bytes, SendFlags::DONTWAIT | SendFlags::NOSIGNAL),
            Manner::Cautious if poll::is_ready(&self.fd, PollFlags::OUT) => {
                // Another writer may have taken the room since. Only newer kernels can be told not to wait then.
                match io::pwritev2(
                    &self.fd,
                    &[std::io::IoSlice::new(bytes)],
                    u64::MAX,
                    io::ReadWriteFlags::NOWAIT,
                ) {
                    Err(Errno::OPNOTSUPP | Errno::NOSYS) => {
                        io::write(&self.fd, &bytes[..bytes.len().min(rustix::pipe::PIPE_BUF)])
                    }
                    written => written,
                }
            }
            Manner::Cautious => Err(Errno::AGAIN),
        }
    }

    /// Writes everything, or fails with `TIMEDOUT` once the reader has used up our patience.
    pub fn write_all(&self, mut bytes: &[u8], patience: Duration) -> io::Result<()> {
        let deadline = Instant::now() + patience;
        while !bytes.is_empty() {
            match self.write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(Errno::AGAIN) if Instant::now() >= deadline => return Err(Errno::TIMEDOUT),
                Err(Errno::AGAIN) => drop(
                    Poll::default()
                        .watch(self, PollFlags::OUT)
                        .until(deadline)
                        .wait(),
                ),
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

/// A second open file on the same pipe or terminal, whose flags are ours alone.
pub(crate) fn reopen_nonblocking(fd: BorrowedFd<'_>, access: OFlags) -> Option<OwnedFd> {
    /// `/dev/tty` and `/dev/ptmx` lead somewhere else each time they are opened.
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

/// Puts one whole line on stderr, or none if there is no room for it now.
pub fn print_line(text: impl Display) {
    print_with_prefix("boundary: ", text);
}

/// The same under another name.
pub fn print_with_prefix(prefix: &str, text: impl Display) {
    say_within(prefix, text, Duration::ZERO);
}

/// The same for last words, which are worth a short wait because no deadline is left to keep.
pub fn print_error(text: impl Display) {
    say_within("boundary: ", text, Duration::from_millis(250));
}

fn say_within(prefix: &str, text: impl Display, patience: Duration) {
    let (stderr, line) = (rustix::stdio::stderr(), format!("{prefix}{text}\n"));
    let _ = match io::fcntl_dupfd_cloexec(stderr, 3) {
        Ok(copy) => NonBlockingWriter::new(copy).write_all(line.as_bytes(), patience),
        // Being out of descriptors may be the very thing to be said.
        Err(_) if poll::is_ready(&stderr, PollFlags::OUT) => {
            io::write(stderr, line.as_bytes()).map(drop)
        }
        Err(errno) => Err(errno),
    };
}
