//! The cgroup in which we may make our own: which it is, how it comes to hand controllers down, and undoing that.

use std::ffi::CStr;
use std::fs::read_link;
use std::os::fd::OwnedFd;
use std::os::unix::process::parent_id;
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, Access, AtFlags, Dir, FileType, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::path::Arg;

use boundary_sys::kernel_file::{read, words, write};

const MOUNT: &str = "/sys/fs/cgroup";
const CGROUP2_MAGIC: fs::FsWord = 0x6367_7270;
const FOLDER: OFlags = OFlags::RDONLY
    .union(OFlags::DIRECTORY)
    .union(OFlags::CLOEXEC);

pub struct Delegated {
    pub folder: OwnedFd,
    path: PathBuf,
    aside: Option<Aside>,
}

/// A group that has processes cannot hand controllers down, so the layers may have to move to one inside it.
struct Aside {
    name: String,
    /// Those that we enabled from there.
    controllers: Vec<&'static str>,
}

impl Delegated {
    /// The one that the user named, or else our own.
    pub fn open(given: Option<&Path>) -> Result<Self, StepError> {
        let path = given
            .map_or_else(own_if_delegated, |given| Ok(given.into()))
            .step("find a delegated cgroup v2")?;
        let step = || format!("use the cgroup {path:?}");
        let folder = fs::open(&path, FOLDER, Mode::empty()).step_with(step)?;
        if fs::fstatfs(&folder).step_with(step)?.f_type != CGROUP2_MAGIC {
            return Err(StepError::new(
                format!("use {path:?}, which is not a cgroup v2"),
                Errno::INVAL,
            ));
        }
        fs::accessat(&folder, ".", Access::WRITE_OK, AtFlags::empty()).step_with(step)?;
        may_move_to(&path).step_with(|| {
            format!("move to {path:?} (boundary itself must start inside what was delegated)")
        })?;
        Ok(Self {
            folder,
            path,
            aside: None,
        })
    }

    /// Enables those of the `wanted` controllers that it has for the groups inside, and returns them.
    pub fn hand_down(
        &mut self,
        wanted: &[&'static str],
        aside: String,
    ) -> Result<Vec<&'static str>, StepError> {
        let step = || format!("enable controllers in {:?}", self.path);
        let listed = |file| words(&self.folder, file).step_with(step);
        let (available, enabled) = (
            listed("cgroup.controllers")?,
            listed("cgroup.subtree_control")?,
        );
        let is_in = |list: &[String], name: &str| list.iter().any(|listed| listed == name);
        let usable: Vec<_> = wanted
            .iter()
            .copied()
            .filter(|name| is_in(&available, name))
            .collect();
        let lacking: Vec<_> = usable
            .iter()
            .copied()
            .filter(|name| !is_in(&enabled, name))
            .collect();
        if lacking.is_empty() {
            return Ok(usable);
        }
        let is_root = fs::statat(&self.folder, "cgroup.type", AtFlags::empty()).is_err();
        let members = if is_root {
            Vec::new()
        } else {
            listed("cgroup.procs")?
        };
        if !members.iter().all(|member| is_ours(member)) {
            return Err(StepError::new(
                format!("{}, which holds other processes", step()),
                Errno::BUSY,
            ));
        }
        if !members.is_empty() {
            self.make(&aside).step_with(step)?;
            let procs = format!("{aside}/cgroup.procs");
            self.aside = Some(Aside {
                name: aside,
                controllers: lacking.clone(),
            });
            members
                .iter()
                .try_for_each(|member| write(&self.folder, &procs, member))
                .step_with(step)?;
        }
        self.switch('+', &lacking).step_with(step).map(|()| usable)
    }

    fn switch(&self, sign: char, controllers: &[&str]) -> io::Result<()> {
        let changes: String = controllers
            .iter()
            .map(|name| format!("{sign}{name} "))
            .collect();
        write(&self.folder, "cgroup.subtree_control", &changes)
    }

    pub fn make(&self, name: &str) -> io::Result<()> {
        fs::mkdirat(&self.folder, name, Mode::from_raw_mode(0o755))
    }

    pub fn remove(&self, name: &str) {
        remove_group(&self.folder, name);
    }

    /// Moves the layers back. Where they never had to move, the controllers stay on: other runs may be using them.
    pub fn restore(&self) {
        let Some(Aside { name, controllers }) = &self.aside else {
            return;
        };
        let _ = self.switch('-', controllers);
        // One outside our PID namespace is listed as 0, which means ourselves. It will come here itself.
        for member in words(&self.folder, &format!("{name}/cgroup.procs")).unwrap_or_default() {
            let _ = write(&self.folder, "cgroup.procs", &member);
        }
        self.remove(name);
    }
}

/// Ourselves, or the process that forked us for `--detach` and is waiting to exit.
fn is_ours(pid: &str) -> bool {
    let program = |pid| read_link(format!("/proc/{pid}/exe")).ok();
    pid == std::process::id().to_string()
        || (pid == parent_id().to_string()
            && program(pid).is_some_and(|theirs| Some(theirs) == program("self")))
}

/// The command may have made groups of its own inside.
fn remove_group(parent: &OwnedFd, name: impl Arg + Copy) {
    if let Ok(group) = fs::openat(parent, name, FOLDER, Mode::empty()) {
        let entries: Vec<_> = Dir::read_from(&group)
            .into_iter()
            .flatten()
            .map_while(Result::ok)
            .collect();
        let folders = entries
            .iter()
            .filter(|entry| entry.file_type() == FileType::Directory);
        let inner = folders
            .map(|entry| entry.file_name())
            .filter(|name| ![c".", c".."].contains(name));
        inner.for_each(|name: &CStr| remove_group(&group, name));
        let _ = fs::unlinkat(parent, name, AtFlags::REMOVEDIR);
    }
}

fn own() -> std::io::Result<PathBuf> {
    let membership = read(fs::CWD, "/proc/self/cgroup")?;
    let own = membership
        .lines()
        .find_map(|line| line.strip_prefix("0::/"))
        .ok_or(Errno::NOENT)?;
    if fs::statfs(MOUNT)?.f_type == CGROUP2_MAGIC {
        Ok(Path::new(MOUNT).join(own))
    } else {
        Err(Errno::OPNOTSUPP.into())
    }
}

/// For an ordinary user, being able to write to it is the delegation. Root can write to any, so systemd must say so.
fn own_if_delegated() -> std::io::Result<PathBuf> {
    let own = own()?;
    let is_marked = || {
        ["trusted.delegate", "user.delegate"]
            .into_iter()
            .any(|mark| fs::getxattr(&own, mark, &mut [0; 8]).is_ok())
    };
    let is_systemds = rustix::process::geteuid().is_root()
        && Path::new("/run/systemd/system").exists()
        && !is_marked();
    if is_systemds {
        Err(Errno::PERM.into())
    } else {
        Ok(own)
    }
}

/// The kernel asks for the right to the group above both ends of a move. Asking now spares a `hold` that could run nothing.
fn may_move_to(group: &Path) -> io::Result<()> {
    let (Ok(own), Ok(group)) = (own(), group.canonicalize()) else {
        return Ok(());
    };
    let above_both = own
        .ancestors()
        .find(|above| above.starts_with(MOUNT) && group.starts_with(above));
    above_both.map_or(Ok(()), |above| {
        fs::access(above.join("cgroup.procs"), Access::WRITE_OK)
    })
}
