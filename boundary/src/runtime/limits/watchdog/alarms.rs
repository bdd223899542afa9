//! Ends the boundary's poll when an idle tree comes to life, so that it can be sampled less often.

use std::os::fd::OwnedFd;

use boundary_sys::cpu_clock::CpuAlarm;
use boundary_sys::poll::Poll;
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::member::Member;

/// A larger tree gets no alarms, because each counts against the user's limit on pending signals.
const MAX_ALARMS: usize = 64;
/// Only the exits of the newest processes are watched, because each takes a descriptor.
const MAX_WATCHED_EXITS: usize = 8;

/// The alarms miss a process that wakes for a moment and forks, so samples must go on beside them.
pub(super) struct Alarms {
    _timers: Vec<CpuAlarm>,
    /// An exit is too brief for a timer, and is often what makes a shell start its next command.
    exits: Vec<OwnedFd>,
}

impl Alarms {
    /// Sets an alarm for each living member, or returns `None` if that is not possible.
    pub(super) fn set(members: &[Member]) -> Option<Self> {
        if members.len() > MAX_ALARMS {
            return None;
        }
        let mut timers = Vec::new();
        let mut exits = Vec::new();
        for member in members.iter().rev() {
            if member.is_ours || !member.process.is_alive() {
                continue;
            }
            timers.push(member.alarm_when_it_runs()?);
            if exits.len() < MAX_WATCHED_EXITS {
                let pid = Pid::from_raw(member.process.pid)?;
                exits.extend(pidfd_open(pid, PidfdFlags::empty()).ok());
            }
        }
        Some(Self {
            _timers: timers,
            exits,
        })
    }

    /// The timers need no watching, because their signal ends the poll.
    pub(super) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        for exit in &self.exits {
            poll.read(exit);
        }
    }
}
