//! A small process that a layer forks for one job, watches, and always reaps.

use std::ffi::CStr;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::time::{Duration, Instant};

use boundary_supervisor::channel::socket_pair;
use boundary_supervisor::descriptors;
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::{self, Poll};
use boundary_sys::process::{self, Forked};
use boundary_sys::signal::{self, Signal};
use rustix::event::PollFlags;
use rustix::io;
use rustix::net::{self, SendFlags};
use rustix::process::{Pid, WaitOptions, set_parent_process_death_signal, setpgid, waitpid};

/// A helper gets this long to exit when it is asked to, and as long again after KILL.
const EXIT_TIMEOUT: Duration = Duration::from_secs(1);

/// A process closes its descriptors just before it can be reaped, so the first retry comes soon.
const FIRST_REAP_RETRY: Duration = Duration::from_micros(50);
const LONGEST_REAP_RETRY: Duration = Duration::from_millis(10);

/// The parent's handle on a helper. Dropping it kills and reaps the helper, in bounded time.
///
/// The layer may also reap the helper along with its other children. A copy of the handle that a
/// later fork inherits does nothing when it is dropped.
pub(super) struct HelperProcess {
    pid: Pid,
    /// Only the helper holds the other end, and it never writes. So until this becomes readable,
    /// the helper is alive and the PID is still its own.
    socket: OwnedFd,
    is_reaped: bool,
}

impl HelperProcess {
    /// Forks a helper that closes every descriptor except `kept`, does `work`, and exits.
    pub(super) fn start(
        kept: &[BorrowedFd<'_>],
        work: impl FnOnce(&ParentLink),
    ) -> Result<Self, StepError> {
        let (socket, helpers_end) = socket_pair().step("connect to a helper process")?;
        match process::fork().step("fork a helper process")? {
            Forked::Parent(pid) => Ok(Self {
                pid,
                socket,
                is_reaped: false,
            }),
            Forked::Child => {
                let parent = ParentLink(helpers_end);
                let kept = [kept, &[parent.as_fd()]].concat();
                descriptors::exit_after(&kept, || work(&parent))
            }
        }
    }

    /// Forks a helper that serves a sandbox from outside, under a name of its own.
    pub(super) fn start_service(
        name: &CStr,
        kept: &[BorrowedFd<'_>],
        work: impl FnOnce(&ParentLink),
    ) -> Result<Self, StepError> {
        Self::start(kept, |parent| {
            let _ = rustix::thread::set_name(name);
            // The service must go on when the caller's process group is suspended.
            let _ = setpgid(None, None);
            // If we are suspended when the launcher dies, we must resume to see that.
            let _ = set_parent_process_death_signal(Some(rustix::process::Signal::CONT));
            process::leave_working_directory();
            work(parent);
        })
    }

    pub(super) fn pid(&self) -> Pid {
        self.pid
    }

    /// Makes `poll` wake when it is time to ask [`Self::has_ended`].
    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if self.is_reaped {
            return;
        }
        if self.is_alive() {
            poll.read(&self.socket);
        } else {
            // A tracer can delay the reaping, and the closed socket would end every wait at once.
            poll.until(Instant::now() + LONGEST_REAP_RETRY);
        }
    }

    /// Returns whether the helper has ended, and reaps it if so. It never waits.
    pub(super) fn has_ended(&mut self) -> bool {
        if !self.is_reaped {
            // An error means that it is not our child: it was reaped elsewhere, or we are a fork.
            let status = waitpid(Some(self.pid), WaitOptions::NOHANG);
            self.is_reaped = !matches!(status, Ok(None));
        }
        self.is_reaped
    }

    /// Asks the helper to finish its work, and waits until it has. One that is too slow is killed.
    pub(super) fn stop(self) {
        if !self.is_alive() {
            return;
        }
        let flags = SendFlags::DONTWAIT | SendFlags::NOSIGNAL;
        let _ = net::send(&self.socket, b".", flags);
        // It may have been suspended along with its process group.
        self.resume();
        Poll::default()
            .read(&self.socket)
            .until(Instant::now() + EXIT_TIMEOUT)
            .wait();
    }

    /// Continues the helper in case it is suspended.
    pub(super) fn resume(&self) {
        if self.is_alive() {
            let _ = signal::send(self.pid, Signal::CONT);
        }
    }

    fn is_alive(&self) -> bool {
        !poll::is_ready(&self.socket, PollFlags::IN)
    }
}

impl Drop for HelperProcess {
    fn drop(&mut self) {
        if self.has_ended() {
            return;
        }
        if self.is_alive() {
            let _ = signal::send(self.pid, Signal::KILL);
        }
        // A blocking wait would never return for a helper that is stuck in the kernel.
        let deadline = Instant::now() + EXIT_TIMEOUT;
        let mut pause = FIRST_REAP_RETRY;
        while !self.has_ended() && Instant::now() < deadline {
            std::thread::sleep(pause);
            pause = LONGEST_REAP_RETRY.min(pause * 2);
        }
    }
}

/// The helper's link to its parent. It becomes readable when the parent asks for a stop, or dies.
pub(super) struct ParentLink(OwnedFd);

/// The reason why a helper's work is over.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum ParentEvent {
    AskedToStop,
    Died,
}

impl ParentLink {
    /// Sleeps until the parent asks for a stop or dies.
    pub(super) fn wait(&self) -> ParentEvent {
        match io::retry_on_intr(|| io::read(&self.0, &mut [0; 1])) {
            Ok(1) => ParentEvent::AskedToStop,
            _ => ParentEvent::Died,
        }
    }
}

impl AsFd for ParentLink {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.0.as_fd()
    }
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use rustix::io::Errno;
    use rustix::pipe::pipe;
    use rustix::process::test_kill_process;

    use super::*;

    /// Runs the calling test again in a process of its own, where no other test can be forked with
    /// it or inherit its descriptors.
    fn alone(test: impl FnOnce()) {
        const MARKER: &str = "BOUNDARY_TEST_ALONE";
        if std::env::var_os(MARKER).is_some() {
            return test();
        }
        let output = Command::new(std::env::current_exe().unwrap())
            .args(["--exact", std::thread::current().name().unwrap()])
            .env(MARKER, "1")
            .output()
            .unwrap();
        let stdout = String::from_utf8_lossy(&output.stdout);
        assert!(stdout.contains("ok. 1 passed"), "{stdout}");
    }

    /// Starts a helper that ignores its parent. It ends by itself only if a test has failed.
    fn start_unresponsive() -> HelperProcess {
        HelperProcess::start(&[], |_| std::thread::sleep(Duration::from_secs(20))).unwrap()
    }

    /// A zombie can still be signalled, so this shows that the process was also reaped.
    fn assert_gone(pid: Pid) {
        assert_eq!(test_kill_process(pid), Err(Errno::SRCH));
    }

    #[test]
    fn a_helper_that_dies_wakes_a_poll_and_is_reaped() {
        alone(|| {
            let mut helper = start_unresponsive();
            assert!(!helper.has_ended());
            signal::send(helper.pid(), Signal::KILL).unwrap();
            let deadline = Instant::now() + Duration::from_secs(10);
            loop {
                let mut poll = Poll::default();
                helper.watch(&mut poll);
                poll.until(deadline).wait();
                assert!(Instant::now() < deadline, "the poll did not wake");
                if helper.has_ended() {
                    break;
                }
            }
            assert_gone(helper.pid());
        });
    }

    #[test]
    fn dropping_a_helper_kills_and_reaps_it() {
        alone(|| {
            let helper = start_unresponsive();
            let pid = helper.pid();
            drop(helper);
            assert_gone(pid);
        });
    }

    #[test]
    fn a_suspended_helper_finishes_its_work_when_it_is_stopped() {
        alone(|| {
            let (reader, writer) = pipe().unwrap();
            let helper = HelperProcess::start(&[writer.as_fd()], |parent| {
                if parent.wait() == ParentEvent::AskedToStop {
                    let _ = io::write(&writer, b"x");
                }
            });
            let helper = helper.unwrap();
            drop(writer);
            let pid = helper.pid();
            signal::send(pid, Signal::STOP).unwrap();
            waitpid(Some(pid), WaitOptions::UNTRACED).unwrap();
            helper.stop();
            assert_gone(pid);
            assert_eq!(io::read(&reader, &mut [0; 1]), Ok(1));
        });
    }

    #[test]
    fn a_helper_that_ignores_a_stop_is_killed() {
        alone(|| {
            let helper = start_unresponsive();
            let pid = helper.pid();
            helper.stop();
            assert_gone(pid);
        });
    }

    #[test]
    fn a_fork_that_drops_the_handle_leaves_the_helper_alone() {
        alone(|| {
            let (reader, writer) = pipe().unwrap();
            let helper = HelperProcess::start(&[writer.as_fd()], |parent| {
                parent.wait();
                let _ = io::write(&writer, b"x");
            });
            let helper = helper.unwrap();
            drop(writer);
            let Forked::Parent(fork) = process::fork().unwrap() else {
                drop(helper);
                process::exit(0)
            };
            waitpid(Some(fork), WaitOptions::empty()).unwrap();
            helper.stop();
            assert_eq!(io::read(&reader, &mut [0; 1]), Ok(1));
        });
    }
}
