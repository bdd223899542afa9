//! Lets the layers write one report between them, at whatever instant one of them is killed.
//!
//! A layer cannot write the report and tell the layer above in one step. So it first stores the
//! report in a memory file that all the layers share. A layer that takes over finds it there, and
//! finishes delivering that report instead of making another.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::time::Duration;

use boundary_report::Report;
use rustix::fs::{self, FileType, MemfdFlags, SeekFrom};
use rustix::io::{self, Errno};
use rustix::pipe::{SpliceFlags, splice};

use super::read_back;
use crate::writer::{NonBlockingWriter, file_type};

/// No report is this large. The limit matters because a client of a live boundary sends the file.
const MAX_BYTES: u64 = 4 << 20;

/// A memory file that is empty until a layer has stored the report in it. Its offset, which the
/// layers share too, counts the bytes that a stream has been given. If that stream is a regular
/// file, eight bytes after the report give the position in it at which a layer began to write.
pub struct Outbox(File);

/// The report in an outbox, as the line that is to be written.
pub(crate) struct StoredReport<'a> {
    outbox: &'a Outbox,
    pub(super) line: Vec<u8>,
    /// A layer that is now lost began to write the line at this position of a regular file.
    earlier_start: Option<u64>,
}

impl Outbox {
    /// Returns `None` if the kernel refuses. Each layer then writes a report of its own.
    pub fn new() -> Option<Self> {
        let fd = fs::memfd_create(c"report", MemfdFlags::CLOEXEC).ok()?;
        Some(Self::from(fd))
    }

    /// Returns the stored report, unless there is none or its writer was killed while storing it.
    pub(crate) fn load(&self) -> Option<(Report, StoredReport<'_>)> {
        let size = self.0.metadata().ok()?.len();
        if size == 0 || size > MAX_BYTES {
            return None;
        }
        let mut content = vec![0; size as usize];
        self.0.read_exact_at(&mut content, 0).ok()?;
        let newline = content.iter().position(|byte| *byte == b'\n')?;
        let (line, after_line) = content.split_at(newline + 1);
        let stored = StoredReport {
            outbox: self,
            line: line.to_vec(),
            earlier_start: after_line.try_into().ok().map(u64::from_ne_bytes),
        };
        Some((serde_json::from_slice(line).ok()?, stored))
    }

    /// Stores the report in place of whatever is there.
    pub(crate) fn store(&self, report: &Report) -> Option<StoredReport<'_>> {
        let line = json_line(report);
        self.0.set_len(0).ok()?;
        fs::seek(&self.0, SeekFrom::Start(0)).ok()?;
        self.0.write_all_at(&line, 0).ok()?;
        Some(StoredReport {
            outbox: self,
            line,
            earlier_start: None,
        })
    }
}

impl From<OwnedFd> for Outbox {
    fn from(fd: OwnedFd) -> Self {
        Self(fd.into())
    }
}

impl AsFd for Outbox {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

impl StoredReport<'_> {
    /// Returns the part of the line that no layer has given to a stream yet.
    pub(super) fn unsent(&self) -> &[u8] {
        let sent = fs::tell(self.outbox).unwrap_or(0) as usize;
        self.line.get(sent..).unwrap_or_default()
    }

    /// Gives the stream the rest of the line.
    pub(super) fn send(&self, stream: &NonBlockingWriter, timeout: Duration) -> io::Result<()> {
        if file_type(stream)? == FileType::RegularFile {
            // If this fails, the worst that follows is a repeated line, which beats a missing one.
            let _ = match self.earlier_start {
                Some(start) => self.skip_what_is_written(stream.as_fd(), start),
                None => self.note_start(stream.as_fd()),
            };
        }
        stream.write_all_with(self.unsent(), timeout, |rest| self.send_some(rest, stream))
    }

    fn note_start(&self, file: BorrowedFd<'_>) -> std::io::Result<()> {
        let start = read_back::write_position(file)?.to_ne_bytes();
        self.outbox.0.write_all_at(&start, self.line.len() as u64)
    }

    fn skip_what_is_written(&self, file: BorrowedFd<'_>, start: u64) -> std::io::Result<()> {
        let written = read_back::length_written(file, start, &self.line)?;
        fs::seek(self.outbox, SeekFrom::Start(written as u64))?;
        Ok(())
    }

    /// `splice` moves the bytes and the offset in one call, which no KILL can split. It serves only
    /// an empty pipe, since each call takes one of a pipe's 16 slots. `sendfile` does not serve a
    /// file, because it would overwrite what others write through the same descriptor.
    fn send_some(&self, rest: &[u8], stream: &NonBlockingWriter) -> io::Result<usize> {
        let outbox = self.outbox;
        if file_type(stream)? == FileType::Fifo && io::ioctl_fionread(stream) == Ok(0) {
            match splice(
                outbox,
                None,
                stream,
                None,
                rest.len(),
                SpliceFlags::NONBLOCK,
            ) {
                // A system-call filter may refuse it.
                Ok(0) | Err(Errno::INVAL | Errno::NOSYS | Errno::PERM) => {}
                moved => return moved,
            }
        }
        let written = stream.write(rest)?;
        let _ = fs::seek(outbox, SeekFrom::Current(written as i64));
        Ok(written)
    }
}

pub(super) fn json_line(report: &Report) -> Vec<u8> {
    let mut json = serde_json::to_vec(report).unwrap_or_default();
    json.push(b'\n');
    json
}
