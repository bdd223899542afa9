//! The command to be run, and starting it as if its caller had.

mod diagnosis;

use std::ffi::{CStr, CString};
use std::io::Write;
use std::os::fd::{AsFd, BorrowedFd};

use rustix::fs::Mode;
use rustix::process::{self, Gid, Pid, Resource, Rlimit, Uid, WaitOptions};
use rustix::{io, thread};
use serde::{Deserialize, Serialize};

use crate::descriptors::Descriptors;
use boundary_report::{Cause, FAILED, Report};
use boundary_sys::error::{Step, StepError};
use boundary_sys::process::{ExecArgs, PlaceholderLeader, vfork};
use boundary_sys::signals::SignalState;

const EXEC: &str = "run the command";

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    pub argv: Vec<CString>,
    pub env: Vec<CString>,
    /// The names of variables in `env` that are to hold the command's own PID.
    pub own_pid_variables: Vec<String>,
    pub cwd: Option<CString>,
    pub umask: Option<u32>,
    /// The soft limit on open files, where ours differs.
    pub open_files: Option<u64>,
    pub signals: SignalState,
    pub group: Group,
    pub user: Option<Identity>,
}

/// The command's place among process groups. It has its own, so that `kill 0` never reaches the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    #[default]
    Leader,
    /// In a new group that it does not lead, as a script's command does not. Only so can it call `setsid`.
    Member,
    Session,
    /// Leading a session whose terminal is its descriptor 0.
    Terminal,
    /// In this existing group.
    Joining(i32),
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Identity {
    pub uid: u32,
    pub gid: u32,
    pub groups: Vec<u32>,
}

/// Why a command did not start: 125 for our own steps, 126 and 127 as a shell has them.
#[derive(Debug)]
pub struct StartFailure {
    pub status: u8,
    pub message: String,
}

impl From<StepError> for StartFailure {
    fn from(error: StepError) -> Self {
        Self {
            status: FAILED,
            message: error.to_string(),
        }
    }
}

/// What the layer above adds to a command's run. The two `before` steps are taken in the new process, and must not allocate.
pub trait CommandHooks {
    /// Sees the command's descriptors last, and may take some away.
    fn prepare(&mut self, descriptors: &mut Descriptors) -> Result<(), StepError>;
    /// While it still has our privileges.
    fn before_user_change(&self) -> Result<(), StepError>;
    /// Last of all.
    fn before_exec(&self) -> Result<(), StepError>;
    /// The command is running, so whatever those steps needed can go.
    fn entered(&mut self);
    /// A limit that the kernel has enforced by itself.
    fn exceeded_limit(&self) -> Option<Cause>;
    /// Adds figures that only the layer above can know.
    fn account(&self, report: &mut Report);
}

impl Workload {
    /// Returns once the command is running, with our copies of its descriptors closed: its PID, and the group made for it.
    pub fn spawn(
        &self,
        mut descriptors: Descriptors,
        confinement: &dyn CommandHooks,
    ) -> Result<(Pid, Option<Pid>), StartFailure> {
        let program = self.argv.first().ok_or(io::Errno::NOENT).step(EXEC)?;
        descriptors
            .untangle()
            .step("arrange the command's descriptors")?;
        let mut image = ExecArgs::new(program, &self.argv, &self.env);
        let mut own_pid = OwnPid::prepare(self);
        let groups: Vec<_> = self
            .user
            .iter()
            .flat_map(|user| &user.groups)
            .map(|&gid| raw_gid(gid))
            .collect();
        let founder = (self.group == Group::Member)
            .then(PlaceholderLeader::new)
            .transpose()
            .step("make a process group")?;
        let founded = founder.as_ref().map(|founder| founder.pid);

        let mut failure = None;
        let spawned = vfork(image.stack_needed(), &mut || {
            let prepared = self.prepare(founded, &groups, &descriptors, confinement);
            failure = Some(
                prepared
                    .err()
                    .unwrap_or_else(|| StepError::new(EXEC, image.exec(own_pid.fill_in()))),
            );
        });
        drop(founder);

        let child = spawned.step("fork the command")?;
        let Some(failure) = failure else {
            return Ok((
                child,
                founded.or(Some(child).filter(|_| self.group == Group::Leader)),
            ));
        };
        let _ = process::waitpid(Some(child), WaitOptions::empty());
        Err(match &*failure.step {
            EXEC => diagnosis::explain(self, program, &failure),
            CHDIR => diagnosis::explain_cwd(self, failure),
            _ => failure.into(),
        })
    }

    /// Runs in the new process.
    fn prepare(
        &self,
        founder: Option<Pid>,
        groups: &[Gid],
        descriptors: &Descriptors,
        confinement: &dyn CommandHooks,
    ) -> Result<(), StepError> {
        match self.group {
            Group::Leader | Group::Member => process::setpgid(None, founder),
            Group::Joining(group) => process::setpgid(None, Pid::from_raw(group.max(0))),
            Group::Session => process::setsid().map(drop),
            Group::Terminal => process::setsid()
                .and_then(|_| descriptors.get(0).map_or(Ok(()), process::ioctl_tiocsctty)),
        }
        .step("give the command its process group")?;
        confinement.before_user_change()?;
        if let Some(user) = &self.user {
            if let Some(terminal) = descriptors.get(0).filter(|_| self.group == Group::Terminal) {
                let _ = rustix::fs::fchown(terminal, Some(user.uid()), None);
            }
            user.assume(groups, descriptors)?;
        }
        if let Some(cwd) = &self.cwd {
            process::chdir(cwd).step(CHDIR)?;
        }
        if let Some(umask) = self.umask {
            process::umask(Mode::from_raw_mode(umask));
        }
        confinement.before_exec()?;
        descriptors
            .install()
            .step("hand over the command's descriptors")?;
        if let Some(current) = self.open_files {
            let limit = Rlimit {
                current: Some(current),
                ..process::getrlimit(Resource::Nofile)
            };
            process::setrlimit(Resource::Nofile, limit).step("restore the limit on open files")?;
        }
        self.signals.restore();
        Ok(())
    }

    /// `entry` is the whole of `NAME=VALUE`.
    pub fn set_variable(&mut self, name: &[u8], entry: CString) {
        self.env
            .retain(|existing| value_of(existing, name).is_none());
        self.own_pid_variables
            .retain(|variable| variable.as_bytes() != name);
        self.env.push(entry);
    }

    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.env
            .iter()
            .find_map(|entry| value_of(entry, name.as_bytes()))
    }
}

const CHDIR: &str = "enter the working directory";

/// The value in an entry of the environment, if the entry has this name.
pub fn value_of<'a>(entry: &'a CStr, name: &[u8]) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

/// -1 means "unchanged" to the kernel, and so would leave the command with our own identity.
fn raw_gid(gid: u32) -> Gid {
    Gid::from_raw(gid.min(u32::MAX - 1))
}

impl Identity {
    fn uid(&self) -> Uid {
        Uid::from_raw(self.uid.min(u32::MAX - 1))
    }

    fn assume(&self, groups: &[Gid], descriptors: &Descriptors) -> Result<(), StepError> {
        let (uid, gid) = (self.uid(), raw_gid(self.gid));
        if (uid, gid) == (process::geteuid(), process::getegid()) && !uid.is_root() {
            return Ok(());
        }
        (0..=2)
            .filter_map(|number| descriptors.get(number))
            .for_each(|fd| hand_over(fd, uid));
        thread::set_thread_groups(groups).step("set the groups of --user, which takes root")?;
        thread::set_thread_res_gid(gid, gid, gid).step("change to the group of --user")?;
        thread::set_thread_res_uid(uid, uid, uid).step("change to --user")
    }
}

/// `/dev/stdout` opens the file afresh, which only its owner may. Pipes and a container's terminal are ours to give.
fn hand_over(fd: BorrowedFd<'_>, uid: Uid) {
    const PIPEFS_MAGIC: rustix::fs::FsWord = 0x5049_5045;
    let is_pipe =
        rustix::fs::fstatfs(fd).is_ok_and(|file_system| file_system.f_type == PIPEFS_MAGIC);
    if is_pipe || boundary_sys::descriptor::is_terminal_of_init(fd) {
        let _ = rustix::fs::fchown(fd.as_fd(), Some(uid), None);
    }
}

/// Room for the variables that hold the command's PID, which is known only once it is too late to allocate.
struct OwnPid(Vec<(usize, Vec<u8>)>);

impl OwnPid {
    /// The digits of any PID, and a NUL.
    const ROOM: usize = 11;

    fn prepare(workload: &Workload) -> Self {
        let slot = |name: &String| {
            let index = workload
                .env
                .iter()
                .position(|entry| value_of(entry, name.as_bytes()).is_some())?;
            Some((index, [name.as_bytes(), b"=", &[0; Self::ROOM]].concat()))
        };
        Self(workload.own_pid_variables.iter().filter_map(slot).collect())
    }

    fn fill_in(&mut self) -> impl Iterator<Item = (usize, &CStr)> {
        self.0.iter_mut().filter_map(|(index, entry)| {
            let digits = entry.len() - Self::ROOM;
            write!(
                &mut entry[digits..],
                "{}",
                process::getpid().as_raw_nonzero()
            )
            .ok()?;
            Some((*index, CStr::from_bytes_until_nul(entry).ok()?))
        })
    }
}
