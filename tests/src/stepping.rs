//! Holds a program just before one of the system calls with which it changes files. A fault can
//! then be put at every instant that matters, and at the same one in each run of the test.

use std::fs::File;
use std::io::Write;

use nix::sys::ptrace::{self, Options};
use nix::sys::signal::Signal;
use nix::sys::wait::{WaitStatus, waitpid};
use nix::unistd::Pid;

use crate::{Launch, Run, TestContext, live, trace};

const CHANGING_CALLS: &[libc::c_long] = &[
    libc::SYS_copy_file_range,
    libc::SYS_fchmod,
    libc::SYS_fchmodat,
    libc::SYS_fsetxattr,
    libc::SYS_linkat,
    libc::SYS_mkdirat,
    libc::SYS_mknodat,
    libc::SYS_renameat,
    libc::SYS_renameat2,
    libc::SYS_symlinkat,
    libc::SYS_syncfs,
    libc::SYS_unlinkat,
    libc::SYS_write,
];

pub struct Stepped<'ctx> {
    run: Run<'ctx>,
    pid: Pid,
}

impl<'ctx> Stepped<'ctx> {
    /// Starts the command, and holds it at its start.
    pub fn start(ctx: &TestContext, launch: Launch<'ctx>) -> Self {
        let _ = std::fs::remove_file(ctx.path("gate"));
        let _reader = ctx.fifo("gate");
        let mut gate = File::options().write(true).open(ctx.path("gate")).unwrap();
        let run = launch.called_by_sh(r#"read -r _ <gate; exec "$@""#).start();
        let pid = Pid::from_raw(run.pid());
        let options = Options::PTRACE_O_TRACESYSGOOD | Options::PTRACE_O_TRACEEXEC;
        ptrace::seize(pid, options | Options::PTRACE_O_TRACEEXIT).unwrap();
        gate.write_all(b"\n").unwrap();
        loop {
            match waitpid(pid, None).unwrap() {
                // The shells that come before the program are passed over.
                WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXEC) => {
                    if std::fs::read(format!("/proc/{pid}/comm")).unwrap() == b"boundary\n" {
                        return Self { run, pid };
                    }
                    ptrace::cont(pid, None).unwrap();
                }
                WaitStatus::Stopped(_, signal) => ptrace::cont(pid, signal).unwrap(),
                other => panic!("the command did not start: {other:?}"),
            }
        }
    }

    /// Runs on to the next call that changes a file, and returns its number. At the program's end
    /// this returns `None`.
    pub fn next_change(&self) -> Option<libc::c_long> {
        let mut signal = None;
        loop {
            ptrace::syscall(self.pid, signal.take()).unwrap();
            match waitpid(self.pid, None).unwrap() {
                WaitStatus::PtraceEvent(_, _, libc::PTRACE_EVENT_EXIT) => return None,
                WaitStatus::Stopped(_, received) => signal = Some(received),
                WaitStatus::PtraceSyscall(_) => {
                    let is_entry = ptrace::getevent(self.pid).unwrap()
                        == libc::c_long::from(libc::PTRACE_SYSCALL_INFO_ENTRY);
                    if is_entry && let Some(call) = self.changing_call() {
                        return Some(call);
                    }
                }
                _ => {}
            }
        }
    }

    fn changing_call(&self) -> Option<libc::c_long> {
        let number = trace::current_call(self.pid.as_raw())?;
        CHANGING_CALLS.contains(&number).then_some(number)
    }

    /// Returns false if the program reaches its end before this many changes.
    pub fn advance(&self, changes: usize) -> bool {
        (0..changes).all(|_| self.next_change().is_some())
    }

    /// Lets the program run on to its end.
    pub fn finish(self) -> live::ClientOutcome {
        ptrace::detach(self.pid, None).unwrap();
        self.run.finish_client()
    }

    /// Kills the program before it makes the call at which it is held.
    pub fn kill(self) {
        ptrace::setoptions(self.pid, Options::empty()).unwrap();
        nix::sys::signal::kill(self.pid, Signal::SIGKILL).unwrap();
        let _ = ptrace::detach(self.pid, None);
        self.run.finish_client();
    }
}
