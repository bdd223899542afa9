//! Enforces the limits of one `exec`, which end that command and spare its boundary.
//!
//! The command's own supervisor samples it. The boundary's cgroup holds all its commands together,
//! and could get no groups below it without moving those that run.

use std::time::Duration;

use boundary_report::{Cause, Enforcement, LimitsReport, Report};
use boundary_supervisor::message::Order;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use rustix::process::getpid;

use super::monitor::UsageMonitor;
use super::watchdog::Watcher;
use crate::spec::Limits;

pub(crate) struct CommandLimits {
    pub(crate) limits: Limits,
    /// This is set once the command has passed one of these limits.
    pub(crate) exceeded: Option<Cause>,
    monitor: UsageMonitor,
}

impl CommandLimits {
    /// Returns `None` if neither limit is set. It notes in the report how they are enforced.
    pub(crate) fn new(
        memory: Option<u64>,
        cpu_time: Option<Duration>,
        report: &mut Report,
    ) -> Option<Self> {
        if memory.is_none() && cpu_time.is_none() {
            return None;
        }
        let own = LimitsReport {
            memory: memory.map(|_| Enforcement::Watchdog),
            pids: None,
            cpus: None,
            cpu_time: cpu_time.map(|_| Enforcement::Watchdog),
        };
        let all = report.limits.get_or_insert(own);
        (all.memory, all.cpu_time) = (own.memory.or(all.memory), own.cpu_time.or(all.cpu_time));

        let limits = Limits {
            memory,
            cpu_time,
            ..Limits::default()
        };
        let mut monitor = UsageMonitor::new(&limits, own);
        monitor.start(Watcher::Supervisor);
        // A supervisor lives only as long as it has children, so any PID can stand for them.
        monitor.follow(vec![getpid()]);
        Some(Self {
            limits,
            exceeded: None,
            monitor,
        })
    }

    pub(crate) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.monitor.watch(None, poll);
    }

    pub(crate) fn check(&mut self, stop_signal: Signal) -> Option<Order> {
        self.monitor.note_possible_orphans();
        let order = self.monitor.check(None, stop_signal)?;
        if let Order::Stop(cause, _) | Order::Kill(cause) = order {
            self.exceeded.get_or_insert(cause);
        }
        Some(order)
    }
}
