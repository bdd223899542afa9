//! Carries the descriptors that the caller gave us to the command.
//!
//! Each layer drops them as soon as the one below has them, so that the other end notices when the
//! command closes one. Only stderr is kept, for our own messages.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::mem::MaybeUninit;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, IntoRawFd, OwnedFd, RawFd};

use boundary_sys::descriptor::{
    claim_inherited, close_and_exit_after, close_range_for_exec, has_own_record_lock,
    install_for_exec, is_open,
};
use boundary_sys::error::{Step, StepError};
pub use boundary_sys::kernel_file::proc_fd_path;
use rustix::fs::{self, Mode, OFlags, RawDir};
use rustix::io::{self, fcntl_dupfd_cloexec};
use rustix::pipe::{PipeFlags, pipe_with};

const STDERR: RawFd = 2;
const OWN_DESCRIPTORS: &CStr = c"/proc/self/fd";
/// Trying this many numbers takes about as long as listing the open descriptors.
const NUMBERS_TRIED: RawFd = 64;

/// Open files, by the number that the command will know them by. In this process they may have
/// other numbers, and all are close-on-exec.
#[derive(Default)]
pub struct Descriptors(BTreeMap<RawFd, OwnedFd>);

impl Descriptors {
    /// Takes every descriptor that this process inherited.
    pub fn inherit() -> Result<Self, StepError> {
        let mut table = BTreeMap::new();
        for number in possibly_open_numbers() {
            if let Some(fd) = claim_inherited(number) {
                table.insert(number, fd);
            }
        }
        if (0..=STDERR).any(|number| !table.contains_key(&number)) {
            occupy_standard_numbers().step("reserve the standard descriptors")?;
        }
        if let Some(stderr) = table.remove(&STDERR) {
            let copy = copy_at_or_above(&stderr, STDERR + 1);
            // Descriptor 2 stays open even if the copy failed, because that error is printed on it.
            let _ = stderr.into_raw_fd();
            table.insert(STDERR, copy.step("copy stderr")?);
        }
        Ok(Self(table))
    }

    pub fn get(&self, number: RawFd) -> Option<BorrowedFd<'_>> {
        self.0.get(&number).map(AsFd::as_fd)
    }

    /// Returns whether the standard input or output is a terminal.
    pub fn has_terminal(&self) -> bool {
        [0, 1]
            .into_iter()
            .filter_map(|number| self.get(number))
            .any(rustix::termios::isatty)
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

    /// Closes all but the files that this process has a record lock on, because closing any
    /// descriptor of such a file releases the lock.
    pub fn close_unlocked(self) {
        for fd in self.0.into_values() {
            if has_own_record_lock(&fd) {
                std::mem::forget(fd);
            }
        }
    }

    /// Moves aside each descriptor that sits on a number meant for another, so that
    /// [`Self::install`] can go in any order.
    pub(crate) fn resolve_collisions(&mut self) -> io::Result<()> {
        let numbers: Vec<RawFd> = self.0.keys().copied().collect();
        for (&number, fd) in &mut self.0 {
            while fd.as_raw_fd() != number && numbers.contains(&fd.as_raw_fd()) {
                *fd = copy_at_or_above(&*fd, fd.as_raw_fd() + 1)?;
            }
        }
        Ok(())
    }

    /// Gives each descriptor its number for `exec`. This allocates nothing.
    pub(crate) fn install(&self) -> io::Result<()> {
        for (number, fd) in self.iter() {
            install_for_exec(fd, number)?;
        }
        Ok(())
    }

    /// Closes all but the numbers that [`Self::install`] has filled. This allocates nothing.
    pub(crate) fn close_others(&self) {
        let mut first = 0;
        for &number in self.0.keys() {
            if first < number {
                close_range_for_exec(first, number - 1);
            }
            first = number + 1;
        }
        close_range_for_exec(first, RawFd::MAX);
    }
}

fn copy_at_or_above(fd: &OwnedFd, lowest: RawFd) -> io::Result<OwnedFd> {
    match fcntl_dupfd_cloexec(fd, lowest) {
        // The kernel says "invalid argument" when `lowest` is past the limit on open files.
        Err(io::Errno::INVAL) => Err(io::Errno::MFILE),
        copied => copied,
    }
}

/// Sends this process's own messages elsewhere, or nowhere, and so closes the stderr that it had.
pub fn replace_stderr(stderr: Option<BorrowedFd<'_>>) {
    let replacement = match stderr {
        Some(stderr) => fcntl_dupfd_cloexec(stderr, STDERR + 1),
        None => empty_pipe(),
    };
    if let Ok(replacement) = replacement
        && rustix::stdio::dup2_stderr(replacement).is_ok()
    {
        let _ = io::fcntl_setfd(rustix::stdio::stderr(), io::FdFlags::CLOEXEC);
    }
}

/// Makes a descriptor that reads as empty, and fails a write as a closed one would. Unlike
/// `/dev/null` it needs no `/dev`.
pub fn empty_pipe() -> io::Result<OwnedFd> {
    pipe_with(PipeFlags::CLOEXEC).map(|(reader, _)| reader)
}

/// Closes every descriptor but `kept`, runs `work`, and exits. It is meant for a forked helper.
pub fn exit_after(kept: &[BorrowedFd<'_>], work: impl FnOnce()) -> ! {
    let mut unwanted = possibly_open_numbers();
    unwanted.retain(|&number| kept.iter().all(|fd| fd.as_raw_fd() != number));
    close_and_exit_after(unwanted, work)
}

/// Lists the open descriptors, perhaps with numbers that are not open among them.
fn possibly_open_numbers() -> Vec<RawFd> {
    if let Some(numbers) = open_numbers_if_all_low() {
        return numbers;
    }
    // The listing of `procfs` would also look up what each descriptor leads to.
    let flags = OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC;
    let Ok(folder) = fs::open(OWN_DESCRIPTORS, flags, Mode::empty()) else {
        return (0..1024).collect();
    };
    let mut buffer = [MaybeUninit::uninit(); 1024];
    let mut entries = RawDir::new(folder, &mut buffer);
    let mut numbers = Vec::new();
    while let Some(Ok(entry)) = entries.next() {
        if let Ok(number) = entry.file_name().to_string_lossy().parse() {
            numbers.push(number);
        }
    }
    numbers
}

/// Tries the lowest numbers until it has found every open descriptor, which spares a listing.
fn open_numbers_if_all_low() -> Option<Vec<RawFd>> {
    // Since Linux 6.2, the folder's size is the number of open descriptors. Before, it is 0.
    let count = fs::stat(OWN_DESCRIPTORS).ok()?.st_size;
    if count == 0 {
        return None;
    }
    let mut numbers = Vec::new();
    for number in (0..NUMBERS_TRIED).filter(|&number| is_open(number)) {
        numbers.push(number);
        if numbers.len() as i64 == count {
            return Some(numbers);
        }
    }
    None
}

/// Fills those of 0 to 2 that are closed until the next `exec`, so that no file that we open is
/// ever taken for stderr.
fn occupy_standard_numbers() -> io::Result<()> {
    loop {
        let placeholder = empty_pipe()?;
        if placeholder.as_raw_fd() > STDERR {
            return Ok(());
        }
        let _ = placeholder.into_raw_fd();
    }
}
