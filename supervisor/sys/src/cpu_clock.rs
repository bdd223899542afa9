//! Reads the CPU time of another process, and learns by a signal when it has used more.
//!
//! rustix has neither call. The timer of nix panics when it is dropped in a fork, which does not
//! inherit timers.

use std::time::Duration;
use std::{mem, ptr};

use rustix::process::{Pid, getpid};

/// The clock that counts the CPU time of all threads of a process. Reading it needs no permission,
/// and costs far less than any file in `/proc`.
#[derive(Clone, Copy)]
pub struct CpuClock(libc::clockid_t);

impl CpuClock {
    /// Returns the clock of whichever process has this PID, unless none has.
    pub fn of(pid: i32) -> Option<Self> {
        let mut id = 0;
        // SAFETY: the pointer is to a live local.
        if unsafe { libc::clock_getcpuclockid(pid, &mut id) } != 0 {
            return None;
        }
        Some(Self(id))
    }

    /// Returns the time that the process has used, unless it has been reaped.
    pub fn read(self) -> Option<Duration> {
        // SAFETY: all zeroes is a valid `timespec`, and the pointer is to that live local.
        let time = unsafe {
            let mut time: libc::timespec = mem::zeroed();
            if libc::clock_gettime(self.0, &mut time) != 0 {
                return None;
            }
            time
        };
        Some(Duration::new(time.tv_sec as u64, time.tv_nsec as u32))
    }

    /// Makes the kernel send us CHLD once the clock has passed `time`.
    ///
    /// The kernel looks only at a scheduler tick that finds the process running, so a short burst
    /// of work may go unnoticed.
    pub fn alarm_after(self, time: Duration) -> Option<CpuAlarm> {
        let due = time + Duration::from_nanos(1);
        // SAFETY: all zeroes is valid for the three C types, each pointer is to a live local or may
        // be null, and the timer is set only after it has been created.
        unsafe {
            let mut event: libc::sigevent = mem::zeroed();
            event.sigev_notify = libc::SIGEV_SIGNAL;
            event.sigev_signo = libc::SIGCHLD;
            let mut timer: libc::timer_t = mem::zeroed();
            if libc::timer_create(self.0, &mut event, &mut timer) != 0 {
                return None;
            }
            let alarm = CpuAlarm {
                timer,
                owner: getpid(),
            };
            let mut setting: libc::itimerspec = mem::zeroed();
            setting.it_value.tv_sec = due.as_secs() as _;
            setting.it_value.tv_nsec = due.subsec_nanos() as _;
            if libc::timer_settime(timer, libc::TIMER_ABSTIME, &setting, ptr::null_mut()) != 0 {
                return None;
            }
            Some(alarm)
        }
    }
}

/// A timer on a [`CpuClock`]. Dropping it cancels it.
pub struct CpuAlarm {
    timer: libc::timer_t,
    /// A fork inherits this value but not the timer.
    owner: Pid,
}

impl Drop for CpuAlarm {
    fn drop(&mut self) {
        if self.owner == getpid() {
            // SAFETY: this process created the timer, and nothing else deletes it.
            unsafe { libc::timer_delete(self.timer) };
        }
    }
}
