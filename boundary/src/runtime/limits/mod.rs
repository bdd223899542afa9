//! Limits on a whole tree. Only the commands are held to them, so the layers outlive whatever those use up.

mod cgroup;
mod delegation;
mod pids;
mod watchdog;

use std::time::{Duration, Instant};

use boundary_report::seconds;
use boundary_report::{Cause, Enforcement, LimitsReport, Report};
use boundary_supervisor::message::Order;
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::error::{Step, StepError};
use boundary_sys::namespace::OwnNamespace;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use rustix::event::PollFlags;
use rustix::io::Errno;
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};

use self::cgroup::Cgroup;
use self::watchdog::Sample;
use crate::error::{Result, refuse};
use crate::runtime::containment::ContainmentChoice;
use crate::spec::Limits;

const LEAST_MEMORY: u64 = 1 << 20;
/// The boundary and the supervisor.
const INNER_LAYERS: u64 = 2;
const SAMPLE_INTERVAL: Duration = Duration::from_millis(20);
pub const HOW_TO_DELEGATE: &str = "start it under `systemd-run --user --scope -p Delegate=yes` (as root, without `--user`), \
     or name a delegated group with --cgroup-parent";

pub struct LimitEnforcer {
    pub limits: Limits,
    cgroup: Option<Cgroup>,
    means: LimitsReport,
    /// The user whose processes `RLIMIT_NPROC` would count.
    uid: u32,
    /// How many of those are not the command's.
    others: u64,
    /// The PIDs in the namespace that one command needs besides its processes'.
    spare_pids: u64,
    process_limit: Option<u64>,
    next_sample: Option<Instant>,
    has_fired: bool,
}

#[derive(Default)]
struct Usage {
    memory: Option<u64>,
    cpu_time: Option<Duration>,
}

impl LimitEnforcer {
    /// In the launcher. `None` if nothing is limited.
    pub fn plan(limits: Limits, workload: &Workload) -> Result<Option<Self>> {
        if limits == Limits::default() {
            return Ok(None);
        }
        if limits.memory.is_some_and(|bytes| bytes < LEAST_MEMORY) {
            refuse!(
                "--memory: no program starts in less than 1M; a size without a unit is in bytes"
            );
        }
        let wanted = [
            ("memory", limits.memory.is_some()),
            ("pids", limits.pids.is_some()),
            ("cpu", limits.cpus.is_some()),
        ];
        let wanted: Vec<_> = wanted
            .into_iter()
            .filter(|(_, is_wanted)| *is_wanted)
            .map(|(name, _)| name)
            .collect();
        let cgroup = match Cgroup::find(limits.cgroup_parent.as_deref(), &wanted) {
            Err(error) if limits.cgroup_parent.is_some() => refuse!("--cgroup-parent: {error}"),
            Err(error) if limits.cpus.is_some() => {
                refuse!("only a cgroup can enforce --cpus: {error}; {HOW_TO_DELEGATE}")
            }
            found => found.ok(),
        };
        let has = |controller| cgroup.as_ref().is_some_and(|cgroup| cgroup.has(controller));
        if limits.cpus.is_some() && !has("cpu") {
            if let Some(cgroup) = cgroup {
                cgroup.remove();
            }
            refuse!(
                "only a cgroup can enforce --cpus, and the cpu controller is not delegated; {HOW_TO_DELEGATE}"
            );
        }
        let or_watchdog = |has_cgroup| {
            if has_cgroup {
                Enforcement::Cgroup
            } else {
                Enforcement::Watchdog
            }
        };
        let means = LimitsReport {
            memory: limits.memory.map(|_| or_watchdog(has("memory"))),
            pids: limits
                .pids
                .filter(|_| has("pids"))
                .map(|_| Enforcement::Cgroup),
            cpus: limits.cpus.map(|_| Enforcement::Cgroup),
            cpu_time: limits.cpu_time.map(|_| or_watchdog(cgroup.is_some())),
        };
        let uid = workload
            .user
            .as_ref()
            .map_or(geteuid().as_raw(), |user| user.uid);
        let others = if limits.pids.is_some() && means.pids.is_none() && uid != 0 {
            pids::threads_of(uid)
        } else {
            0
        };
        let spare_pids =
            1 + u64::from(!workload.argv.is_empty() && workload.group == Group::Member);
        Ok(Some(Self {
            limits,
            cgroup,
            means,
            uid,
            others,
            spare_pids,
            process_limit: None,
            next_sample: None,
            has_fired: false,
        }))
    }

    /// In the boundary, before the sandbox makes `/proc` read-only.
    pub fn build(&mut self, choice: &ContainmentChoice) -> Result<LimitsReport, StepError> {
        self.cgroup
            .iter_mut()
            .try_for_each(|cgroup| cgroup.create(&self.limits))?;
        if let Some(pids) = self.limits.pids.filter(|_| self.means.pids.is_none()) {
            self.means.pids = Some(self.limit_pids_otherwise(pids, choice)?);
        }
        let is_sampled =
            self.limits.cpu_time.is_some() || self.means.memory == Some(Enforcement::Watchdog);
        self.next_sample = is_sampled.then(|| Instant::now() + SAMPLE_INTERVAL);
        Ok(self.means)
    }

    fn limit_pids_otherwise(
        &mut self,
        pids: u64,
        choice: &ContainmentChoice,
    ) -> Result<Enforcement, StepError> {
        let namespace = OwnNamespace::claim().filter(|_| choice.has_namespaces());
        if namespace
            .is_some_and(|namespace| pids::narrow_namespace(namespace, pids + self.spare_pids))
        {
            return Ok(Enforcement::PidMax);
        }
        if self.uid == 0 {
            let step = "enforce --pids on root without a delegated cgroup, --user, or a PID namespace on Linux 6.14";
            return Err(StepError::new(step, Errno::OPNOTSUPP));
        }
        let layers = if self.uid == geteuid().as_raw() {
            INNER_LAYERS
        } else {
            0
        };
        let counts_apart = choice.has_user_namespace() && pids::user_namespaces_count_apart();
        self.process_limit = Some(pids + layers + if counts_apart { 0 } else { self.others });
        Ok(Enforcement::Rlimit)
    }

    /// In the command's process.
    pub fn enter(&self) -> Result<(), StepError> {
        self.cgroup.iter().try_for_each(Cgroup::join)?;
        let limit = self
            .process_limit
            .map(|limit| limit.min(getrlimit(Resource::Nproc).current.unwrap_or(limit)));
        limit
            .map_or(Ok(()), |_| {
                setrlimit(
                    Resource::Nproc,
                    Rlimit {
                        current: limit,
                        maximum: limit,
                    },
                )
            })
            .step("limit the processes")
    }

    /// In the command's process, once it has its user. An rlimit was worked out for one user, and binds no other.
    pub fn check_user(&self) -> Result<(), StepError> {
        let escapes = self.process_limit.is_some() && geteuid().as_raw() != self.uid;
        if escapes { Err(Errno::PERM) } else { Ok(()) }
            .step("hold another user to --pids without a cgroup")
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        poll.until(self.next_sample);
        if let Some(events) = self
            .cgroup
            .as_ref()
            .and_then(Cgroup::memory_events)
            .filter(|_| !self.has_fired)
        {
            poll.watch(events, PollFlags::PRI);
        }
    }

    pub fn exceeded_in_kernel(&self) -> Option<Cause> {
        self.cgroup
            .as_ref()
            .is_some_and(Cgroup::has_run_out_of_memory)
            .then_some(Cause::MemoryLimit)
    }

    /// In the boundary: what is to be done about the tree's use so far.
    pub fn check(&mut self, stop_signal: Signal) -> Option<Order> {
        let exceeded_in_kernel = self.exceeded_in_kernel();
        let is_due = self.next_sample.is_some_and(|due| due <= Instant::now());
        let Usage { memory, cpu_time } = if is_due {
            self.sample()
        } else {
            Usage::default()
        };
        let cause = match (
            memory.zip(self.limits.memory),
            cpu_time.zip(self.limits.cpu_time),
        ) {
            // Nothing holds it back during the grace, so one that goes on growing gets no more of that.
            (Some((used, limit)), _) if self.has_fired && used / 2 > limit => {
                self.next_sample = None;
                return Some(Order::Kill(Cause::MemoryLimit));
            }
            _ if self.has_fired => return None,
            (Some((used, limit)), _) if used > limit => Cause::MemoryLimit,
            (_, Some((used, limit))) if used >= limit => {
                exceeded_in_kernel.unwrap_or(Cause::CpuLimit)
            }
            _ => exceeded_in_kernel?,
        };
        self.has_fired = true;
        Some(Order::Stop(cause, stop_signal))
    }

    /// Measures what the kernel does not enforce, and sets the time to do so again.
    fn sample(&mut self) -> Usage {
        let began = Instant::now();
        let is_watchdogs = |means| means == Some(Enforcement::Watchdog);
        let sample = (is_watchdogs(self.means.memory) || is_watchdogs(self.means.cpu_time))
            .then(Sample::take);
        let memory_limit = self
            .limits
            .memory
            .filter(|_| is_watchdogs(self.means.memory));
        let memory = sample
            .as_ref()
            .zip(memory_limit)
            .map(|(sample, limit)| sample.memory_against(limit));
        let cpu_time = self
            .cgroup
            .as_ref()
            .and_then(Cgroup::cpu_time)
            .or(sample.map(|sample| sample.cpu_time));
        // However large the tree, at most a tenth of one core goes into watching it.
        self.next_sample = Some(
            Instant::now() + (began.elapsed() * 9).clamp(SAMPLE_INTERVAL, Duration::from_secs(1)),
        );
        Usage { memory, cpu_time }
    }

    pub fn account(&self, report: &mut Report) {
        report.cpu_seconds = self
            .cgroup
            .as_ref()
            .and_then(Cgroup::cpu_time)
            .map_or(report.cpu_seconds, seconds);
    }

    pub fn clean_up(&self) {
        if let Some(cgroup) = &self.cgroup {
            cgroup.remove();
        }
    }
}

/// The controllers that a limit could use here, for `doctor`.
pub fn try_cgroup() -> Result<Vec<&'static str>> {
    let mut cgroup = Cgroup::find(None, &["memory", "pids", "cpu"])?;
    let created = cgroup.create(&Limits::default());
    cgroup.remove();
    Ok(created.map(|()| cgroup.controllers)?)
}
