//! Lets another process answer some system calls of a command. No crate that we use wraps this.

use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};

use rustix::io;

use crate::errno::check;

/// The kernel then runs the listener on the caller's processor, which halves the cost of a call.
const SYNC_WAKE_UP: libc::c_ulong = 1;

/// A system call whose thread waits for an answer.
#[derive(Clone, Copy, Debug)]
pub struct Call {
    id: u64,
    /// The thread's id in the listener's PID namespace.
    pub thread: u32,
    pub number: libc::c_long,
    pub arguments: [u64; 6],
}

pub enum Answer {
    /// The kernel carries out the call, with all of its usual checks.
    Proceed,
    /// The call returns 0, since the listener has done the work.
    Done,
    /// The call returns a new descriptor for this file.
    Opened {
        file: OwnedFd,
        closes_on_exec: bool,
    },
    Failed(io::Errno),
}

/// The descriptor through which a filter's calls arrive. It hangs up once no process has the filter.
pub struct Listener(OwnedFd);

impl Listener {
    /// Installs a filter in this process. It allocates nothing, so it can run after `vfork`.
    ///
    /// It fails before Linux 5.19, and if a filter of this process has a listener already.
    pub fn install(program: &[libc::sock_filter]) -> io::Result<Self> {
        // With this flag, a signal cannot make the thread repeat a call that we are doing.
        Self::install_with(program, libc::SECCOMP_FILTER_FLAG_WAIT_KILLABLE_RECV)
    }

    /// Does the same on an older kernel, where a signal can interrupt a call that we are doing.
    pub fn install_interruptible(program: &[libc::sock_filter]) -> io::Result<Self> {
        Self::install_with(program, 0)
    }

    fn install_with(program: &[libc::sock_filter], flags: libc::c_ulong) -> io::Result<Self> {
        let description = libc::sock_fprog {
            len: program.len() as _,
            filter: program.as_ptr().cast_mut(),
        };
        let flags = flags | libc::SECCOMP_FILTER_FLAG_NEW_LISTENER;
        // SAFETY: the description points to `program`, which the kernel only reads.
        let fd = check(unsafe {
            libc::syscall(
                libc::SYS_seccomp,
                libc::SECCOMP_SET_MODE_FILTER,
                flags,
                &description,
            )
        })?;
        // SAFETY: the call has returned a new descriptor.
        Ok(Self(unsafe { OwnedFd::from_raw_fd(fd as _) }))
    }

    /// Takes over a listener that another process has sent.
    pub fn adopt(fd: OwnedFd) -> Self {
        let request = libc::SECCOMP_IOCTL_NOTIF_SET_FLAGS;
        // SAFETY: this request takes an integer. A kernel before 6.6 refuses it, which is harmless.
        unsafe { libc::ioctl(fd.as_raw_fd(), request, SYNC_WAKE_UP) };
        Self(fd)
    }

    /// Takes the next call. The descriptor must be readable.
    pub fn receive(&self) -> io::Result<Call> {
        // SAFETY: the structure holds only integers, and the kernel wants it zeroed.
        let mut call: libc::seccomp_notif = unsafe { std::mem::zeroed() };
        let request = libc::SECCOMP_IOCTL_NOTIF_RECV;
        // SAFETY: the pointer is to a live structure of the type that the request names.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &mut call) })?;
        Ok(Call {
            id: call.id,
            thread: call.pid,
            number: call.data.nr.into(),
            arguments: call.data.args,
        })
    }

    /// Returns whether the thread still waits. Only then is its id known to be its own.
    pub fn is_waiting(&self, call: &Call) -> bool {
        let request = libc::SECCOMP_IOCTL_NOTIF_ID_VALID;
        // SAFETY: the pointer is to a live integer of the type that the request names.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &call.id) }).is_ok()
    }

    /// Lets the thread go on. One that has been killed meanwhile needs no answer.
    pub fn answer(&self, call: &Call, answer: Answer) {
        let (val, error, flags) = match answer {
            Answer::Proceed => (0, 0, libc::SECCOMP_USER_NOTIF_FLAG_CONTINUE as _),
            Answer::Done => (0, 0, 0),
            Answer::Opened {
                file,
                closes_on_exec,
            } => match self.give_descriptor(call, file, closes_on_exec) {
                Ok(number) => (number.into(), 0, 0),
                Err(errno) => (0, -errno.raw_os_error(), 0),
            },
            Answer::Failed(errno) => (0, -errno.raw_os_error(), 0),
        };
        let response = libc::seccomp_notif_resp {
            id: call.id,
            val,
            error,
            flags,
        };
        // SAFETY: the pointer is to a live structure of the type that the request names.
        unsafe {
            libc::ioctl(
                self.0.as_raw_fd(),
                libc::SECCOMP_IOCTL_NOTIF_SEND,
                &response,
            )
        };
    }

    /// Returns the file's number in the thread. Our own copy is closed before the thread goes on,
    /// since it would keep the thread from running a program that it has written.
    fn give_descriptor(&self, call: &Call, file: OwnedFd, closes_on_exec: bool) -> io::Result<i32> {
        let addition = libc::seccomp_notif_addfd {
            id: call.id,
            flags: 0,
            srcfd: file.as_raw_fd().cast_unsigned(),
            newfd: 0,
            newfd_flags: if closes_on_exec {
                libc::O_CLOEXEC as _
            } else {
                0
            },
        };
        let request = libc::SECCOMP_IOCTL_NOTIF_ADDFD;
        // SAFETY: the pointer is to a live structure of the type that the request names.
        check(unsafe { libc::ioctl(self.0.as_raw_fd(), request, &addition) })
    }
}

impl AsFd for Listener {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}
