//! Copies, compares and hashes the content of files. Holes cost nothing, and stay holes.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::ops::Range;
use std::os::unix::fs::FileExt;

use rustix::fs::{SeekFrom, seek};
use rustix::io::Errno;
use sha1::{Digest as _, Sha1};

use crate::progress::Progress;

/// Progress is shown after this many bytes of a copy.
const COPY_CHUNK: u64 = 8 << 20;
const COMPARISON_CHUNK: u64 = 256 << 10;

/// The name that git gives to some content.
pub(crate) type Digest = [u8; 20];

pub(crate) fn digest(bytes: &[u8]) -> Digest {
    let header = format!("blob {}\0", bytes.len());
    let hasher = Sha1::new().chain_update(header).chain_update(bytes);
    hasher.finalize().into()
}

/// Returns the first range of data that is not a hole, from `offset` on and below `size`.
fn next_data(file: &File, offset: u64, size: u64) -> io::Result<Option<Range<u64>>> {
    if offset >= size {
        return Ok(None);
    }
    let start = match seek(file, SeekFrom::Data(offset)) {
        Ok(start) if start < size => start,
        Ok(_) | Err(Errno::NXIO) => return Ok(None),
        Err(errno) => return Err(errno.into()),
    };
    let end = seek(file, SeekFrom::Hole(start))?;
    Ok(Some(start..end.clamp(start + 1, size)))
}

/// Copies into an empty file. The kernel shares the blocks where the file system can.
pub(crate) fn copy(mut source: &File, mut target: &File, progress: &Progress) -> io::Result<()> {
    let size = source.metadata()?.len();
    let mut offset = 0;
    while let Some(data) = next_data(source, offset, size)? {
        source.seek(io::SeekFrom::Start(data.start))?;
        target.seek(io::SeekFrom::Start(data.start))?;
        offset = data.start;
        while offset < data.end {
            let length = COPY_CHUNK.min(data.end - offset);
            io::copy(&mut source.take(length), &mut target)?;
            offset += length;
            if offset < size {
                progress.advance("copying").map_err(io::Error::other)?;
            }
        }
    }
    if offset < size {
        target.set_len(size)?;
    }
    Ok(())
}

/// Compares two files that have `size` bytes each.
pub(crate) fn is_same(first: &File, second: &File, size: u64) -> io::Result<bool> {
    let buffer_size = COMPARISON_CHUNK.min(size) as usize;
    let (mut first_bytes, mut second_bytes) = (vec![0; buffer_size], vec![0; buffer_size]);
    let mut offset = 0;
    loop {
        let data = [
            next_data(first, offset, size)?,
            next_data(second, offset, size)?,
        ];
        let Some(data) = data.into_iter().flatten().min_by_key(|data| data.start) else {
            return Ok(true);
        };
        offset = data.start;
        while offset < data.end {
            let length = COMPARISON_CHUNK.min(data.end - offset) as usize;
            let first_count = first.read_at(&mut first_bytes[..length], offset)?;
            let second_count = second.read_at(&mut second_bytes[..length], offset)?;
            if first_count == 0 || first_bytes[..first_count] != second_bytes[..second_count] {
                return Ok(false);
            }
            offset += first_count as u64;
        }
    }
}

#[cfg(test)]
mod tests {
    use std::os::unix::fs::MetadataExt;

    use super::*;

    const SIZE: u64 = 1 << 40;

    fn sparse_file(writes: &[(u64, &[u8])]) -> File {
        let file = tempfile::tempfile().unwrap();
        file.set_len(SIZE).unwrap();
        for (offset, bytes) in writes {
            file.write_all_at(bytes, *offset).unwrap();
        }
        file
    }

    #[test]
    fn a_digest_is_the_name_that_git_gives() {
        assert_eq!(digest(b"hello\n")[..4], [0xce, 0x01, 0x36, 0x25]);
    }

    #[test]
    fn written_zeros_equal_a_hole_and_data_in_either_file_counts() {
        let file = sparse_file(&[(1 << 30, b"x")]);
        let with_zeros = sparse_file(&[(0, &[0; 9000]), (1 << 30, b"x")]);
        let with_more = sparse_file(&[(1 << 30, b"x"), (SIZE - 1, b"y")]);
        assert!(is_same(&file, &with_zeros, SIZE).unwrap());
        assert!(!is_same(&file, &with_more, SIZE).unwrap());
        assert!(!is_same(&with_more, &file, SIZE).unwrap());
    }

    #[test]
    fn a_copy_keeps_the_holes() {
        let target = tempfile::tempfile().unwrap();
        let source = sparse_file(&[(1 << 30, b"x")]);
        copy(&source, &target, &Progress::default()).unwrap();
        let mut bytes = [1; 3];
        target.read_exact_at(&mut bytes, (1 << 30) - 1).unwrap();
        assert_eq!(&bytes, b"\0x\0");
        let metadata = target.metadata().unwrap();
        assert_eq!(metadata.len(), SIZE);
        assert!(metadata.blocks() < 10_000);
    }
}
