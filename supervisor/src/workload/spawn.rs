//! Starts a command with `vfork`.
//!
//! The child shares our memory until it calls `exec`, so it must not allocate. Whatever it needs is
//! built beforehand, and it reports a failure as a fixed text and an errno.

use std::ffi::CStr;

use boundary_sys::error::{Step, StepError};
use boundary_sys::process::{ExecArgs, PlaceholderLeader, group_of, vfork};
use rustix::fs::{CWD, Mode, OFlags, ResolveFlags, openat2};
use rustix::io;
use rustix::process::{self, Pid, Resource, Rlimit, WaitOptions};

use super::command::{Group, Workload};
use super::diagnosis;
use super::hooks::CommandHooks;
use super::identity::UserChange;
use super::own_pid::OwnPidVariables;
use super::start_failure::{StartFailure, explain_fork};
use crate::descriptors::Descriptors;

// The parent recognizes these steps by name, and adds detail to their errors.
const GROUP_STEP: &str = "give the command its process group";
const EXEC_STEP: &str = "run the command";
pub(super) const CHDIR_STEP: &str = "enter the working directory";

/// Changes the directory, but never through a link in `/proc` to what a process has open. Our own
/// descriptors lead out of the sandbox.
fn enter_without_magic_links(path: &CStr) -> io::Result<()> {
    let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
    match openat2(CWD, path, flags, Mode::empty(), ResolveFlags::NO_MAGICLINKS) {
        // A kernel that lacks this call is too old for a sandbox's mounts too.
        Err(io::Errno::NOSYS) => process::chdir(path),
        folder => process::fchdir(folder?),
    }
}

impl Workload {
    /// Starts the command, and returns its PID and the process group that was made for it.
    ///
    /// By then the command is running, and our copies of its descriptors are closed.
    pub(crate) fn spawn(
        &self,
        mut descriptors: Descriptors,
        hooks: &dyn CommandHooks,
    ) -> Result<(Pid, Option<Pid>), StartFailure> {
        let Some(program) = self.argv.first() else {
            return Err(StepError::because(EXEC_STEP, "no program was given").into());
        };
        descriptors
            .resolve_collisions()
            .step("arrange the command's descriptors")?;
        let mut exec_args = ExecArgs::new(program, &self.argv, &self.env);
        let mut own_pid_variables = OwnPidVariables::reserve(self);
        let user_change = self.user.as_ref().map(UserChange::new);
        // A placeholder of ours exits while the command starts, which saves time. But it counts as a
        // process until we get to reap it, so under such a limit the child makes and reaps its own.
        let mut placeholder = None;
        if self.group == Group::Member && !hooks.limits_our_processes() {
            let leader = PlaceholderLeader::new().step(GROUP_STEP);
            placeholder = Some(leader.map_err(explain_fork)?);
        }
        let placeholder_group = placeholder.as_ref().map(|leader| leader.pid);

        let mut failure = None;
        let mut group = placeholder_group;
        let spawned = vfork(exec_args.stack_needed(), &mut || {
            let user_change = user_change.as_ref();
            if let Err(error) =
                self.set_up_child(placeholder_group, user_change, &descriptors, hooks)
            {
                failure = Some(error);
                return;
            }
            group = group_of(None);
            let errno = exec_args.exec(own_pid_variables.fill_in());
            failure = Some(StepError::new(EXEC_STEP, errno));
        });
        // The placeholder had to keep its group in existence until the command had joined it.
        drop(placeholder);

        let child = spawned.step("fork the command").map_err(explain_fork)?;
        if let Some(failure) = failure {
            let _ = process::waitpid(Some(child), WaitOptions::empty());
            return Err(match &*failure.step {
                GROUP_STEP => explain_fork(failure).into(),
                EXEC_STEP => diagnosis::explain_exec(self, program, &failure),
                CHDIR_STEP => diagnosis::explain_chdir(self, failure),
                _ => failure.into(),
            });
        }
        match self.group {
            Group::Leader => Ok((child, Some(child))),
            Group::Member => Ok((child, group)),
            _ => Ok((child, None)),
        }
    }

    /// Takes every step in the child but `exec`.
    pub(super) fn set_up_child(
        &self,
        placeholder_group: Option<Pid>,
        user_change: Option<&UserChange>,
        descriptors: &Descriptors,
        hooks: &dyn CommandHooks,
    ) -> Result<(), StepError> {
        self.enter_group(placeholder_group, descriptors)
            .step(GROUP_STEP)?;
        hooks.before_user_change()?;
        if let Some(user_change) = user_change {
            if self.group == Group::Terminal
                && let Some(terminal) = descriptors.get(0)
            {
                user_change.give(terminal);
            }
            user_change.apply(descriptors)?;
        }
        // This comes after the change of user, so that the user's own permissions apply.
        if let Some(cwd) = &self.cwd {
            if hooks.is_sandboxed() {
                enter_without_magic_links(cwd).step(CHDIR_STEP)?;
            } else {
                process::chdir(cwd).step(CHDIR_STEP)?;
            }
        }
        if let Some(umask) = self.umask {
            process::umask(Mode::from_raw_mode(umask));
        }
        // Installing the descriptors may overwrite those that the hook uses, so the hook is first.
        hooks.before_exec()?;
        descriptors
            .install()
            .step("hand over the command's descriptors")?;
        // `exec` closes ours only after it has followed the program's path, perhaps through one.
        if hooks.is_sandboxed() {
            descriptors.close_others();
        }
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

    fn enter_group(
        &self,
        placeholder_group: Option<Pid>,
        descriptors: &Descriptors,
    ) -> io::Result<()> {
        match self.group {
            Group::Leader => process::setpgid(None, None)?,
            Group::Member if placeholder_group.is_some() => {
                process::setpgid(None, placeholder_group)?;
            }
            Group::Member => {
                let leader = PlaceholderLeader::new()?;
                process::setpgid(None, Some(leader.pid))?;
            }
            // The number may have come over a socket, and a `Pid` must not be negative.
            Group::Joining(group) => process::setpgid(None, Pid::from_raw(group.max(0)))?,
            Group::Session => {
                process::setsid()?;
            }
            Group::Terminal => {
                process::setsid()?;
                if let Some(terminal) = descriptors.get(0) {
                    process::ioctl_tiocsctty(terminal)?;
                }
            }
        }
        Ok(())
    }
}
