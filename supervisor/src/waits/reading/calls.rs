//! Reads the system call that each thread waits in, and says what that call waits for.

use std::path::PathBuf;
use std::time::{Duration, Instant};

use procfs::FromRead;
use procfs::process::{Stat, Syscall};
use rustix::time::{ClockId, clock_gettime};

use super::memory::Memory;
use crate::tree::proc::ProcessHandle;
use crate::waits::snapshot::{Call, Direction, Member, SleepLength, Target, Timeout};

const MAX_THREADS: usize = 256;
/// SQLite pauses this long at most between two tries at a lock.
const LONGEST_BRIEF_SLEEP: Duration = Duration::from_millis(100);

/// What `/proc` shows of one thread.
#[derive(Default)]
pub(super) struct Thread {
    state: char,
    /// The number and the arguments of its system call, if we may see them.
    call: Option<(libc::c_long, [u64; 6])>,
    /// The function of the kernel in which it sleeps.
    function: String,
}

/// Reads the threads that are alive. One of which nothing is known stands for all that were not read.
pub(super) fn read_threads(handle: &ProcessHandle, deadline: Instant) -> Vec<Thread> {
    let mut threads = Vec::new();
    for id in handle.thread_ids() {
        if threads.len() == MAX_THREADS || (!threads.is_empty() && deadline <= Instant::now()) {
            threads.push(Thread::default());
            break;
        }
        threads.extend(Thread::read(handle, id));
    }
    threads
}

impl Thread {
    fn read(handle: &ProcessHandle, id: i32) -> Option<Self> {
        let read = |name: &str| handle.read(&format!("task/{id}/{name}"));
        let mut thread = Self {
            state: handle.process.state,
            ..Self::default()
        };
        if handle.process.threads > 1 {
            thread.state = Stat::from_read(read("stat")?.as_bytes()).ok()?.state;
        }
        match thread.state {
            'Z' | 'X' => return None,
            'S' | 'D' => {}
            _ => return Some(thread),
        }
        match Syscall::from_read(read("syscall").unwrap_or_default().as_bytes()) {
            Ok(Syscall::Running) => thread.state = 'R',
            // A 32-bit program, whose stack is low, numbers its calls differently.
            Ok(Syscall::Blocked {
                syscall_number,
                argument_registers,
                stack_pointer,
                ..
            }) if stack_pointer > u32::MAX.into() => {
                thread.call = Some((syscall_number as _, argument_registers));
            }
            _ => {}
        }
        thread.function = read("wchan").unwrap_or_default();
        Some(thread)
    }

    /// Without `memory`, a call that keeps its arguments there is unknown.
    pub(super) fn decode(&self, member: &Member, memory: Option<&Memory>) -> Call {
        match self.state {
            'R' => return Call::Running,
            'T' | 't' => return Call::Suspended,
            _ => {}
        }
        // A wait for a FUSE server shows as an ordinary sleep, as does that server's own wait.
        let is_at_fuse =
            self.is_in(&["request_wait_answer", "fuse_"]) && !self.is_in(&["fuse_dev"]);
        if self.state == 'D' || is_at_fuse {
            return self.decode_at_disk(member);
        }
        // A path may be a named pipe, or a file whose file system lets its callers sleep.
        if let Some((number, [first, ..])) = self.call
            && is_on_one_file(number)
            && matches!(member.target_of(first as i32), Some(Target::Path(_)))
            && !self.is_in(&["pipe_"])
        {
            return Call::Unknown;
        }
        let decoded = self
            .call
            .and_then(|(number, arguments)| self.decode_call(number, arguments, memory));
        decoded.unwrap_or_else(|| self.decode_function())
    }

    fn decode_at_disk(&self, member: &Member) -> Call {
        let path_of = |number: u64| match member.target_of(number as i32) {
            Some(Target::Path(path)) => Some(PathBuf::clone(path)),
            _ => None,
        };
        // `vfork` waits in the same state as a disk does.
        if self.is_in(&["kernel_clone", "vfork"]) {
            return Call::Child(None);
        }
        match self.call {
            Some((libc::SYS_clone | libc::SYS_clone3, _)) => Call::Child(None),
            #[cfg(target_arch = "x86_64")]
            Some((libc::SYS_vfork, _)) => Call::Child(None),
            Some((number, [first, ..])) if is_on_one_file(number) => Call::Disk(path_of(first)),
            _ => Call::Disk(None),
        }
    }

    fn decode_call(
        &self,
        number: libc::c_long,
        arguments: [u64; 6],
        memory: Option<&Memory>,
    ) -> Option<Call> {
        let [first, second, third, fourth, fifth, _] = arguments;
        // These two forms of a timeout mean "for ever".
        let has_millis = |argument: u64| argument as i32 >= 0;
        let has_pointer = |argument: u64| argument != 0;
        Some(match number {
            _ if READS.contains(&number) => transfer(first, Direction::Read),
            _ if WRITES.contains(&number) => transfer(first, Direction::Write),
            libc::SYS_splice if self.is_in(&["pipe_wait_readable"]) => {
                transfer(first, Direction::Read)
            }
            libc::SYS_splice if self.is_in(&["pipe_wait_writable"]) => {
                transfer(third, Direction::Write)
            }
            libc::SYS_wait4 => child(first),
            libc::SYS_waitid if first as u32 == libc::P_PID => child(second),
            libc::SYS_waitid => Call::Child(None),
            libc::SYS_rt_sigsuspend | libc::SYS_rt_sigtimedwait => Call::Signal,
            libc::SYS_futex => Call::Futex {
                is_timed: has_pointer(fourth),
                is_private: second as i32 & libc::FUTEX_PRIVATE_FLAG != 0,
            },
            libc::SYS_nanosleep => sleep(memory?.duration(first)),
            libc::SYS_clock_nanosleep if second as i32 == libc::TIMER_ABSTIME => {
                sleep(time_until(first, memory?.duration(third)?))
            }
            libc::SYS_clock_nanosleep => sleep(memory?.duration(third)),
            libc::SYS_flock => Call::Lock(Some(first as i32)),
            libc::SYS_fcntl if [libc::F_SETLKW, libc::F_OFD_SETLKW].contains(&(second as i32)) => {
                Call::Lock(Some(first as i32))
            }
            libc::SYS_semop | libc::SYS_semtimedop => Call::Lock(None),
            libc::SYS_openat if self.is_in(&["wait_for_partner", "fifo_open"]) => {
                Call::Pipe(memory?.path(second))
            }
            libc::SYS_ppoll => poll(memory?.polled(first, second)?, has_pointer(third)),
            libc::SYS_pselect6 => poll(memory?.selected(first, second, third)?, has_pointer(fifth)),
            libc::SYS_epoll_pwait => epoll(memory?.registered(first as i32)?, has_millis(fourth)),
            libc::SYS_epoll_pwait2 => epoll(memory?.registered(first as i32)?, has_pointer(fourth)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_poll => poll(memory?.polled(first, second)?, has_millis(third)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_select => poll(memory?.selected(first, second, third)?, has_pointer(fifth)),
            #[cfg(target_arch = "x86_64")]
            libc::SYS_epoll_wait => epoll(memory?.registered(first as i32)?, has_millis(fourth)),
            _ => return None,
        })
    }

    /// Goes by the kernel's function alone, which any process of the same user may see.
    fn decode_function(&self) -> Call {
        if self.function == "do_wait" {
            Call::Child(None)
        } else if self.is_in(&["nanosleep"]) {
            Call::Sleep(SleepLength::Other)
        } else if self.is_in(&["pipe_read", "pipe_write", "wait_for_partner"]) {
            Call::Pipe(None)
        } else if self.is_in(&["lock_inode_wait", "lock_file_wait"]) {
            Call::Lock(None)
        } else {
            Call::Unknown
        }
    }

    /// The compiler and the kernel's versions add prefixes and suffixes to a function's name.
    fn is_in(&self, functions: &[&str]) -> bool {
        functions.iter().any(|name| self.function.contains(name))
    }
}

/// These calls wait for their first argument to become readable.
const READS: &[libc::c_long] = &[
    libc::SYS_read,
    libc::SYS_readv,
    libc::SYS_pread64,
    libc::SYS_preadv2,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_recvmmsg,
    libc::SYS_accept,
    libc::SYS_accept4,
];

/// These calls wait for their first argument to become writable.
const WRITES: &[libc::c_long] = &[
    libc::SYS_write,
    libc::SYS_writev,
    libc::SYS_pwrite64,
    libc::SYS_pwritev2,
    libc::SYS_sendto,
    libc::SYS_sendmsg,
    libc::SYS_connect,
];

fn is_on_one_file(number: libc::c_long) -> bool {
    let others = [libc::SYS_fsync, libc::SYS_fdatasync, libc::SYS_getdents64];
    READS.contains(&number) || WRITES.contains(&number) || others.contains(&number)
}

fn transfer(descriptor: u64, direction: Direction) -> Call {
    poll(vec![(descriptor as i32, direction)], false)
}

fn child(pid: u64) -> Call {
    Call::Child(Some(pid as i32).filter(|&pid| pid > 0))
}

fn sleep(length: Option<Duration>) -> Call {
    match length {
        Some(length) if length <= LONGEST_BRIEF_SLEEP => Call::Sleep(SleepLength::Brief),
        _ => Call::Sleep(SleepLength::Other),
    }
}

/// Returns how long it is until a time on one of the usual clocks.
fn time_until(clock: u64, end: Duration) -> Option<Duration> {
    let now = match clock as libc::clockid_t {
        libc::CLOCK_MONOTONIC => clock_gettime(ClockId::Monotonic),
        libc::CLOCK_REALTIME => clock_gettime(ClockId::Realtime),
        _ => return None,
    };
    Some(end.saturating_sub(now.try_into().ok()?))
}

fn poll(watched: Vec<(i32, Direction)>, is_timed: bool) -> Call {
    let timeout = if is_timed {
        Timeout::OfTheCall
    } else {
        Timeout::Never
    };
    Call::Watch { watched, timeout }
}

fn epoll(watched: Vec<(i32, Direction)>, is_timed: bool) -> Call {
    let timeout = if is_timed {
        Timeout::OfATimer
    } else {
        Timeout::Never
    };
    Call::Watch { watched, timeout }
}
