//! Prepares the delegated cgroup in which we create ours, and restores it afterwards.

use std::ffi::CString;
use std::fs::read_link;
use std::os::fd::OwnedFd;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use boundary_sys::kernel_file::{words, write};
use rustix::fs::{self, Access, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io;
use rustix::path::Arg;

use super::{cgroup_name, own_cgroup};

const OPEN_FOLDER: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::CLOEXEC);

pub(super) struct ParentCgroup {
    pub(super) folder: OwnedFd,
    path: PathBuf,
    relocation: Option<Relocation>,
}

/// Records that we moved our own processes out of the parent and into a child of it.
///
/// The kernel does not let a cgroup both hold processes and enable controllers for its children.
struct Relocation {
    child_name: String,
    /// We enabled these after the move, and must disable them before we can move back.
    enabled_controllers: Vec<&'static str>,
}

impl ParentCgroup {
    /// Opens the cgroup that `--cgroup-parent` named, or else the one that we are in.
    pub(super) fn open(requested: Option<&Path>) -> Result<Self, StepError> {
        let path = match requested {
            Some(path) => path.to_owned(),
            None => own_cgroup::path_if_delegated()?,
        };
        let step = || format!("use the cgroup {path:?}");
        let folder = fs::open(&path, OPEN_FOLDER, Mode::empty()).step_with(step)?;
        if !own_cgroup::is_cgroup2(&fs::fstatfs(&folder).step_with(step)?) {
            let step = format!("use {path:?}");
            return Err(StepError::because(step, "it is not a cgroup v2"));
        }
        fs::accessat(&folder, ".", Access::WRITE_OK, AtFlags::empty()).step_with(step)?;
        own_cgroup::check_may_move_to(&path).step_with(|| {
            format!("move to {path:?} (boundary itself must start inside what was delegated)")
        })?;
        Ok(Self {
            folder,
            path,
            relocation: None,
        })
    }

    /// Enables those of the `wanted` controllers that are available here, and returns them.
    ///
    /// If our own processes are in the way, they move to a new child named `relocation_name`. The
    /// caller must call [`Self::restore`] even if this fails.
    pub(super) fn enable_controllers(
        &mut self,
        wanted: &[&'static str],
        relocation_name: &str,
    ) -> Result<Vec<&'static str>, StepError> {
        let step = || format!("enable controllers in {:?}", self.path);
        let available = words(&self.folder, "cgroup.controllers").step_with(step)?;
        let enabled = words(&self.folder, "cgroup.subtree_control").step_with(step)?;
        let mut usable = Vec::new();
        let mut to_enable = Vec::new();
        for &controller in wanted {
            if available.iter().any(|name| name == controller) {
                usable.push(controller);
                if !enabled.iter().any(|name| name == controller) {
                    to_enable.push(controller);
                }
            }
        }
        if to_enable.is_empty() {
            return Ok(usable);
        }

        let pids = self.pids_in_the_way().step_with(step)?;
        if !pids.iter().all(|pid| is_own_process(pid)) {
            return Err(StepError::because(step(), "it holds other processes"));
        }
        if !pids.is_empty() {
            self.create_child(relocation_name).step_with(step)?;
            self.relocation = Some(Relocation {
                child_name: relocation_name.to_owned(),
                enabled_controllers: to_enable.clone(),
            });
            let child_procs = format!("{relocation_name}/cgroup.procs");
            for pid in &pids {
                write(&self.folder, &child_procs, pid).step_with(step)?;
            }
        }
        self.write_subtree_control('+', &to_enable)
            .step_with(step)?;
        Ok(usable)
    }

    /// Returns the processes that must leave before controllers can be enabled.
    fn pids_in_the_way(&self) -> std::io::Result<Vec<String>> {
        // The root cgroup may keep its processes. It is the only one without `cgroup.type`.
        let is_root = fs::statat(&self.folder, "cgroup.type", AtFlags::empty()).is_err();
        if is_root {
            return Ok(Vec::new());
        }
        words(&self.folder, "cgroup.procs")
    }

    /// Enables the controllers for our children if `sign` is `+`, and disables them if it is `-`.
    fn write_subtree_control(&self, sign: char, controllers: &[&str]) -> io::Result<()> {
        let changes: String = controllers
            .iter()
            .map(|name| format!("{sign}{name} "))
            .collect();
        write(&self.folder, "cgroup.subtree_control", &changes)
    }

    pub(super) fn create_child(&self, name: &str) -> io::Result<()> {
        fs::mkdirat(&self.folder, name, Mode::from_raw_mode(0o755))
    }

    pub(super) fn remove_child(&self, name: &str) {
        remove_recursively(&self.folder, name);
    }

    /// Removes the cgroups of runs whose processes were all killed at once, as they are with a
    /// PID 1. Call this before reserving a name, which would look abandoned to ourselves.
    pub(super) fn remove_abandoned_children(&self) {
        for name in child_names(&self.folder) {
            let Ok(name) = name.to_str() else { continue };
            if cgroup_name::is_abandoned(&self.folder, name) && self.is_child_empty(name) {
                self.remove_child(name);
            }
        }
    }

    /// Returns whether no process is in the child or below it.
    fn is_child_empty(&self, name: &str) -> bool {
        let events = words(&self.folder, &format!("{name}/cgroup.events")).unwrap_or_default();
        events.chunks(2).any(|pair| pair == ["populated", "0"])
    }

    /// Undoes the relocation of our processes. If there was none, the controllers stay enabled,
    /// because other runs may be using them.
    pub(super) fn restore(&self) {
        let Some(relocation) = &self.relocation else {
            return;
        };
        let _ = self.write_subtree_control('-', &relocation.enabled_controllers);
        // A process outside our PID namespace is listed as 0, and writing 0 only moves the writer.
        // That process moves itself back when it calls this function.
        let child_procs = format!("{}/cgroup.procs", relocation.child_name);
        for pid in words(&self.folder, &child_procs).unwrap_or_default() {
            let _ = write(&self.folder, "cgroup.procs", &pid);
        }
        self.remove_child(&relocation.child_name);
    }
}

/// Returns whether the PID is this process, or the parent that forked it for `--detach` and is
/// waiting to exit.
fn is_own_process(pid: &str) -> bool {
    if pid == std::process::id().to_string() {
        return true;
    }
    if pid != parent_id().to_string() {
        return false;
    }
    let parent_program = read_link(format!("/proc/{pid}/exe"));
    match (parent_program, read_link("/proc/self/exe")) {
        (Ok(parent_program), Ok(own_program)) => parent_program == own_program,
        _ => false,
    }
}

/// Removes a cgroup along with any that the command has created inside it.
fn remove_recursively(parent: &OwnedFd, name: impl Arg + Copy) {
    let Ok(cgroup) = fs::openat(parent, name, OPEN_FOLDER, Mode::empty()) else {
        return;
    };
    for child in child_names(&cgroup) {
        remove_recursively(&cgroup, child.as_c_str());
    }
    let _ = fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
}

/// Lists the cgroups directly inside this one.
fn child_names(cgroup: &OwnedFd) -> Vec<CString> {
    let mut names = Vec::new();
    let Ok(listing) = Dir::read_from(cgroup) else {
        return names;
    };
    for entry in listing.map_while(Result::ok) {
        let name = entry.file_name();
        if entry.file_type() == FileType::Directory && name != c"." && name != c".." {
            names.push(name.to_owned());
        }
    }
    names
}
