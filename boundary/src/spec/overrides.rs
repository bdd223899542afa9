//! Applies the requested changes to a command's user, directory and environment.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_image::IdRange;
use boundary_supervisor::workload::Workload;
use boundary_sys::error::Step;
use serde::{Deserialize, Serialize};

use super::c_strings::{as_path, c_string};
use super::user::Account;
use crate::error::{Result, refuse};

/// The values of `--user`, `--cwd`, `--env` and its kin. `exec` sends them over the control socket.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub(crate) struct Overrides {
    /// In a sandbox, these replace what the caller has. They are not serialized, because a client
    /// must not be able to choose them.
    #[serde(skip)]
    pub(crate) sandbox_defaults: Option<SandboxDefaults>,
    pub(crate) user: Option<String>,
    pub(crate) cwd: Option<CString>,
    /// Each entry is `NAME=VALUE`.
    pub(crate) env: Vec<CString>,
    /// The command does not inherit the variables with these names. `env` can still set them.
    #[serde(default)]
    pub(crate) unset_env: Vec<CString>,
    /// The command inherits no variable.
    #[serde(default)]
    pub(crate) clear_env: bool,
}

impl Overrides {
    /// Tells whether the command must not inherit the variable with this name.
    pub(super) fn removes_variable(&self, name: &CStr) -> bool {
        self.clear_env || self.unset_env.iter().any(|unset| **unset == *name)
    }

    /// Removes the variables that the command must not inherit.
    pub(crate) fn remove_variables(&self, workload: &mut Workload) {
        if self.clear_env {
            workload.env.clear();
            workload.own_pid_variables.clear();
        }
        let names = self.unset_env.iter().map(|name| name.to_bytes()).collect();
        remove_all(workload, &names);
    }

    /// Makes the directory absolute, for commands that come later from callers in other
    /// directories. In a sandbox it is absolute already.
    pub(crate) fn make_cwd_absolute(&mut self) -> Result<()> {
        if self.sandbox_defaults.is_some() {
            return Ok(());
        }
        if let Some(cwd) = &mut self.cwd {
            let path = as_path(cwd);
            // The added `.` makes this fail for a path that is no directory.
            let absolute = path
                .join(".")
                .canonicalize()
                .step_with(|| format!("enter the working directory {path:?}"))?;
            *cwd = c_string(absolute);
        }
        Ok(())
    }

    fn image(&self) -> Option<&ImageDefaults> {
        self.sandbox_defaults.as_ref()?.image.as_ref()
    }

    /// Returns the arguments with which the image starts if it is given none.
    pub(crate) fn default_command(&self) -> Vec<CString> {
        self.image()
            .map(|image| image.command.clone())
            .unwrap_or_default()
    }

    /// Changes a boundary's own command, or with `of_client` one that has come by `exec`.
    pub(crate) fn apply(
        &self,
        of_client: Option<&Self>,
        workload: &mut Workload,
        has_terminal: bool,
    ) -> Result<()> {
        let terminal_type = workload
            .env
            .iter()
            .find(|entry| name_of(entry) == Some(b"TERM"))
            .cloned();
        if let Some(sandbox_defaults) = &self.sandbox_defaults {
            sandbox_defaults.apply(workload);
        }
        // An image has none of the caller's variables, but its programs must know the terminal.
        if let Some(entry) = terminal_type
            && has_terminal
            && self.image().is_some()
        {
            workload.set_variable(b"TERM", entry);
        }
        // The files of an image are the command's to change, so their links must not leave it.
        let accounts_root = self.image().map(|_| Path::new("/"));
        self.apply_own(workload, accounts_root)?;
        if let Some(of_client) = of_client {
            of_client.apply_own(workload, accounts_root)?;
        }
        match self.image() {
            Some(image) => image.settle_user(workload),
            None => Ok(()),
        }
    }

    /// A relative directory starts from the one that the command would have had.
    fn apply_own(&self, workload: &mut Workload, accounts_root: Option<&Path>) -> Result<()> {
        self.remove_variables(workload);
        if let Some(defaults) = &self.sandbox_defaults
            && let Some(account) = &defaults.account
        {
            account.apply(workload);
        }
        if let Some(user) = &self.user {
            Account::look_up(user, accounts_root)?.apply(workload);
        }
        if let Some(cwd) = &self.cwd {
            let base = workload.cwd.take().unwrap_or_default();
            workload.cwd = Some(c_string(as_path(&base).join(as_path(cwd))));
        }
        if self.sandbox_defaults.is_some() {
            correct_pwd(workload);
        }
        set_all(workload, &self.env);
        Ok(())
    }
}

/// Sets the variables, of which the last with each name holds. A library may pass thousands, so this
/// goes through the environment only once.
pub(super) fn set_all(workload: &mut Workload, entries: &[CString]) {
    let mut names = BTreeSet::new();
    let mut added = Vec::new();
    for entry in entries.iter().rev() {
        if names.insert(name_of(entry).unwrap_or(entry.to_bytes())) {
            added.push(entry.clone());
        }
    }
    remove_all(workload, &names);
    workload.env.extend(added.into_iter().rev());
}

fn remove_all(workload: &mut Workload, names: &BTreeSet<&[u8]>) {
    if names.is_empty() {
        return;
    }
    workload
        .env
        .retain(|entry| !name_of(entry).is_some_and(|name| names.contains(name)));
    workload
        .own_pid_variables
        .retain(|name| !names.contains(name.as_bytes()));
}

fn name_of(entry: &CStr) -> Option<&[u8]> {
    let bytes = entry.to_bytes();
    let equals_sign = bytes.iter().position(|&byte| byte == b'=')?;
    Some(&bytes[..equals_sign])
}

/// Replaces a `PWD` that names another directory, as the holder's does for a later command.
fn correct_pwd(workload: &mut Workload) {
    let (Some(pwd), Some(cwd)) = (workload.variable("PWD"), &workload.cwd) else {
        return;
    };
    let (pwd, cwd) = (Path::new(OsStr::from_bytes(pwd)), as_path(cwd));
    if pwd != cwd && !pwd.canonicalize().is_ok_and(|real| real == cwd) {
        let mut entry = OsString::from("PWD=");
        entry.push(cwd);
        workload.set_variable(b"PWD", c_string(entry));
    }
}

/// The environment and the directory that every command in a sandbox starts from, whatever its
/// caller has.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct SandboxDefaults {
    pub(super) env: Vec<CString>,
    pub(super) cwd: PathBuf,
    /// The sandbox's own `--user` is looked up once, so it means the same to every command.
    pub(super) account: Option<Account>,
    /// A caller whose directory is inside one of these keeps that directory.
    pub(super) visible_paths: Vec<PathBuf>,
    pub(super) image: Option<ImageDefaults>,
}

#[derive(Clone, Debug, PartialEq)]
pub(super) struct ImageDefaults {
    pub(super) has_id_range: bool,
    /// The image's entrypoint, followed by its command.
    pub(super) command: Vec<CString>,
}

impl ImageDefaults {
    /// With a single id, the boundary already runs as its user, and any other is only pretended.
    fn settle_user(&self, workload: &mut Workload) -> Result<()> {
        if !self.has_id_range {
            workload.user = None;
        }
        if let Some(user) = &workload.user
            && let Some(id) = user
                .groups
                .iter()
                .chain([&user.uid, &user.gid])
                .find(|&&id| id > IdRange::COUNT)
        {
            refuse!(
                "an image has ids up to {}, and its user needs {id}; choose another with --user",
                IdRange::COUNT
            );
        }
        Ok(())
    }
}

impl SandboxDefaults {
    fn apply(&self, workload: &mut Workload) {
        workload.env.clone_from(&self.env);
        let callers_cwd = workload.cwd.as_deref().map(as_path);
        if !callers_cwd.is_some_and(|cwd| self.is_visible_folder(cwd)) {
            workload.cwd = Some(c_string(&self.cwd));
        }
    }

    fn is_visible_folder(&self, path: &Path) -> bool {
        self.visible_paths
            .iter()
            .any(|visible| path.starts_with(visible))
            && path.is_dir()
    }
}
