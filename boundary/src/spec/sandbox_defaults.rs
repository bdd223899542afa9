//! Chooses the working directory, the home and the variables of a sandboxed command.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_sandbox::WorkingPaths;
use boundary_supervisor::workload::{Workload, value_of};
use boundary_sys::error::Step;
use rustix::fs::{Gid, Uid};
use rustix::process::geteuid;

use super::c_strings::{as_path, c_string};
use super::environment;
use super::overrides::{Overrides, SandboxDefaults};
use super::sandbox_policy::SandboxPolicy;
use super::user::{self, Account};
use crate::error::{Result, refuse};

/// Adds the sandbox's defaults to `overrides`, and returns the paths that its mounts depend on.
/// `caller` is the workload as the caller would run it, with no override applied.
pub(crate) fn apply_sandbox_defaults(
    policy: &SandboxPolicy,
    caller: &Workload,
    overrides: &mut Overrides,
) -> Result<WorkingPaths> {
    let mut inherited = environment::choose(&caller.env, policy, true)?;
    let mut command = caller.clone();
    let mut account = None;
    if let Some(user) = overrides.user.take() {
        account
            .insert(Account::look_up(&user, policy.root.as_deref())?)
            .apply(&mut command);
    }
    let homes = homes(&command, caller, policy.root.as_deref());

    let (cwd, writable_cwd) = match overrides.cwd.as_deref().map(as_path) {
        Some(inside) if policy.root.is_some() => (Path::new("/").join(inside), None),
        given => {
            let cwd = given.unwrap_or(Path::new("."));
            let cwd = cwd
                .canonicalize()
                .step_with(|| format!("use {cwd:?} for the working directory"))?;
            (cwd.clone(), writable_by_default(cwd, &homes, policy)?)
        }
    };
    if overrides.cwd.is_some() {
        overrides.cwd = Some(c_string(&cwd));
    }

    // A later entry wins, so `--env` overrides the policy's variables, and they override HOME.
    let mut env = Vec::new();
    if account.is_some() || !overrides.removes_variable(c"HOME") {
        let mut home = OsString::from("HOME=");
        home.push(&homes[0]);
        env.push(c_string(home));
    }
    for (name, value) in &policy.env {
        env.push(c_string(format!("{name}={value}")));
    }
    env.append(&mut overrides.env);
    overrides.env = env;

    let granted = policy
        .write
        .iter()
        .chain(&policy.read)
        .chain(&policy.overlay);
    let mut visible_paths: Vec<_> = granted
        .filter_map(|path| path.canonicalize().ok())
        .collect();
    visible_paths.extend(writable_cwd.clone());
    // Another root lacks the links by which the caller reached the directory.
    if policy.root.is_some() {
        inherited.replace_value("PWD", cwd.as_os_str());
    }
    if geteuid().is_root() {
        keep_tar_from_changing_owners(&mut inherited.entries);
    }
    let invocation = inherited.invocation(caller, overrides);
    overrides.sandbox_defaults = Some(SandboxDefaults {
        env: inherited.entries,
        cwd: cwd.clone(),
        account,
        visible_paths,
        image: None,
    });

    let owner = command
        .user
        .map(|user| (Uid::from_raw(user.uid), Gid::from_raw(user.gid)));
    Ok(WorkingPaths {
        cwd,
        writable_cwd,
        homes,
        owner,
        command: invocation,
    })
}

/// Tells GNU tar to unpack as it does for an ordinary user. For root it would try to restore each
/// file's owner, and fail, because root has no capabilities in a sandbox.
fn keep_tar_from_changing_owners(variables: &mut Vec<CString>) {
    let mut entry = OsString::from("TAR_OPTIONS=--no-same-owner");
    // The caller's own options come later, so that they win.
    if let Some(kept) = variables
        .iter()
        .find_map(|entry| value_of(entry, b"TAR_OPTIONS"))
    {
        entry.push(" ");
        entry.push(OsStr::from_bytes(kept));
    }
    variables.retain(|entry| value_of(entry, b"TAR_OPTIONS").is_none());
    variables.push(c_string(entry));
}

/// Returns the command's home, followed by any other home of the caller's. The home of the caller's
/// account counts whatever `HOME` says, since a service or `env -i` may leave it unset.
fn homes(command: &Workload, caller: &Workload, root: Option<&Path>) -> Vec<PathBuf> {
    let account_home = account_home(caller);
    let mut command_home = match root {
        Some(root) if command.user.is_some() => usable_home_in(root, command),
        _ => usable_home(command),
    };
    if command_home.is_none() && command.user.is_none() {
        command_home.clone_from(&account_home);
    }
    let mut homes = vec![command_home.unwrap_or_else(fallback_home)];
    for other in [usable_home(caller), account_home].into_iter().flatten() {
        if !homes.contains(&other) {
            homes.push(other);
        }
    }
    homes
}

/// Returns the homes that a sandbox would replace for this caller.
pub(crate) fn callers_homes(caller: &Workload) -> Vec<PathBuf> {
    homes(caller, caller, None)
}

/// Returns the home that `/etc/passwd` gives the effective user, if it is usable.
fn account_home(caller: &Workload) -> Option<PathBuf> {
    let mut account = caller.clone();
    user::apply(&geteuid().as_raw().to_string(), &mut account).ok()?;
    usable_home(&account)
}

/// Returns the real path of the workload's `HOME`, if the sandbox can replace that folder.
fn usable_home(workload: &Workload) -> Option<PathBuf> {
    usable_home_in(Path::new("/"), workload)
}

/// Does the same as [`usable_home`] for a `HOME` that names a folder in `root`.
fn usable_home_in(root: &Path, workload: &Workload) -> Option<PathBuf> {
    let home = Path::new(OsStr::from_bytes(workload.variable("HOME")?));
    let root = root.canonicalize().ok()?;
    let home = std::path::absolute(home).ok()?;
    let on_host = root
        .join(home.strip_prefix("/").ok()?)
        .canonicalize()
        .ok()?;
    let metadata = on_host.metadata().ok()?;
    let home = Path::new("/").join(on_host.strip_prefix(root).ok()?);
    // The home of a system account is a folder such as /bin, which that account does not own.
    if let Some(user) = &workload.user
        && user.uid != metadata.uid()
    {
        return None;
    }
    if !metadata.is_dir() || home.parent().is_none() || home.starts_with("/dev") {
        return None;
    }
    Some(home)
}

/// Returns a home for a command that has none. It avoids /tmp, which may be the host's.
fn fallback_home() -> PathBuf {
    if Path::new("/run").is_dir() {
        "/run/home".into()
    } else if Path::new("/tmp").is_dir() {
        "/tmp/home".into()
    } else {
        // A minimal image has neither folder, and every sandbox makes this one.
        "/dev/shm/home".into()
    }
}

/// Returns `cwd`, unless it is a home or a system folder. Those are never writable by default, so
/// there the policy must say what the command may do.
pub(super) fn writable_by_default(
    cwd: PathBuf,
    homes: &[PathBuf],
    policy: &SandboxPolicy,
) -> Result<Option<PathBuf>> {
    let is_system_folder = matches!(cwd.to_str(), Some("/" | "/dev" | "/run"))
        || cwd.starts_with("/proc")
        || cwd.starts_with("/sys");
    if !is_system_folder && !homes.contains(&cwd) {
        return Ok(Some(cwd));
    }
    let is_named = policy
        .read
        .iter()
        .chain(&policy.overlay)
        .any(|path| path.canonicalize().is_ok_and(|real| real == cwd));
    if policy.write.is_empty() && policy.mount.is_empty() && !is_named {
        refuse!(
            "the sandbox would make all of {cwd:?} writable; run from a project's folder, or say \
             what is with --write PATH"
        );
    }
    Ok(None)
}
