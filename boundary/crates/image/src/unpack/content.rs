//! Copies the content of a file into a layer.

use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

const BUFFER_BYTES: usize = 1 << 18;

/// Tells a fault of the archive from one of the disk.
pub(super) enum Failure {
    Reading(io::Error),
    Writing(io::Error),
}

impl<E: Into<io::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Writing(error.into())
    }
}

pub(super) struct Copier<'a> {
    buffer: Vec<u8>,
    progress: &'a dyn Fn(u64),
}

impl<'a> Copier<'a> {
    pub(super) fn new(progress: &'a dyn Fn(u64)) -> Self {
        let buffer = vec![0; BUFFER_BYTES];
        Self { buffer, progress }
    }

    pub(super) fn copy(&mut self, mut content: impl Read, file: &File) -> Result<(), Failure> {
        let (mut length, mut ends_in_hole) = (0, false);
        loop {
            let count = content.read(&mut self.buffer).map_err(Failure::Reading)?;
            if count == 0 {
                break;
            }
            // Long runs of zeros become holes, so that a small archive cannot fill the disk so.
            let bytes = &self.buffer[..count];
            ends_in_hole = count >= 4096 && bytes.iter().all(|&byte| byte == 0);
            if !ends_in_hole {
                file.write_all_at(bytes, length)?;
            }
            length += count as u64;
            (self.progress)(count as u64);
        }
        if ends_in_hole {
            file.set_len(length)?;
        }
        Ok(())
    }
}
