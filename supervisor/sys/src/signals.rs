//! Blocking, receiving and sending signals.
//!
//! No layer ever installs a handler. Every signal is blocked before the first fork and read from a descriptor, so
//! none is lost to PID 1's immunity, and none interrupts anything.

use std::mem::{MaybeUninit, size_of};
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd, RawFd};
use std::ptr;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use rustix::io;
use rustix::process::{DumpableBehavior, Pid, getpid};
use serde::{Deserialize, Serialize};

use super::{check, process};
use crate::error::{Step, StepError};
use crate::exit::Exit;
use crate::signal::{Signal, SignalSet};

/// The signals that this process began by ignoring. All others still have their default action.
static IGNORED: AtomicU64 = AtomicU64::new(0);

/// The part of a process's signal handling that survives `exec`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct SignalState {
    pub blocked: SignalSet,
    pub ignored: SignalSet,
}

impl SignalState {
    /// Blocks every signal, and returns what the caller had set.
    pub fn capture() -> Self {
        let blocked = set_mask(SignalSet::ALL);
        let ignored: SignalSet = Signal::all().filter(|&signal| is_ignored(signal)).collect();
        IGNORED.store(ignored.0, Relaxed);
        // While CHLD is ignored the kernel throws exit statuses away.
        set_ignored(Signal::CHLD, false);
        Self { blocked, ignored }
    }

    pub fn restore(self) {
        let ours = SignalSet(IGNORED.load(Relaxed));
        let differing =
            Signal::all().filter(|&signal| ours.contains(signal) || self.ignored.contains(signal));
        differing.for_each(|signal| set_ignored(signal, self.ignored.contains(signal)));
        set_mask(self.blocked);
    }
}

/// The system call itself, because the C library would drop the two signals that it reserves.
fn set_mask(mask: SignalSet) -> SignalSet {
    let mut previous = 0_u64;
    // SAFETY: both pointers are to live sets of the size given.
    unsafe {
        libc::syscall(
            libc::SYS_rt_sigprocmask,
            libc::SIG_SETMASK,
            &mask.0,
            &mut previous,
            size_of::<u64>(),
        );
    }
    SignalSet(previous)
}

fn is_ignored(signal: Signal) -> bool {
    let mut action = MaybeUninit::<libc::sigaction>::zeroed();
    // SAFETY: a null action only reads, and all zeroes is a valid `sigaction` should the call fail.
    unsafe {
        libc::sigaction(signal.number(), ptr::null(), action.as_mut_ptr());
        action.assume_init().sa_sigaction == libc::SIG_IGN
    }
}

fn set_ignored(signal: Signal, ignored: bool) {
    // SAFETY: neither disposition runs any code.
    unsafe {
        libc::signal(
            signal.number(),
            if ignored {
                libc::SIG_IGN
            } else {
                libc::SIG_DFL
            },
        )
    };
}

/// The signals that are pending for whichever process reads it, so one serves a parent and its children.
pub struct SignalFd(OwnedFd);

#[derive(Clone, Copy, Debug)]
pub struct ReceivedSignal {
    pub signal: Signal,
    pub origin: Origin,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin {
    /// A process, which has no PID here if it is outside our namespace.
    Process(Option<Pid>),
    /// The kernel, for a terminal or a timer.
    Kernel,
    /// The kernel, for an event of our own: a child that changed, or a folder that we watch.
    Event,
}

impl SignalFd {
    pub fn open() -> Result<Self, StepError> {
        let flags = libc::SFD_CLOEXEC | libc::SFD_NONBLOCK;
        // SAFETY: the pointer is to a live set of the size given.
        let fd = check(unsafe {
            libc::syscall(
                libc::SYS_signalfd4,
                -1,
                &SignalSet::ALL.0,
                size_of::<u64>(),
                flags,
            )
        });
        // SAFETY: the descriptor is new.
        fd.map(|fd| Self(unsafe { OwnedFd::from_raw_fd(fd as RawFd) }))
            .step("open a descriptor for signals")
    }

    pub fn receive(&self) -> Option<ReceivedSignal> {
        let mut bytes = [0; size_of::<libc::signalfd_siginfo>()];
        io::read(&self.0, &mut bytes).ok()?;
        // SAFETY: the structure is all integers, and the array has its size.
        let info: libc::signalfd_siginfo = unsafe { std::mem::transmute(bytes) };
        let origin = match info.ssi_code {
            libc::SI_KERNEL => Origin::Kernel,
            1.. => Origin::Event,
            _ => Origin::Process(i32::try_from(info.ssi_pid).ok().and_then(Pid::from_raw)),
        };
        Some(ReceivedSignal {
            signal: Signal::new(info.ssi_signo as i32)?,
            origin,
        })
    }

    /// Discards what is pending, and says whether TERM was among it.
    ///
    /// The inner layers heed no other signal: the launcher forwards those, and `pkill -HUP` must not arrive thrice.
    pub fn drain_for_term(&self) -> bool {
        std::iter::from_fn(|| self.receive())
            .filter(|delivery| delivery.signal == Signal::TERM)
            .count()
            > 0
    }
}

impl AsFd for SignalFd {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

/// Signals a process whose PID cannot have been reused: ourselves, or a child that we have not reaped.
pub fn send(pid: Pid, signal: Signal) -> io::Result<()> {
    kill(pid.as_raw_nonzero().get(), signal)
}

/// Group 1 is refused, because the kernel would read it as "every process".
pub fn send_to_group(group: Pid, signal: Signal) -> io::Result<()> {
    if group.is_init() {
        Err(io::Errno::INVAL)
    } else {
        kill(-group.as_raw_nonzero().get(), signal)
    }
}

pub fn send_to_own_group(signal: Signal) -> io::Result<()> {
    kill(0, signal)
}

/// Signals the process behind an open `/proc/PID`, and never a successor with the same PID.
pub fn send_by_pidfd(folder: BorrowedFd<'_>, signal: Signal) -> io::Result<()> {
    let no_info = ptr::null::<libc::siginfo_t>();
    // SAFETY: the only pointer may be null.
    check(unsafe {
        libc::syscall(
            libc::SYS_pidfd_send_signal,
            folder.as_raw_fd(),
            signal.number(),
            no_info,
            0,
        )
    })
    .map(drop)
}

pub(super) fn kill(target: i32, signal: Signal) -> io::Result<()> {
    // SAFETY: no memory is involved.
    check(unsafe { libc::kill(target, signal.number()) }).map(drop)
}

/// Stops this process with a job-control signal. Returns once it is continued, or `false` if the kernel refuses.
pub fn suspend(signal: Signal, with_own_group: bool) -> bool {
    succumb_to(signal, with_own_group);
    let mut pending = SignalSet::default();
    // SAFETY: the pointer is to a live set of the size given.
    unsafe { libc::syscall(libc::SYS_rt_sigpending, &mut pending.0, size_of::<u64>()) };
    pending.contains(Signal::CONT)
}

/// Lets the signal take its default action on this process, now.
fn succumb_to(signal: Signal, with_own_group: bool) {
    set_ignored(signal, false);
    let _ = if with_own_group {
        send_to_own_group(signal)
    } else {
        send(getpid(), signal)
    };
    set_mask(SignalSet::ALL.without(signal));
    set_mask(SignalSet::ALL);
}

/// Ends this process as another one ended, without a core file. PID 1 cannot die of a signal, and exits 128+n.
pub fn exit_like(exit: Exit) -> ! {
    if let Exit::Signal(signal) = exit {
        let _ = rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable);
        succumb_to(signal, false);
    }
    process::exit(exit.status())
}
