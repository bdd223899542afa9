//! Making, replacing and reaping processes. The caller has one thread, which is what makes forking sound.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::mem::MaybeUninit;
use std::ptr;
use std::time::Duration;

use rustix::io::{self, Errno};
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use super::{check, last_errno};
use crate::exit::Exit;
use crate::signal::Signal;

pub enum Forked {
    Parent(Pid),
    Child,
}

pub fn fork() -> io::Result<Forked> {
    fork_into(UnshareFlags::empty())
}

/// Forks with the child in new namespaces. The parent stays as it was, and so can still fall back.
pub fn fork_into(namespaces: UnshareFlags) -> io::Result<Forked> {
    let flags = libc::c_ulong::from(namespaces.bits()) | libc::SIGCHLD as libc::c_ulong;
    // SAFETY: with no stack and no sharing this is `fork`. There is no other thread whose locks the child could
    // inherit, and nothing here uses the thread id that the C library would have refreshed.
    let pid = check(unsafe {
        libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize)
    })?;
    Ok(Pid::from_raw(pid as i32).map_or(Forked::Child, Forked::Parent))
}

/// Runs `child` in a new process that borrows our memory, and returns once that has called `exec` or ended.
///
/// No page table is copied, and the child can leave an error in a plain variable. It must not allocate: were it
/// killed half-way, the heap would be ours to inherit.
pub fn vfork(stack_bytes: usize, mut child: &mut dyn FnMut()) -> io::Result<Pid> {
    extern "C" fn enter(child: *mut c_void) -> c_int {
        // SAFETY: this is the pointer passed to `clone` below, whose caller is suspended for as long as we use it.
        unsafe { (*child.cast::<&mut dyn FnMut()>())() };
        exit(127)
    }
    let mut stack = Stack::new(stack_bytes);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // SAFETY: the stack outlives the child's use of it, and no signal handler exists to run on it.
    let pid = check(unsafe { libc::clone(enter, stack.top(), flags, (&raw mut child).cast()) })?;
    Pid::from_raw(pid).ok_or(Errno::CHILD)
}

struct Stack(Vec<u128>);

impl Stack {
    fn new(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes.div_ceil(size_of::<u128>())))
    }

    fn top(&mut self) -> *mut c_void {
        self.0.spare_capacity_mut().as_mut_ptr_range().end.cast()
    }
}

/// A child that does nothing but exit. Until it is dropped, and so reaped, its PID can found a process group.
pub struct PlaceholderLeader {
    pub pid: Pid,
    _stack: Stack,
}

impl PlaceholderLeader {
    pub fn new() -> io::Result<Self> {
        extern "C" fn enter(_: *mut c_void) -> c_int {
            0
        }
        let mut stack = Stack::new(512);
        // With no CHLD, which would wake us for nothing.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS | libc::CLONE_SIGHAND;
        // SAFETY: the child touches no memory but its stack, which is kept until it is reaped.
        let pid = match check(unsafe { libc::clone(enter, stack.top(), flags, ptr::null_mut()) }) {
            // Emulators know only the usual sets of flags.
            Err(Errno::INVAL) => vfork(16 * 1024, &mut || ())?,
            cloned => Pid::from_raw(cloned?).ok_or(Errno::CHILD)?,
        };
        let founder = Self { pid, _stack: stack };
        rustix::process::setpgid(Some(founder.pid), Some(founder.pid)).map(|()| founder)
    }
}

impl Drop for PlaceholderLeader {
    fn drop(&mut self) {
        // In case the command has suspended its group.
        let _ = super::signals::send(self.pid, Signal::KILL);
        // SAFETY: the only pointer may be null.
        unsafe {
            libc::waitpid(
                self.pid.as_raw_nonzero().get(),
                ptr::null_mut(),
                libc::__WALL,
            )
        };
    }
}

/// The arguments and environment of a program, laid out for `exec` ahead of time.
pub struct ExecArgs<'a> {
    program: &'a CStr,
    argv: Vec<*const c_char>,
    envp: Vec<*const c_char>,
}

unsafe extern "C" {
    static mut environ: *const *const c_char;
}

impl<'a> ExecArgs<'a> {
    pub fn new(program: &'a CStr, argv: &'a [CString], env: &'a [CString]) -> Self {
        let pointers = |strings: &[CString]| {
            strings
                .iter()
                .map(|text| text.as_ptr())
                .chain([ptr::null()])
                .collect()
        };
        Self {
            program,
            argv: pointers(argv),
            envp: pointers(env),
        }
    }

    /// `execvp` keeps a path on the stack, and a copy of the arguments if it must hand a script to `sh`.
    pub fn stack_needed(&self) -> usize {
        96 * 1024 + size_of_val(self.argv.as_slice())
    }

    /// Does what `env` does, by the same library call, with some variables replaced. Returns only on failure.
    pub fn exec<'b>(&mut self, replaced: impl Iterator<Item = (usize, &'b CStr)>) -> Errno {
        for (index, variable) in replaced {
            if let Some(slot) = self.envp.get_mut(index).filter(|slot| !slot.is_null()) {
                *slot = variable.as_ptr();
            }
        }
        // SAFETY: both arrays end in null and point to live strings. `environ` is where `execvp` looks for PATH;
        // there is no other thread to read it, and `EnvironGuard` puts it back for a parent that shares it.
        unsafe {
            environ = self.envp.as_ptr();
            libc::execvp(self.program.as_ptr(), self.argv.as_ptr());
        }
        last_errno()
    }
}

/// Restores this process's environment after a child that shared its memory has replaced it.
pub struct EnvironGuard(*const *const c_char);

impl EnvironGuard {
    pub fn new() -> Self {
        // SAFETY: there is no other thread to write it.
        Self(unsafe { environ })
    }
}

impl Drop for EnvironGuard {
    fn drop(&mut self) {
        // SAFETY: there is no other thread to read it, and the old array is still there.
        unsafe { environ = self.0 };
    }
}

/// The environment byte for byte, with the duplicates and malformed entries that `std` would tidy away.
pub fn environment() -> Vec<CString> {
    // SAFETY: `environ` is an array of strings that ends in null, and there is no other thread to change it.
    unsafe {
        (0..)
            .map(|index| *environ.add(index))
            .take_while(|entry| !entry.is_null())
    }
    // SAFETY: each entry is a string that ends in NUL.
    .map(|entry| unsafe { CStr::from_ptr(entry) }.to_owned())
    .collect()
}

/// Exits without the clean-up that belongs to the process we were forked from.
pub fn exit(status: u8) -> ! {
    // SAFETY: it does not return, and touches no memory.
    unsafe { libc::_exit(status.into()) }
}

#[derive(Clone, Copy)]
pub enum ChildEvent {
    Ended(Pid, Exit),
    Suspended(Pid, Signal),
}

/// Tells `notice` of the children that have ended or been suspended, without waiting. Returns whether none is left.
pub fn reap_children(mut notice: impl FnMut(ChildEvent)) -> bool {
    /// Children can end as fast as they are reaped, and the caller has deadlines.
    const TURN: usize = 2048;
    let signal = |number| Signal::new(number).unwrap_or(Signal::KILL);
    for _ in 0..TURN {
        let mut status = 0;
        // SAFETY: the pointer is to a live integer.
        let reaped = check(unsafe {
            libc::waitpid(
                -1,
                &mut status,
                libc::WNOHANG | libc::WUNTRACED | libc::__WALL,
            )
        });
        notice(match reaped.map(Pid::from_raw) {
            Err(_) => return true,
            Ok(None) => return false,
            Ok(Some(pid)) if libc::WIFSTOPPED(status) => {
                ChildEvent::Suspended(pid, signal(libc::WSTOPSIG(status)))
            }
            Ok(Some(pid)) if libc::WIFSIGNALED(status) => {
                ChildEvent::Ended(pid, Exit::Signal(signal(libc::WTERMSIG(status))))
            }
            Ok(Some(pid)) => ChildEvent::Ended(pid, Exit::Code(libc::WEXITSTATUS(status) as u8)),
        });
    }
    // So that the caller's next wait ends at once.
    let _ = super::signals::send(rustix::process::getpid(), Signal::CHLD);
    false
}

/// The CPU time of every descendant that has been reaped, and the peak resident bytes of the largest.
pub fn usage_of_children() -> (Duration, u64) {
    let mut usage = MaybeUninit::<libc::rusage>::zeroed();
    // SAFETY: the pointer is to a live structure, for which all zeroes is valid.
    let usage = unsafe {
        libc::getrusage(libc::RUSAGE_CHILDREN, usage.as_mut_ptr());
        usage.assume_init()
    };
    let time = |time: libc::timeval| Duration::new(time.tv_sec as u64, time.tv_usec as u32 * 1000);
    (
        time(usage.ru_utime) + time(usage.ru_stime),
        usage.ru_maxrss as u64 * 1024,
    )
}

/// The process group of `pid`, or our own. One from outside our PID namespace has no number.
pub fn group_of(pid: Option<Pid>) -> Option<Pid> {
    // SAFETY: no memory is involved.
    check(unsafe { libc::getpgid(Pid::as_raw(pid)) })
        .ok()
        .and_then(Pid::from_raw)
}
