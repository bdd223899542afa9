//! A cgroup v2 group of our own, inside one that was delegated to us.

use std::fs::File;
use std::os::fd::{AsFd, OwnedFd};
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::time::{ClockId, clock_gettime};

use super::Limits;
use super::delegation::Delegated;
use boundary_sys::kernel_file::write;

const CPU_PERIOD_MICROS: f64 = 100_000.0;

/// The place for our group. The launcher finds it and the boundary makes the group, so either can remove it.
pub struct Cgroup {
    parent: Delegated,
    name: String,
    pub controllers: Vec<&'static str>,
    group: Option<Group>,
}

struct Group {
    procs: OwnedFd,
    cpu_stat: File,
    /// With those of the groups inside.
    memory_events: Option<File>,
    /// Since Linux 5.3.
    own_memory_events: Option<File>,
}

impl Cgroup {
    /// With as many of the `wanted` controllers as the parent has.
    pub fn find(given: Option<&Path>, wanted: &[&'static str]) -> Result<Self, StepError> {
        // PIDs repeat across namespaces.
        let now = clock_gettime(ClockId::Monotonic);
        let name = format!(
            "boundary-{}-{}{:09}",
            std::process::id(),
            now.tv_sec,
            now.tv_nsec
        );
        let mut parent = Delegated::open(given)?;
        let controllers = parent
            .hand_down(wanted, format!("{name}.layers"))
            .inspect_err(|_| parent.restore())?;
        Ok(Self {
            parent,
            name,
            controllers,
            group: None,
        })
    }

    pub fn has(&self, controller: &str) -> bool {
        self.controllers.contains(&controller)
    }

    pub fn create(&mut self, limits: &Limits) -> Result<(), StepError> {
        match self.parent.make(&self.name) {
            // By a boundary that then had to fall back.
            Err(Errno::EXIST) => {}
            made => made.step("make a cgroup")?,
        }
        let file = |name: &str| format!("{}/{name}", self.name);
        let set = |name, value: String| {
            write(&self.parent.folder, &file(name), &value)
                .step_with(|| format!("set the cgroup's {name}"))
        };
        if let Some(bytes) = limits.memory.filter(|_| self.has("memory")) {
            set("memory.max", bytes.to_string())?;
            // Otherwise the limit would only send the tree to swap.
            set("memory.swap.max", "0".into()).or_else(|error| {
                if error.is(Errno::NOENT) {
                    Ok(())
                } else {
                    Err(error)
                }
            })?;
        }
        limits
            .pids
            .filter(|_| self.has("pids"))
            .map(|pids| set("pids.max", pids.to_string()))
            .transpose()?;
        let quota = |cpus: f64| format!("{:.0} {CPU_PERIOD_MICROS}", cpus * CPU_PERIOD_MICROS);
        limits
            .cpus
            .filter(|_| self.has("cpu"))
            .map(|cpus| set("cpu.max", quota(cpus)))
            .transpose()?;
        let open = |name, access| {
            fs::openat(
                &self.parent.folder,
                file(name),
                access | OFlags::CLOEXEC,
                Mode::empty(),
            )
            .step("open the cgroup")
        };
        self.group = Some(Group {
            procs: open("cgroup.procs", OFlags::WRONLY)?,
            cpu_stat: open("cpu.stat", OFlags::RDONLY)?.into(),
            memory_events: self
                .has("memory")
                .then(|| open("memory.events", OFlags::RDONLY))
                .transpose()?
                .map(File::from),
            own_memory_events: open("memory.events.local", OFlags::RDONLY)
                .ok()
                .map(File::from),
        });
        Ok(())
    }

    /// In the command's process.
    pub fn join(&self) -> Result<(), StepError> {
        let joined = self
            .group
            .iter()
            .try_for_each(|group| io::write(&group.procs, b"0").map(drop));
        joined.step("join the cgroup")
    }

    /// It is ready, with `PRI`, when its counts have changed since it was last read.
    pub fn memory_events(&self) -> Option<&impl AsFd> {
        self.group.as_ref()?.memory_events.as_ref()
    }

    /// Whether the kernel has killed for this group's limit, rather than for the machine's or an inner group's.
    pub fn has_run_out_of_memory(&self) -> bool {
        let Some(Group {
            memory_events: Some(events),
            own_memory_events,
            ..
        }) = &self.group
        else {
            return false;
        };
        count(events, "oom_kill") > 0
            && count(own_memory_events.as_ref().unwrap_or(events), "oom") > 0
    }

    pub fn cpu_time(&self) -> Option<Duration> {
        self.group
            .as_ref()
            .map(|group| Duration::from_micros(count(&group.cpu_stat, "usage_usec")))
    }

    /// Once the tree is gone, by the last layer. Repeating it is harmless.
    pub fn remove(&self) {
        self.parent.remove(&self.name);
        self.parent.restore();
    }
}

fn count(file: &File, key: &str) -> u64 {
    let mut bytes = [0; 1024];
    let length = file.read_at(&mut bytes, 0).unwrap_or(0);
    let text = String::from_utf8_lossy(&bytes[..length]);
    text.lines()
        .find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.parse().ok())
        .unwrap_or(0)
}
