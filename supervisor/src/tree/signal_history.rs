//! Remembers which signal each process has had, so that one stop signals each process once.

use std::collections::{BTreeMap, BTreeSet};

use boundary_report::{Leftover, Report};
use boundary_sys::signal::Signal;

use super::proc::{self, Process, ProcessHandle};

pub(super) struct SignalHistory {
    by_pid: BTreeMap<i32, Entry>,
    /// The main process is signalled like the others, but is not reported as a leftover.
    main: Option<i32>,
    /// These signalled processes died of KILL, which a layer above may have sent in our place.
    died_of_kill: BTreeSet<i32>,
}

struct Entry {
    /// The start time tells this process from a later one with the same PID.
    started: u64,
    name: String,
    last_signal: Signal,
}

impl SignalHistory {
    pub(super) fn new(main: Option<i32>) -> Self {
        Self {
            by_pid: BTreeMap::new(),
            main,
            died_of_kill: BTreeSet::new(),
        }
    }

    pub(super) fn has_pid(&self, pid: i32) -> bool {
        self.by_pid.contains_key(&pid)
    }

    pub(super) fn last_signal(&self, process: &Process) -> Option<Signal> {
        match self.by_pid.get(&process.pid) {
            Some(entry) if entry.started == process.started => Some(entry.last_signal),
            _ => None,
        }
    }

    pub(super) fn record(&mut self, process: &Process, signal: Signal) {
        let entry = Entry {
            started: process.started,
            name: process.name.clone(),
            last_signal: signal,
        };
        self.by_pid.insert(process.pid, entry);
    }

    /// Sends KILL, and returns whether it is the first KILL that the process has had.
    pub(super) fn kill(&mut self, handle: &ProcessHandle) -> bool {
        handle.signal(Signal::KILL);
        let is_first = self.last_signal(&handle.process) != Some(Signal::KILL);
        self.record(&handle.process, Signal::KILL);
        is_first
    }

    /// Sends the stop signal to a living process that has had none, and returns whether it did.
    pub(super) fn stop_once(&mut self, handle: &ProcessHandle, signal: Signal) -> bool {
        if !handle.process.is_alive() || self.last_signal(&handle.process).is_some() {
            return false;
        }
        self.record(&handle.process, signal);
        handle.signal(signal);
        handle.follow_up(signal);
        true
    }

    /// Returns whether the caller must send the stop signal to the main process. If so, the signal
    /// is recorded as sent.
    pub(super) fn reserve_stop_for_main(&mut self, signal: Signal) -> bool {
        let Some(pid) = self.main else {
            return true;
        };
        if self.has_pid(pid) {
            return false;
        }
        let started = match ProcessHandle::open(pid) {
            Some(main) => main.process.started,
            None => 0,
        };
        let entry = Entry {
            started,
            name: String::new(),
            last_signal: signal,
        };
        self.by_pid.insert(pid, entry);
        true
    }

    pub(super) fn note_death_by_kill(&mut self, pid: i32) {
        if self.has_pid(pid) {
            self.died_of_kill.insert(pid);
        }
    }

    pub(super) fn add_leftovers_to(&self, report: &mut Report) {
        // Under another namespace's `/proc`, the PIDs that we reap are not those that we signalled.
        let was_killed_from_above = report.escalated && !proc::is_foreign();
        let mut leftovers = Vec::new();
        for (&pid, entry) in &self.by_pid {
            if Some(pid) == self.main {
                continue;
            }
            let ended_by = if was_killed_from_above && self.died_of_kill.contains(&pid) {
                Signal::KILL
            } else {
                entry.last_signal
            };
            let name = entry.name.clone();
            leftovers.push(Leftover { name, ended_by });
        }
        report.add_leftovers(leftovers);
    }
}
