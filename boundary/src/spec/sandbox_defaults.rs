//! Where a sandboxed command stands: its working directory, its home and its variables.

use std::ffi::{CString, OsStr};
use std::fs::Metadata;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_supervisor::workload::Workload;
use rustix::fs::{Gid, Uid};
use rustix::process::geteuid;

use super::environment;
use super::policy_file::SandboxPolicy;
use crate::error::{Result, refuse};
use crate::spec::c_string;
use crate::spec::overrides::Overrides;
use boundary_sandbox::WorkingPaths;
use boundary_sys::error::Step;

/// What every command in a sandbox starts from, whatever its caller has.
#[derive(Clone, Debug, PartialEq)]
pub struct SandboxDefaults {
    env: Vec<CString>,
    cwd: PathBuf,
    /// A caller that stands in one of these keeps its own directory.
    shown: Vec<PathBuf>,
}

/// Also makes `surroundings` those of the sandbox.
pub fn apply_sandbox_defaults(
    policy: &SandboxPolicy,
    callers: &Workload,
    overrides: &mut Overrides,
) -> Result<WorkingPaths> {
    if let Some(name) = policy
        .keep_env
        .iter()
        .find(|name| name.is_empty() || name.contains('='))
    {
        refuse!(
            "--keep-env {name:?}: it takes a variable's name; to set one, use --env NAME=VALUE"
        );
    }
    let mut command = callers.clone();
    Overrides {
        user: overrides.user.clone(),
        ..Overrides::default()
    }
    .apply(&mut command)?;
    let homes = homes(&command, callers);

    let given = overrides.cwd.as_ref().map(|cwd| path(cwd.to_bytes()));
    let (cwd, writable_cwd) = match given {
        Some(inside) if policy.root.is_some() => (Path::new("/").join(inside), None),
        _ => {
            let cwd = given.unwrap_or(Path::new("."));
            let cwd = cwd
                .canonicalize()
                .step_with(|| format!("use {cwd:?} for the working directory"))?;
            (cwd.clone(), writable_by_default(cwd, &homes, policy)?)
        }
    };
    overrides.cwd = given.map(|_| c_string(&cwd));
    let mut settings: Vec<_> = policy
        .env
        .iter()
        .map(|(name, value)| c_string(format!("{name}={value}")))
        .collect();
    settings.insert(
        0,
        c_string([OsStr::new("HOME"), homes[0].as_os_str()].join(OsStr::new("="))),
    );
    overrides.env.splice(..0, settings);
    let granted = [&policy.write, &policy.read, &policy.overlay]
        .into_iter()
        .flatten();
    let shown = granted
        .filter_map(|path| path.canonicalize().ok())
        .chain(writable_cwd.clone())
        .collect();
    overrides.sandbox_defaults = Some(SandboxDefaults {
        env: environment::allowed_variables(&callers.env, &policy.keep_env),
        cwd: cwd.clone(),
        shown,
    });
    let owner = command
        .user
        .map(|user| (Uid::from_raw(user.uid), Gid::from_raw(user.gid)));
    Ok(WorkingPaths {
        cwd,
        writable_cwd,
        homes,
        owner,
    })
}

/// The caller's account counts whatever `HOME` says, since a service or `env -i` may say nothing.
fn homes(command: &Workload, callers: &Workload) -> Vec<PathBuf> {
    let home_of = |workload: &Workload| {
        let home = path(workload.variable("HOME")?).canonicalize().ok()?;
        // A system account's is a folder such as /bin.
        let is_theirs = |folder: Metadata| {
            workload
                .user
                .as_ref()
                .is_none_or(|user| user.uid == folder.uid())
        };
        let is_home = home
            .metadata()
            .is_ok_and(|folder| folder.is_dir() && is_theirs(folder));
        (is_home && home.parent().is_some() && !home.starts_with("/dev")).then_some(home)
    };
    let mut account = callers.clone();
    let accounts = crate::spec::user::apply(&geteuid().as_raw().to_string(), &mut account)
        .ok()
        .and_then(|()| home_of(&account));
    let own = home_of(command).or_else(|| accounts.clone().filter(|_| command.user.is_none()));
    // Not in /tmp if it can be helped: that may be the host's.
    let spare = || {
        if Path::new("/run").is_dir() {
            "/run/home"
        } else {
            "/tmp/home"
        }
        .into()
    };
    let mut homes = vec![own.unwrap_or_else(spare)];
    for other in [home_of(callers), accounts].into_iter().flatten() {
        if !homes.contains(&other) {
            homes.push(other);
        }
    }
    homes
}

fn writable_by_default(
    cwd: PathBuf,
    homes: &[PathBuf],
    policy: &SandboxPolicy,
) -> Result<Option<PathBuf>> {
    let is_the_systems = ["/", "/dev", "/run"]
        .iter()
        .any(|folder| cwd == Path::new(folder))
        || cwd.starts_with("/proc")
        || cwd.starts_with("/sys");
    if !is_the_systems && !homes.contains(&cwd) {
        return Ok(Some(cwd));
    }
    let is_named = policy
        .read
        .iter()
        .chain(&policy.overlay)
        .any(|path| path.canonicalize().is_ok_and(|real| real == cwd));
    if policy.write.is_empty() && !is_named {
        refuse!(
            "the sandbox would make all of {cwd:?} writable; run from a project's folder, or say what is with --write PATH"
        );
    }
    Ok(None)
}

impl SandboxDefaults {
    pub fn apply(&self, workload: &mut Workload) {
        workload.env.clone_from(&self.env);
        let is_shown = |cwd: &CString| {
            self.shown
                .iter()
                .any(|area| path(cwd.to_bytes()).starts_with(area))
                && path(cwd.to_bytes()).is_dir()
        };
        workload.cwd = workload
            .cwd
            .take()
            .filter(is_shown)
            .or_else(|| Some(c_string(&self.cwd)));
    }
}

fn path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}
