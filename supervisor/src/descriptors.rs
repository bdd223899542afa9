//! The descriptors that the caller gave us, on their way to the command.
//!
//! Each layer drops them as soon as the one below has them, so that the other end sees it when the command closes
//! one. Only stderr is kept, for our own messages.

use std::collections::BTreeMap;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};
use std::path::PathBuf;

use rustix::fs::{self, Mode, OFlags, RawDir};
use rustix::io::{self, fcntl_dupfd_cloexec};
use rustix::pipe::{PipeFlags, pipe_with};

use boundary_sys::descriptor::{
    SMALL_TABLE, claim_inherited, close_and_exit_after, has_own_record_lock, install_for_exec,
    is_table_small,
};
use boundary_sys::error::{Step, StepError};

const STDERR: RawFd = 2;

/// Open files, by the number that the command will know them by. Here they are all close-on-exec.
#[derive(Default)]
pub struct Descriptors(BTreeMap<RawFd, OwnedFd>);

impl Descriptors {
    /// Takes every descriptor that this process inherited.
    pub fn inherit() -> Result<Self, StepError> {
        let claim = |number| Some((number, claim_inherited(number)?));
        let mut table: BTreeMap<_, _> = open_numbers().into_iter().filter_map(claim).collect();
        if (0..=STDERR).any(|number| !table.contains_key(&number)) {
            occupy_standard_numbers().step("reserve the standard descriptors")?;
        }
        if let Some(stderr) = table.get_mut(&STDERR) {
            let copy = copy_from(&*stderr, STDERR + 1);
            // Descriptor 2 itself stays open for good, even if there is only this failure to be told through it.
            let _ = table.remove(&STDERR).map(IntoRawFd::into_raw_fd);
            table.insert(STDERR, copy.step("copy stderr")?);
        }
        Ok(Self(table))
    }

    pub fn get(&self, number: RawFd) -> Option<BorrowedFd<'_>> {
        self.0.get(&number).map(AsFd::as_fd)
    }

    pub fn insert(&mut self, number: RawFd, fd: OwnedFd) -> Option<OwnedFd> {
        self.0.insert(number, fd)
    }

    pub fn remove(&mut self, number: RawFd) -> Option<OwnedFd> {
        self.0.remove(&number)
    }

    pub fn retain(&mut self, wanted: impl Fn(RawFd) -> bool) {
        self.0.retain(|&number, _| wanted(number));
    }

    pub fn iter(&self) -> impl Iterator<Item = (RawFd, BorrowedFd<'_>)> {
        self.0.iter().map(|(&number, fd)| (number, fd.as_fd()))
    }

    /// Closes them, but for files that this process has a record lock on: any close would release that.
    pub fn close_unlocked(self) {
        self.0
            .into_values()
            .filter(|fd| has_own_record_lock(fd))
            .for_each(std::mem::forget);
    }

    /// Moves aside those that sit on another one's number, so that [`Self::install`] can go in any order.
    pub(crate) fn untangle(&mut self) -> io::Result<()> {
        let numbers: Vec<RawFd> = self.0.keys().copied().collect();
        for (&number, fd) in &mut self.0 {
            while fd.as_raw_fd() != number && numbers.contains(&fd.as_raw_fd()) {
                *fd = copy_from(&*fd, fd.as_raw_fd() + 1)?;
            }
        }
        Ok(())
    }

    pub(crate) fn install(&self) -> io::Result<()> {
        self.iter()
            .try_for_each(|(number, fd)| install_for_exec(fd, number))
    }
}

/// A copy numbered `lowest` or above. The kernel's own word for a `lowest` past the limit is "invalid argument".
fn copy_from(fd: &OwnedFd, lowest: RawFd) -> io::Result<OwnedFd> {
    fcntl_dupfd_cloexec(fd, lowest).map_err(|errno| {
        if errno == io::Errno::INVAL {
            io::Errno::MFILE
        } else {
            errno
        }
    })
}

/// Sends this process's own messages elsewhere, or nowhere, and so lets go of the stderr that it had.
pub fn replace_stderr(stderr: Option<BorrowedFd<'_>>) {
    let stderr = stderr.map_or_else(empty_pipe, |stderr| fcntl_dupfd_cloexec(stderr, STDERR + 1));
    if stderr.and_then(rustix::stdio::dup2_stderr).is_ok() {
        let _ = io::fcntl_setfd(rustix::stdio::stderr(), io::FdFlags::CLOEXEC);
    }
}

/// Reads as empty, and fails a write as a closed descriptor would. Unlike `/dev/null` it needs no `/dev`.
pub fn empty_pipe() -> io::Result<OwnedFd> {
    pipe_with(PipeFlags::CLOEXEC).map(|(reader, _)| reader)
}

/// A path that leads to this open file, whatever has become of its own.
pub fn proc_fd_path(fd: impl AsFd) -> PathBuf {
    format!("/proc/self/fd/{}", fd.as_fd().as_raw_fd()).into()
}

/// For a forked helper: closes every descriptor but these, does its work with them, and exits.
pub fn exit_after(kept: &[BorrowedFd<'_>], work: impl FnOnce()) -> ! {
    let mut unwanted = open_numbers();
    unwanted.retain(|&number| kept.iter().all(|fd| fd.as_raw_fd() != number));
    close_and_exit_after(unwanted, work)
}

/// The open descriptors, or at least the numbers that are worth trying.
fn open_numbers() -> Vec<RawFd> {
    // Trying these few takes less time than a first look into `/proc`.
    if is_table_small() {
        return (0..SMALL_TABLE).collect();
    }
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(folder) = fs::open(c"/proc/self/fd", flags, Mode::empty()) else {
        return (0..1024).collect();
    };
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let (mut entries, mut numbers) = (RawDir::new(folder, &mut buffer), Vec::new());
    while let Some(Ok(entry)) = entries.next() {
        numbers.extend(
            entry
                .file_name()
                .to_str()
                .ok()
                .and_then(|name| name.parse::<RawFd>().ok()),
        );
    }
    numbers
}

/// Fills the closed ones of 0 to 2 until the next `exec`, so that no file of ours is ever taken for stderr.
fn occupy_standard_numbers() -> io::Result<()> {
    loop {
        let placeholder = empty_pipe()?;
        if placeholder.as_raw_fd() > STDERR {
            return Ok(());
        }
        let _ = placeholder.into_raw_fd();
    }
}
