//! Lists the paths in a git configuration that decide what git runs, and where.

use std::collections::BTreeSet;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use super::config::{ConfigFile, expand_path};
use crate::config::WorkingPaths;

/// The reader follows this many includes of one file.
const MAX_FILES: usize = 256;

#[derive(Clone, Default)]
pub(super) struct NamedPaths {
    /// The real path of `core.worktree`.
    pub(super) work_tree: Option<PathBuf>,
    /// The files that git reads, or would read if they existed.
    pub(super) included_files: BTreeSet<PathBuf>,
    /// Each value of `core.hooksPath`. A relative one starts from the top of the work tree.
    pub(super) hooks_folders: BTreeSet<PathBuf>,
    /// Each value of `core.fsmonitor`, which git runs for as little as `git status`.
    pub(super) monitors: BTreeSet<PathBuf>,
    /// Each value of `init.templateDir`, whose hooks git copies into a new repository.
    pub(super) templates: BTreeSet<PathBuf>,
    /// This file was beyond the reader's limits, so the lists are incomplete.
    pub(super) oversized_file: Option<PathBuf>,
    /// A measure of the work that reading took.
    pub(super) cost: usize,
}

impl NamedPaths {
    /// Reads the configuration file `name` of a git folder.
    pub(super) fn read(git_folder: &Path, name: &str, paths: &WorkingPaths) -> Self {
        let mut named = Self::default();
        let config = ConfigFile::read(&git_folder.join(name), callers_home(paths));
        named.add(&config, paths);
        named.included_files.remove(&config.path);
        let settings = config.own_settings();
        if let Some(setting) = settings.filter(|s| s.is("core", "worktree")).last()
            && let Some(value) = &setting.value
        {
            named.work_tree = git_folder.join(value).canonicalize().ok();
        }
        named
    }

    /// Reads the hooks and monitors that the system and the caller have set for every repository.
    pub(super) fn of_user(paths: &WorkingPaths) -> Self {
        let mut files = BTreeSet::from([PathBuf::from("/etc/gitconfig")]);
        for home in &paths.homes {
            files.extend([home.join(".gitconfig"), home.join(".config/git/config")]);
        }
        for name in ["GIT_CONFIG_SYSTEM", "GIT_CONFIG_GLOBAL"] {
            files.extend(std::env::var_os(name).map(PathBuf::from));
            files.extend(paths.command.variable(name).map(PathBuf::from));
        }
        if let Some(folder) = std::env::var_os("XDG_CONFIG_HOME") {
            files.insert(Path::new(&folder).join("git/config"));
        }
        let mut named = Self::default();
        for file in files {
            if file.is_absolute() && file.symlink_metadata().is_ok() {
                named.add(&ConfigFile::read(&file, callers_home(paths)), paths);
            }
        }
        // The step that carries the user's settings over has dealt with the files themselves.
        named.included_files.clear();
        named.oversized_file = None;
        named
    }

    fn add(&mut self, config: &ConfigFile, paths: &WorkingPaths) {
        let files = config.files();
        if files.len() > MAX_FILES {
            self.oversized_file = Some(config.path.clone());
        }
        for file in files {
            if let Some(error) = &file.error
                && error.kind() == ErrorKind::Other
                && file.owner.is_none()
                && file.path.is_file()
            {
                self.oversized_file = Some(file.path.clone());
            }
            if file.owner.is_some() {
                let size = file.path.metadata().map_or(0, |metadata| metadata.len());
                self.cost += size as usize / 128;
            }
            if file.path.is_absolute() {
                self.included_files.insert(file.path.clone());
            }
        }
        for setting in config.possible_settings() {
            let list = if setting.is("core", "hookspath") {
                &mut self.hooks_folders
            } else if setting.is("core", "fsmonitor") {
                &mut self.monitors
            } else if setting.is("init", "templatedir") {
                &mut self.templates
            } else {
                continue;
            };
            if let Some(value) = &setting.value
                && !value.is_empty()
            {
                list.extend(expand_path(value, callers_home(paths)));
            }
        }
    }
}

fn callers_home(paths: &WorkingPaths) -> &Path {
    let variable = std::env::var_os("HOME").unwrap_or_default();
    match paths
        .homes
        .iter()
        .find(|home| **home == variable)
        .or(paths.homes.first())
    {
        Some(home) => home,
        None => Path::new("/"),
    }
}
