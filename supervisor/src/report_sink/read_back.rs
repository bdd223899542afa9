//! Finds out how much of a report a killed layer has written to the caller's open file.
//!
//! Linux cannot write to a file and note that elsewhere in one step. But a file can be read, so it
//! is enough to note beforehand where the report will go.

use std::fs::File;
use std::io;
use std::os::fd::BorrowedFd;
use std::os::unix::fs::FileExt;

use rustix::fs::{self, Mode, OFlags};

use crate::descriptors::proc_fd_path;

/// Others may have written much to the file since the start was noted, so the search has a limit.
const MAX_SEARCHED_BYTES: u64 = 8 << 20;

/// Returns the position in a regular file at which the next write to this descriptor begins.
pub(super) fn write_position(file: BorrowedFd<'_>) -> io::Result<u64> {
    if fs::fcntl_getfl(file)?.contains(OFlags::APPEND) {
        return Ok(fs::fstat(file)?.st_size as u64);
    }
    Ok(fs::tell(file)?)
}

/// Returns how many bytes of `line` have been written to the file since it was at `start`.
pub(super) fn length_written(file: BorrowedFd<'_>, start: u64, line: &[u8]) -> io::Result<usize> {
    let length = write_position(file)?.saturating_sub(start);
    let mut written = vec![0; length.min(MAX_SEARCHED_BYTES) as usize];
    // The caller's descriptor is usually open only for writing.
    // Without `NONBLOCK`, a lease that the command has taken on the file would hold us up.
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let reader = File::from(fs::open(proc_fd_path(file), flags, Mode::empty())?);
    reader.read_exact_at(&mut written, start)?;
    Ok(count_bytes_found(&written, line))
}

/// Returns how many of the first bytes of `line` are in `written`.
fn count_bytes_found(written: &[u8], line: &[u8]) -> usize {
    for written_line in written.split_inclusive(|byte| *byte == b'\n') {
        // Others who share the file may have left a line unfinished just before ours.
        if written_line.ends_with(line) {
            return line.len();
        }
        // A KILL ends a write at the next page, so the file can end in the middle of the line.
        if line.starts_with(written_line) {
            return written_line.len();
        }
    }
    0
}

#[cfg(test)]
mod tests {
    use super::count_bytes_found;

    #[test]
    fn a_line_is_found_whole_or_cut_off_among_those_of_others() {
        for (written, length) in [
            ("", 0),
            ("{ours}\n", 7),
            ("{ou", 3),
            ("{other}\n", 0),
            ("{other}\n{ours}\n{other}\n", 7),
            ("unfinished{ours}\n", 7),
            ("{other}\n{ours}", 6),
            ("{ot", 0),
        ] {
            let found = count_bytes_found(written.as_bytes(), b"{ours}\n");
            assert_eq!(found, length, "{written:?}");
        }
    }
}
