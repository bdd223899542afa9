//! Shares one byte of memory between a process and all that it forks.

use std::ptr;
use std::sync::atomic::AtomicU8;

use crate::error::{Step, StepError};

/// Maps a byte that starts as zero. It lasts until the process exits or calls `exec`.
pub fn map() -> Result<&'static AtomicU8, StepError> {
    let protection = libc::PROT_READ | libc::PROT_WRITE;
    let flags = libc::MAP_SHARED | libc::MAP_ANONYMOUS;
    // SAFETY: The kernel chooses the address, so the mapping replaces no memory that is in use.
    let address = unsafe { libc::mmap(ptr::null_mut(), 1, protection, flags, -1, 0) };
    if address == libc::MAP_FAILED {
        return Err(std::io::Error::last_os_error()).step("share memory between the layers");
    }
    // SAFETY: The byte is initialized, is never unmapped, and is reached only through this atomic.
    Ok(unsafe { AtomicU8::from_ptr(address.cast()) })
}
