//! Creates the cgroup v2 that holds the commands, sets its limits and reads its counters.

use std::fs::File;
use std::os::unix::fs::FileExt;
use std::path::Path;
use std::time::Duration;

use boundary_sys::error::{Step, StepError};
use boundary_sys::kernel_file;
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};

use super::cgroup_name::{self, LAYERS_SUFFIX};
use super::parent_cgroup::ParentCgroup;
use crate::error::Result;
use crate::spec::Limits;

const CPU_PERIOD_MICROS: f64 = 100_000.0;

/// The launcher chooses this cgroup's place and the boundary process creates it. Both therefore
/// know where it is, and whichever outlives the other can remove it.
pub(super) struct Cgroup {
    parent: ParentCgroup,
    name: String,
    controllers: Vec<&'static str>,
    /// It is `None` until [`Cgroup::create`] has run in this process or in an ancestor.
    files: Option<CgroupFiles>,
}

/// These files stay open because the sandbox may hide the cgroup or make it read-only.
struct CgroupFiles {
    procs: File,
    cpu_stat: File,
    /// Its counters include the cgroups below ours.
    memory_events: Option<File>,
    /// Its counters are for our cgroup alone. Linux has it since 5.3.
    local_memory_events: Option<File>,
    pids_events: Option<File>,
}

impl Cgroup {
    /// Chooses the cgroup's place, and enables as many of the `wanted` controllers as are available.
    pub(super) fn prepare(
        requested_parent: Option<&Path>,
        wanted: &[&'static str],
    ) -> Result<Self, StepError> {
        let mut parent = ParentCgroup::open(requested_parent)?;
        parent.remove_abandoned_children();
        let name = cgroup_name::reserve(&parent.folder);
        match parent.enable_controllers(wanted, &format!("{name}{LAYERS_SUFFIX}")) {
            Ok(controllers) => Ok(Self {
                parent,
                name,
                controllers,
                files: None,
            }),
            Err(error) => {
                parent.restore();
                Err(error)
            }
        }
    }

    pub(super) fn has_controller(&self, controller: &str) -> bool {
        self.controllers.contains(&controller)
    }

    /// Creates the cgroup, and sets each limit for which it has the controller.
    pub(super) fn create(&mut self, limits: &Limits) -> Result<(), StepError> {
        match self.parent.create_child(&self.name) {
            // An earlier attempt created it, and then had to fall back to a weaker containment.
            Err(Errno::EXIST) => {}
            result => result.step("make a cgroup")?,
        }
        self.set_limits(limits)?;
        self.files = Some(self.open_files().step("open the cgroup")?);
        Ok(())
    }

    fn set_limits(&self, limits: &Limits) -> Result<(), StepError> {
        if let Some(bytes) = limits.memory
            && self.has_controller("memory")
        {
            self.set("memory.max", &bytes.to_string())?;
            // With swap allowed, the limit would only push the tree into it. The file is missing if
            // the kernel does not account for swap.
            match self.set("memory.swap.max", "0") {
                Err(error) if error.is(Errno::NOENT) => {}
                result => result?,
            }
        }
        if let Some(pids) = limits.pids
            && self.has_controller("pids")
        {
            self.set("pids.max", &pids.to_string())?;
        }
        if let Some(cpus) = limits.cpus
            && self.has_controller("cpu")
        {
            let quota_micros = cpus * CPU_PERIOD_MICROS;
            self.set("cpu.max", &format!("{quota_micros:.0} {CPU_PERIOD_MICROS}"))?;
        }
        Ok(())
    }

    fn set(&self, file_name: &str, value: &str) -> Result<(), StepError> {
        let path = format!("{}/{file_name}", self.name);
        kernel_file::write(&self.parent.folder, &path, value)
            .step_with(|| format!("set the cgroup's {file_name}"))
    }

    fn open_files(&self) -> io::Result<CgroupFiles> {
        let procs = self.open("cgroup.procs", OFlags::WRONLY)?;
        let cpu_stat = self.open("cpu.stat", OFlags::RDONLY)?;
        let memory_events = if self.has_controller("memory") {
            Some(self.open("memory.events", OFlags::RDONLY)?)
        } else {
            None
        };
        Ok(CgroupFiles {
            procs,
            cpu_stat,
            memory_events,
            local_memory_events: self.open("memory.events.local", OFlags::RDONLY).ok(),
            pids_events: self.open("pids.events", OFlags::RDONLY).ok(),
        })
    }

    fn open(&self, file_name: &str, access: OFlags) -> io::Result<File> {
        let path = format!("{}/{file_name}", self.name);
        let flags = access | OFlags::CLOEXEC;
        Ok(fs::openat(&self.parent.folder, path, flags, Mode::empty())?.into())
    }

    /// Moves the calling process into the cgroup. It allocates nothing, so a `vfork` child may
    /// call it.
    pub(super) fn join(&self) -> Result<(), StepError> {
        if let Some(files) = &self.files {
            io::write(&files.procs, b"0").step("join the cgroup")?;
        }
        Ok(())
    }

    /// Returns a file that polls as `PRI` when its counters have changed since it was last read.
    pub(super) fn memory_events(&self) -> Option<&File> {
        self.files.as_ref()?.memory_events.as_ref()
    }

    /// Returns whether the kernel has killed a process for this cgroup's limit, as opposed to the
    /// machine's or that of a cgroup below ours.
    pub(super) fn has_run_out_of_memory(&self) -> bool {
        let Some(files) = &self.files else {
            return false;
        };
        let Some(events) = &files.memory_events else {
            return false;
        };
        let local_events = files.local_memory_events.as_ref().unwrap_or(events);
        read_counter(events, "oom_kill") > 0 && read_counter(local_events, "oom") > 0
    }

    pub(super) fn refused_forks(&self) -> Option<u64> {
        Some(read_counter(
            self.files.as_ref()?.pids_events.as_ref()?,
            "max",
        ))
    }

    /// Returns the CPU time of every process that has been in the cgroup.
    pub(super) fn cpu_time(&self) -> Option<Duration> {
        let micros = read_counter(&self.files.as_ref()?.cpu_stat, "usage_usec");
        Some(Duration::from_micros(micros))
    }

    /// Removes the cgroup, which must be empty, and restores its parent. A second call is harmless.
    pub(super) fn remove(&self) {
        self.parent.remove_child(&self.name);
        self.parent.restore();
    }
}

/// Creates and removes a cgroup, and returns the controllers that it had. `doctor` reports them.
pub(crate) fn try_cgroup() -> Result<Vec<&'static str>> {
    let mut cgroup = Cgroup::prepare(None, &["memory", "pids", "cpu"])?;
    let created = cgroup.create(&Limits::default());
    cgroup.remove();
    created?;
    Ok(cgroup.controllers)
}

/// Returns the value for `key` in a file of `key value` lines, or 0 if it cannot be read.
fn read_counter(file: &File, key: &str) -> u64 {
    let mut buffer = [0; 1024];
    let length = file.read_at(&mut buffer, 0).unwrap_or(0);
    for line in String::from_utf8_lossy(&buffer[..length]).lines() {
        if let Some((name, value)) = line.split_once(' ')
            && name == key
        {
            return value.parse().unwrap_or(0);
        }
    }
    0
}
