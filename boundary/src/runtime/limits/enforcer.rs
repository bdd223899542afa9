//! Carries the limits through a run: the launcher plans them, the boundary process sets them up and
//! checks them, and each command enters them.

use boundary_report::{Cause, Enforcement, LimitsReport, Report, seconds};
use boundary_sandbox::Namespaces;
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::message::Order;
use boundary_supervisor::workload::Workload;
use boundary_sys::error::StepError;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use rustix::process::Pid;

use super::cgroup::Cgroup;
use super::mechanisms;
use super::monitor::UsageMonitor;
use super::pids::PidsFallback;
use super::watchdog::Watcher;
use crate::error::{Result, refuse};
use crate::spec::Limits;

const MIN_MEMORY_BYTES: u64 = 1 << 20;

pub(crate) struct LimitEnforcer {
    pub(crate) limits: Limits,
    mechanisms: LimitsReport,
    cgroup: Option<Cgroup>,
    /// It is present if `--pids` is set and no cgroup counts processes.
    pids_fallback: Option<PidsFallback>,
    monitor: UsageMonitor,
}

impl LimitEnforcer {
    /// Decides how to enforce the limits, or returns `None` if none is set. The launcher calls this.
    pub(crate) fn plan(limits: Limits, workload: &Workload) -> Result<Option<Self>> {
        if limits == Limits::default() {
            return Ok(None);
        }
        check_memory_limit(limits.memory)?;
        let cgroup = mechanisms::find_cgroup(&limits)?;
        let mechanisms = mechanisms::choose(&limits, cgroup.as_ref());
        let pids_fallback = match (limits.pids, mechanisms.pids) {
            (Some(limit), None) => Some(PidsFallback::new(limit, workload)),
            _ => None,
        };
        let monitor = UsageMonitor::new(&limits, mechanisms);
        Ok(Some(Self {
            limits,
            mechanisms,
            cgroup,
            pids_fallback,
            monitor,
        }))
    }

    /// Puts the limits in force, and returns the mechanism of each.
    ///
    /// The boundary process must call this before the sandbox makes `/proc` read-only.
    pub(crate) fn build(
        &mut self,
        namespaces: &Namespaces,
        is_sandboxed: bool,
    ) -> Result<LimitsReport, StepError> {
        if let Some(cgroup) = &mut self.cgroup {
            cgroup.create(&self.limits)?;
        }
        if let Some(fallback) = &mut self.pids_fallback {
            self.mechanisms.pids = Some(fallback.set_up(namespaces, is_sandboxed)?);
        }
        self.monitor.start(Watcher::Boundary);
        Ok(self.mechanisms)
    }

    /// Returns whether `--pids` is an rlimit, which counts every process of the user.
    pub(crate) fn uses_rlimit(&self) -> bool {
        self.mechanisms.pids == Some(Enforcement::Rlimit)
    }

    /// Subjects the calling process to the limits. A command calls this before it changes its user.
    pub(crate) fn enter(&self) -> Result<(), StepError> {
        if let Some(cgroup) = &self.cgroup {
            cgroup.join()?;
        }
        if let Some(fallback) = &self.pids_fallback {
            fallback.apply_rlimit()?;
        }
        Ok(())
    }

    /// Fails if the limits do not bind the current user. A command calls this after it has changed
    /// its user.
    pub(crate) fn check_user(&self) -> Result<(), StepError> {
        match &self.pids_fallback {
            Some(fallback) => fallback.check_user(),
            None => Ok(()),
        }
    }

    /// Notes the children of the boundary process, which calls this before each poll.
    pub(crate) fn follow(&mut self, children: Vec<Pid>) {
        self.monitor.follow(children);
    }

    /// Keeps the memory behind a client's descriptors from counting as the tree's.
    pub(crate) fn note_inherited(&mut self, descriptors: &Descriptors) {
        self.monitor.note_inherited(descriptors);
    }

    /// Makes the poll return when [`Self::check`] has something to do.
    pub(crate) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.monitor.watch(self.cgroup.as_ref(), poll);
    }

    /// Returns the order to give if the tree has exceeded a limit. The boundary process calls this
    /// after each poll.
    pub(crate) fn check(&mut self, stop_signal: Signal) -> Option<Order> {
        self.monitor.check(self.cgroup.as_ref(), stop_signal)
    }

    /// Returns the limit for which the kernel has killed a process, if it has.
    pub(crate) fn exceeded_in_kernel(&self) -> Option<Cause> {
        if self.cgroup.as_ref()?.has_run_out_of_memory() {
            return Some(Cause::MemoryLimit);
        }
        None
    }

    /// Returns how many forks `--pids` has refused, if a cgroup counts them.
    pub(crate) fn refused_forks(&self) -> Option<u64> {
        self.cgroup.as_ref()?.refused_forks()
    }

    /// Replaces the report's CPU time with the cgroup's, which also counts unreaped processes.
    pub(crate) fn account(&self, report: &mut Report) {
        if let Some(cgroup) = &self.cgroup
            && let Some(cpu_time) = cgroup.cpu_time()
        {
            report.cpu_seconds = seconds(cpu_time);
        }
    }

    /// Removes the cgroup. The last of our processes calls this once the tree is gone.
    pub(crate) fn clean_up(&self) {
        if let Some(cgroup) = &self.cgroup {
            cgroup.remove();
        }
    }
}

pub(crate) fn check_memory_limit(limit: Option<u64>) -> Result<()> {
    if limit.is_some_and(|bytes| bytes < MIN_MEMORY_BYTES) {
        refuse!("--memory: no program starts in less than 1M; a size without a unit is in bytes");
    }
    Ok(())
}
