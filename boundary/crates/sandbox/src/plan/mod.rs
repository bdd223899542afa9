//! Turns a configuration into a [`Layout`].
//!
//! The planner reads the host's file system and changes nothing. Each submodule adds the entries
//! of one concern.

mod etc;
mod getent;
mod grants;
mod hidden;
mod home;
mod image;
mod installations;
mod kept;
mod linked_settings;
mod matching;
mod moved;
mod names;
mod programs;
mod resolver;
mod reveal;
mod route;
mod sockets;
mod system;
mod terminals;
#[cfg(test)]
mod tests;
mod toolchains;
mod variables;

use std::path::{Path, PathBuf};

use boundary_git::on_host::GitOnHost;
use boundary_report::SandboxMode;

use self::grants::Grants;
use self::home::ExplicitPaths;
pub(crate) use self::matching::find as find_matches;
pub use self::matching::name_pattern;
use self::moved::MovedPlanner;
use self::reveal::Revealer;
pub(crate) use self::terminals::show_terminals;
pub use self::variables::host_path_variables;
use crate::config::{Config, Network, ProtectedFiles};
use crate::error::{Error, PathRole, Result};
use crate::git;
use crate::layout::{Layout, View};

/// What the planner needs to know of the host besides its files.
#[derive(Default)]
pub(crate) struct Host {
    /// The real paths of the Unix sockets that are bound.
    sockets: Vec<PathBuf>,
    git_variables: git::GitVariables,
}

impl Host {
    pub(crate) fn inspect(config: &Config) -> Self {
        if config.image.is_some() && !config.has_grants_or_mounts() {
            return Self::default();
        }
        Self {
            sockets: sockets::bound_sockets(),
            git_variables: git::GitVariables::of_caller(),
        }
    }
}

/// Returns the real path of the configuration's root folder, if it has one.
pub(crate) fn resolve_root(config: &Config) -> Result<Option<PathBuf>> {
    let Some(root) = &config.root else {
        return Ok(None);
    };
    let root = grants::real_path(root, PathRole::Root)?;
    if !root.is_dir() {
        return Err(Error::RootIsNotAFolder(root));
    }
    Ok(Some(root))
}

/// A sandbox's file system.
pub(crate) struct Plan {
    /// This is what is mounted.
    pub(crate) layout: Layout,
    /// That is put together from these, in which every path is the host's. They tell afterwards
    /// what the command may have changed.
    pub(crate) host_layouts: Vec<Layout>,
}

/// Plans the file system. `root` is the result of [`resolve_root`].
pub(crate) fn plan(
    config: &Config,
    root: Option<&Path>,
    protected: &ProtectedFiles,
    host: &Host,
) -> Result<Plan> {
    let mut planner = MovedPlanner::new(config, protected, &host.sockets);
    let mut layout = match &config.image {
        Some(image) => {
            let mut layout = image::layout(config, image, protected)?;
            planner.add_grants(&mut layout)?;
            layout
        }
        None => {
            let main = main_layout(config, root, protected, host)?;
            let layout = main.copy_for_mounting();
            planner.host_layouts.push(main);
            layout
        }
    };
    for mount in &config.mounts {
        planner.add_mount(&mut layout, mount)?;
    }
    if layout.has_moved_entries() {
        layout.sort_for_mounting();
    }
    Ok(Plan {
        layout,
        host_layouts: planner.host_layouts,
    })
}

/// Plans all but the mounts of a sandbox that has no image.
///
/// The order of the steps matters, because the later of two entries at one path wins: grants
/// override the defaults, and protections override the grants.
fn main_layout(
    config: &Config,
    root: Option<&Path>,
    protected: &ProtectedFiles,
    host: &Host,
) -> Result<Layout> {
    let paths = &config.paths;
    let mut layout = Layout::default();
    layout.has_workspace = config.workspace_folders.is_some();
    system::add_entries(&mut layout, config);
    etc::add_entries(&mut layout, config);

    let grants = Grants::resolve(config)?;
    grants.add_links(&mut layout);
    let hidden = hidden::resolve(config, root)?;
    let explicit = ExplicitPaths::new(&grants, &hidden, paths);
    home::add_entries(&mut layout, paths);
    grants.check_routes(&layout, paths)?;
    grants.add_entries(&mut layout);
    grants.protect_routes(&mut layout);
    // The host's toolchains are of no use in another root.
    if root.is_none() {
        let mut revealer = Revealer::new(&mut layout, paths);
        toolchains::add_entries(&mut revealer, &explicit);
        revealer.finish();
    }
    for socket in &host.sockets {
        if !grants.contains(socket) {
            layout.add(socket, View::Hidden);
        }
    }

    let tops = git::show_repositories(&mut layout, paths);

    for path in &hidden {
        hidden::check_spares_cwd(path, &paths.cwd, &grants)?;
        layout.hide(path);
    }
    git::close_tracked_paths(&mut layout, &hidden);
    hidden::protect_own_files(&mut layout, protected, config.policy_file.as_ref());
    if root.is_none() {
        show_what_tools_need(&mut layout, config);
    }
    for warning in &paths.command.warnings {
        layout.warn(warning.clone());
    }
    git::carry_settings(&mut layout, config, &host.git_variables);
    git::protect_repositories(&mut layout, config, &tops)?;
    git::check_repository_settings(&mut layout, config, &tops);
    if let Some(root) = root {
        hidden::repeat_inside_root(&mut layout, root);
    }
    names::add_entries(&mut layout, config);
    if config.network == Network::Filtered {
        resolver::add_entries(&mut layout, root);
    }
    if let Some(known) = &config.workspace_folders {
        kept::choose_folders(&mut layout, known, config)?;
    }
    layout.sort_for_mounting();
    Ok(layout)
}

/// Returns what git on the host uses in a real folder. `homes` are the caller's.
pub fn git_on_host(folder: &Path, homes: Vec<PathBuf>) -> Result<GitOnHost> {
    let mut config = Config::empty(SandboxMode::Default);
    config.paths.cwd = folder.into();
    config.paths.writable_cwd = Some(folder.into());
    config.paths.homes = homes;
    let host = Host {
        sockets: Vec::new(),
        git_variables: git::GitVariables::of_caller(),
    };
    let layout = main_layout(&config, None, &ProtectedFiles::default(), &host)?;
    Ok(git::on_host(&layout, &config))
}

/// Brings back from the replaced folders what the command's programs and variables point to. This
/// follows the grants and the hidden paths, and overrides neither.
fn show_what_tools_need(layout: &mut Layout, config: &Config) {
    let mut revealer = Revealer::new(layout, &config.paths);
    linked_settings::add_entries(&mut revealer);
    toolchains::add_settings_and_linked_versions(&mut revealer);
    programs::add_entries(&mut revealer);
    variables::add_entries(&mut revealer);
    revealer.finish();
}
