//! Holds the entry point, and wraps the system calls that have no safe wrapper elsewhere.

#![allow(unsafe_code)]

use std::ffi::{CString, OsString, c_char, c_int};
use std::os::unix::ffi::OsStringExt;
use std::time::Duration;
use std::{io, mem, ptr};

use nix::errno::Errno;
use nix::unistd::{self, ForkResult};

// SAFETY: the crate is `no_main`, so nothing else defines this symbol.
#[unsafe(no_mangle)]
extern "C" fn main(_argc: c_int, _argv: *const *const c_char) -> c_int {
    crate::run()
}

/// A set of blocked signals, which stay pending until they are taken. Signals are plain numbers
/// here, because the `Signal` type of nix cannot hold a real-time signal.
pub struct Blocked(libc::sigset_t);

impl Blocked {
    /// Blocks the signals. They stay blocked after the value is dropped.
    pub fn new(signals: impl IntoIterator<Item = c_int>) -> Self {
        // SAFETY: all zeroes is the empty set, and each call is given a pointer to that live set.
        unsafe {
            let mut set = mem::zeroed();
            for signal in signals {
                libc::sigaddset(&mut set, signal);
            }
            libc::sigprocmask(libc::SIG_BLOCK, &set, ptr::null_mut());
            Self(set)
        }
    }

    /// Takes the next signal, if one comes in time.
    pub fn take(&self, timeout: Duration) -> Option<c_int> {
        let timeout = libc::timespec {
            tv_sec: timeout.as_secs() as _,
            tv_nsec: timeout.subsec_nanos() as _,
        };
        // SAFETY: the set and the timeout outlive the call, and the information pointer may be
        // null.
        let signal = unsafe { libc::sigtimedwait(&self.0, ptr::null_mut(), &timeout) };
        if signal > 0 { Some(signal) } else { None }
    }

    /// Takes the next signal, without a time limit.
    pub fn wait(&self) {
        while self.take(Duration::from_secs(3600)).is_none() {}
    }
}

/// Returns whether a blocked signal has arrived. The signal stays pending.
pub fn is_pending(signal: c_int) -> bool {
    // SAFETY: all zeroes is the empty set, and each call is given a pointer to that live set.
    unsafe {
        let mut pending = mem::zeroed();
        libc::sigpending(&mut pending) == 0 && libc::sigismember(&pending, signal) == 1
    }
}

/// Ignores the signal from now on.
pub fn ignore(signal: c_int) {
    // SAFETY: no handler is installed.
    unsafe { libc::signal(signal, libc::SIG_IGN) };
}

/// Forks the calling process.
pub fn fork() -> io::Result<ForkResult> {
    // SAFETY: the workloads that fork have no other thread.
    Ok(unsafe { unistd::fork() }?)
}

/// Ends the calling thread alone, even if it is the main one.
pub fn exit_thread() -> ! {
    // SAFETY: nothing is unwound or freed, so whatever other threads refer to stays valid.
    unsafe { libc::syscall(libc::SYS_exit, 0) };
    unreachable!("the thread has exited")
}

/// Starts an idle child that shares our address space, as a child does between `vfork` and `exec`.
pub fn start_child_sharing_memory() -> io::Result<()> {
    extern "C" fn idle(_: *mut libc::c_void) -> c_int {
        loop {
            rustix::event::pause();
        }
    }
    let stack = vec![0_u128; 4096].leak().as_mut_ptr_range().end;
    let flags = libc::CLONE_VM | libc::SIGCHLD;
    // SAFETY: the stack is aligned, never freed and used only by the child, which touches no other
    // memory.
    Errno::result(unsafe { libc::clone(idle, stack.cast(), flags, ptr::null_mut()) })?;
    Ok(())
}

/// Replaces this process with the command. Unlike the standard library's `exec`, this leaves
/// SIGPIPE as it is.
pub fn exec(command: Vec<OsString>) -> io::Error {
    let words: Vec<_> = command
        .into_iter()
        .map(|word| CString::new(word.into_vec()).expect("no NUL"))
        .collect();
    let Err(errno) = unistd::execvp(&words[0], &words);
    errno.into()
}

/// Returns the status flags of a descriptor, if it is open.
pub fn status_flags(fd: c_int) -> Option<c_int> {
    // SAFETY: F_GETFL changes nothing, and fails on a closed descriptor.
    let flags = unsafe { libc::fcntl(fd, libc::F_GETFL) };
    Errno::result(flags).ok()
}

/// Calls that a sandbox's filter refuses.
pub enum Call {
    /// Creates a user namespace.
    UserNamespace,
    /// Makes an empty keyring that ends with this process.
    Keyring,
    /// Puts a character in the input of the terminal that is stdin.
    InjectInput,
    /// Calls `getpid` as a 32-bit x86 program would.
    ForeignAbi,
}

/// Makes the call, and returns the error if it is refused.
pub fn attempt(call: Call) -> io::Result<()> {
    // SAFETY: the only pointer is to a static byte, which is read; the 32-bit call changes the
    // registers named.
    let returned = unsafe {
        match call {
            Call::UserNamespace => libc::unshare(libc::CLONE_NEWUSER).into(),
            Call::Keyring => libc::syscall(
                libc::SYS_keyctl,
                libc::KEYCTL_GET_KEYRING_ID,
                libc::KEY_SPEC_PROCESS_KEYRING,
                1,
            ),
            Call::InjectInput => libc::ioctl(0, libc::TIOCSTI, c"+".as_ptr()).into(),
            #[cfg(target_arch = "x86_64")]
            Call::ForeignAbi => {
                let pid;
                std::arch::asm!(
                    "int 0x80",
                    inout("rax") 20_i64 => pid,
                    out("r8") _, out("r9") _, out("r10") _, out("r11") _,
                );
                pid
            }
            #[cfg(not(target_arch = "x86_64"))]
            Call::ForeignAbi => return Err(io::ErrorKind::Unsupported.into()),
        }
    };
    if returned < 0 {
        Err(io::Error::last_os_error())
    } else {
        Ok(())
    }
}

/// An argument of [`raw_call`].
#[derive(Clone, Copy)]
pub enum Argument<'a> {
    Number(libc::c_long),
    /// The call gets the address of these bytes.
    Bytes(&'a [u8]),
}

/// Makes a system call that writes to no memory, exactly as given. A library may choose another.
pub fn raw_call(number: libc::c_long, arguments: &[Argument]) -> io::Result<libc::c_long> {
    let mut words = [0; 6];
    for (word, argument) in words.iter_mut().zip(arguments) {
        *word = match *argument {
            Argument::Number(number) => number,
            Argument::Bytes(bytes) => bytes.as_ptr() as libc::c_long,
        };
    }
    let [a, b, c, d, e, f] = words;
    // SAFETY: the kernel only reads through the addresses, and fails on a bad one.
    Ok(Errno::result(unsafe {
        libc::syscall(number, a, b, c, d, e, f)
    })?)
}
