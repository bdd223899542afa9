//! Gives a command the user, directory, variables and arguments that its image names.

use std::ffi::CString;
use std::path::{Component, Path, PathBuf};

use boundary_sandbox::{Access, ImageRoot, Invocation, WorkingPaths};
use boundary_supervisor::workload::{Workload, value_of};
use boundary_sys::error::Step;

use super::c_strings::{as_path, c_string};
use super::environment;
use super::image::ImageSpec;
use super::overrides::{ImageDefaults, Overrides, SandboxDefaults};
use super::sandbox_defaults::{callers_homes, writable_by_default};
use super::sandbox_policy::SandboxPolicy;
use super::user::Account;
use crate::error::Result;

/// Container engines give this to an image that has no `PATH`.
const DEFAULT_PATH: &str = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Adds the image's defaults to `overrides`, and returns what the sandbox must know of it.
/// `caller` is the workload as the caller would run it, with no override applied.
pub(crate) fn apply_image_defaults(
    policy: &SandboxPolicy,
    image: &mut ImageSpec,
    caller: &Workload,
    overrides: &mut Overrides,
) -> Result<(WorkingPaths, ImageRoot)> {
    let (config, files) = (image.config(), image.open_files()?);
    let user = overrides.user.take().unwrap_or(config.user.clone());
    let account = Account::look_up_in_image(&user, &files)?;
    image.single_id = account.ids();

    // A writable `--root` keeps what `--root` has of the caller: the directory and the variables.
    let is_root_option = policy.root.is_some();
    let homes = callers_homes(caller);
    let (cwd, writable_cwd) = match overrides.cwd.take() {
        None if is_root_option => {
            let cwd = std::env::current_dir().step("use the working directory")?;
            (cwd.clone(), writable_by_default(cwd, &homes, policy)?)
        }
        given => {
            let given = given.as_deref().map_or(Path::new(""), as_path);
            (absolute(&Path::new(&config.working_dir).join(given)), None)
        }
    };
    let mut inherited = environment::choose(&caller.env, policy, is_root_option)?;
    inherited.replace_value("PWD", cwd.as_os_str());
    let mut env = variables_of(&config.env, inherited.entries);
    if is_root_option {
        env.retain(|entry| value_of(entry, b"HOME").is_none());
    }

    // The user's own home holds only if the image names none, and `--env` wins over all.
    let mut set = env.clone();
    set.retain(|entry| value_of(entry, b"HOME").is_some());
    for (name, value) in &policy.env {
        set.push(c_string(format!("{name}={value}")));
    }
    set.append(&mut overrides.env);
    overrides.env = set;

    let mut warnings = Vec::from_iter(image.warning());
    if image.ids.is_some() && account.ids().0 != 0 && has_writable_host_path(policy) {
        warnings.push(format!(
            "your files are root's in an image, so its user {user:?} may be unable to change the \
             host's folders; add --user root"
        ));
    }
    overrides.sandbox_defaults = Some(SandboxDefaults {
        env,
        cwd: cwd.clone(),
        account: Some(account),
        visible_paths: Vec::from_iter(writable_cwd.clone()),
        image: Some(ImageDefaults {
            has_id_range: image.ids.is_some(),
            command: config
                .entrypoint
                .iter()
                .chain(&config.cmd)
                .map(c_string)
                .collect(),
        }),
    });
    let paths = WorkingPaths {
        cwd,
        writable_cwd,
        homes,
        owner: None,
        command: Invocation {
            warnings,
            ..Invocation::default()
        },
    };
    let root = ImageRoot {
        layers: image.layers.clone(),
        is_plain_folder: image.stored.is_none(),
        has_id_range: image.ids.is_some(),
        etc: files.real_folder("/etc".as_ref()).unwrap_or("/etc".into()),
        apt_settings: files.real_folder("/etc/apt/apt.conf.d".as_ref()),
        has_path: Box::new(move |path| files.has(path)),
    };
    Ok((paths, root))
}

/// Returns an engine's defaults, the image's variables and the caller's. Of each name, the last holds.
fn variables_of(of_image: &[String], of_caller: Vec<CString>) -> Vec<CString> {
    let system = rustix::system::uname();
    let host_name = format!("HOSTNAME={}", system.nodename().to_string_lossy());
    let mut entries = vec![c_string(DEFAULT_PATH), c_string(host_name)];
    entries.extend(
        of_image
            .iter()
            .filter(|entry| entry.contains('='))
            .map(c_string),
    );
    entries.extend(of_caller);
    let mut merged = Workload::default();
    super::overrides::set_all(&mut merged, &entries);
    merged.env
}

/// Makes a path of the image start at its top, and resolves `..` without looking at any file.
fn absolute(path: &Path) -> PathBuf {
    let mut plain = PathBuf::from("/");
    for component in path.components() {
        match component {
            Component::ParentDir => _ = plain.pop(),
            Component::Normal(name) => plain.push(name),
            _ => {}
        }
    }
    plain
}

fn has_writable_host_path(policy: &SandboxPolicy) -> bool {
    let is_writable = |access| access != Access::Read;
    !policy.write.is_empty() || policy.mount.iter().any(|mount| is_writable(mount.0.access))
}
