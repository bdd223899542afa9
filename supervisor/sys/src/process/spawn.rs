//! Creates child processes.

use std::ffi::{c_int, c_void};
use std::ptr;

use rustix::io::{self, Errno};
use rustix::process::{Pid, setpgid, waitpid};
use rustix::thread::UnshareFlags;

use super::exec::environ;
use super::exit;
use super::reap::ALL_CHILDREN;
use crate::errno::check;
use crate::signal::{self, Signal};

/// The side of a fork that this process is on.
pub enum Forked {
    /// This is the parent of the child that has this PID.
    Parent(Pid),
    Child,
}

/// Forks. The caller must have a single thread.
pub fn fork() -> io::Result<Forked> {
    fork_into(UnshareFlags::empty())
}

/// Forks with the child in new namespaces. The parent stays as it was, so it can still fall back.
///
/// The caller must have a single thread.
pub fn fork_into(namespaces: UnshareFlags) -> io::Result<Forked> {
    let flags = libc::c_ulong::from(namespaces.bits()) | libc::SIGCHLD as libc::c_ulong;
    // nix's `fork` is the C library's, which takes no flags. It does not serve a plain fork either:
    // after one raw `clone` the thread id that the C library has cached is stale.
    // SAFETY: with no stack and no sharing this is `fork`. There is no other thread whose locks the
    // child could inherit, and nothing in this program uses the cached thread id.
    let pid = check(unsafe {
        libc::syscall(libc::SYS_clone, flags, 0_usize, 0_usize, 0_usize, 0_usize)
    })?;
    match Pid::from_raw(pid as i32) {
        Some(child) => Ok(Forked::Parent(child)),
        None => Ok(Forked::Child),
    }
}

/// Runs `child` in a new process that shares our memory, until that has called `exec` or ended.
///
/// No page table is copied, and the child can leave an error in a plain variable. It must fit in
/// `stack_bytes`. It must not allocate or free: if it were killed half-way, we would be left with
/// a corrupt heap. If `child` returns, the process exits with status 127.
pub fn vfork(stack_bytes: usize, mut child: &mut dyn FnMut()) -> io::Result<Pid> {
    extern "C" fn enter(child: *mut c_void) -> c_int {
        // SAFETY: this is the pointer that was passed to `clone` below, whose caller is suspended
        // for as long as we use it.
        unsafe { (*child.cast::<&mut dyn FnMut()>())() };
        exit(127)
    }

    let mut stack = Stack::new(stack_bytes);
    let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
    // nix's `clone` is unsafe too, and needs a stack that is initialised, which costs page faults.
    // SAFETY: the stack outlives the child's use of it, and no signal handler exists to run on it.
    // No other thread uses `environ`.
    let pid = check(unsafe {
        // `ExecArgs::exec` replaces `environ`, which the child shares with us.
        let own_environ = environ;
        let pid = libc::clone(enter, stack.top(), flags, (&raw mut child).cast());
        environ = own_environ;
        pid
    })?;
    Pid::from_raw(pid).ok_or(Errno::CHILD)
}

/// Uninitialised memory for a child's stack. The type of its elements aligns it to 16 bytes.
struct Stack(Vec<u128>);

impl Stack {
    fn new(bytes: usize) -> Self {
        Self(Vec::with_capacity(bytes.div_ceil(size_of::<u128>())))
    }

    fn top(&mut self) -> *mut c_void {
        self.0.spare_capacity_mut().as_mut_ptr_range().end.cast()
    }
}

/// A [`PlaceholderLeader`] runs on this stack. It is static because a `vfork` child must not
/// allocate, and may be killed before the placeholder that it has made has run.
static mut PLACEHOLDER_STACK: [u128; 64] = [0; 64];

/// A child that only exits, and leads a new process group that others can join.
///
/// The group can be joined until this value is dropped, which reaps the child.
pub struct PlaceholderLeader {
    /// The child's PID, which is also the id of the group.
    pub pid: Pid,
}

impl PlaceholderLeader {
    /// Creates the child and its group. This allocates nothing.
    pub fn new() -> io::Result<Self> {
        // The flags ask for no CHLD, which would wake us for nothing.
        let flags = libc::CLONE_VM | libc::CLONE_FILES | libc::CLONE_FS | libc::CLONE_SIGHAND;
        let pid = match clone_placeholder(flags) {
            // Emulators know only the usual sets of flags.
            Err(Errno::INVAL) => {
                clone_placeholder(libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD)?
            }
            cloned => cloned?,
        };
        // The value is made first, so that the child is reaped if `setpgid` fails.
        let leader = Self { pid };
        setpgid(Some(pid), Some(pid))?;
        Ok(leader)
    }
}

fn clone_placeholder(flags: c_int) -> io::Result<Pid> {
    extern "C" fn enter(_: *mut c_void) -> c_int {
        0
    }

    let top = (&raw mut PLACEHOLDER_STACK).wrapping_add(1).cast();
    // nix's `clone` frees its closure on return, when this child may not have run yet.
    // SAFETY: the child touches no memory but that stack. Nothing else uses it, since a supervisor
    // starts one command and so has one placeholder.
    let pid = check(unsafe { libc::clone(enter, top, flags, ptr::null_mut()) })?;
    Pid::from_raw(pid).ok_or(Errno::CHILD)
}

impl Drop for PlaceholderLeader {
    fn drop(&mut self) {
        // The command may have suspended its group, and then the child would never exit by itself.
        let _ = signal::send(self.pid, Signal::KILL);
        let _ = waitpid(Some(self.pid), ALL_CHILDREN);
    }
}
