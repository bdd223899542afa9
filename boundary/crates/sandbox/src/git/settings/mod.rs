//! Gives the sandbox the user's own git settings, without the credentials.
//!
//! Each configuration file is filtered and put at its usual path, with its includes and their
//! conditions. Git then works out by itself what applies in which repository and on which branch.

mod carried;
mod filters;
mod repository;
mod secrets;
mod user_files;
mod variables;

use std::collections::{BTreeSet, HashSet};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};

use self::carried::{Kind, carry, kind_of};
use self::filters::Filters;
pub(crate) use self::repository::check_repository_settings;
use self::user_files::{Form, UserFiles};
pub(crate) use self::variables::GitVariables;
pub use self::variables::add_git_settings;
use crate::config::Config;
use crate::git::config::{ConfigFile, Entry, Setting, expand_path};
use crate::layout::{Layout, View};

/// The settings may name this many different files and folders.
const MAX_NAMED_PATHS: usize = 64;

/// Adds the user's settings and the files that they name. The layout must be complete otherwise.
pub(crate) fn carry_settings(layout: &mut Layout, config: &Config, of_caller: &GitVariables) {
    let Some(home) = config.paths.homes.first() else {
        return;
    };
    let variables = GitVariables::of_command(&config.paths.command, of_caller);
    let default_folder = home.join(".config/git");
    let folder = xdg_folder(config, &variables, home);
    let mut paths = config_paths(config, &variables, home);
    // Git outside obeys the caller's files, so they are protected even if the command has others.
    for path in config_paths(config, of_caller, home) {
        if !paths.contains(&path) {
            paths.push(path);
        }
    }
    let configs = read_configs(config, &paths, home);
    let mut carrier = Carrier {
        files: UserFiles {
            layout,
            paths: &config.paths,
            has_own_root: config.root.is_some(),
        },
        home,
        filters: Filters::of(&configs),
        named_paths: HashSet::new(),
    };
    for file in configs.iter().flat_map(ConfigFile::files) {
        carrier.bring_config(file);
    }
    for setting in variables.settings.iter().chain(&of_caller.settings) {
        carrier.bring_named_path(setting, true);
    }
    for template in BTreeSet::from([&variables.template_folder, &of_caller.template_folder]) {
        if let Some(template) = template
            && template.is_absolute()
        {
            carrier.bring_template(template, true);
        }
    }
    for name in ["ignore", "attributes"] {
        carrier.files.bring(&folder.join(name), Form::Copy, true);
    }
    if folder == default_folder {
        carrier.files.stop_git_if_hidden(&folder.join("ignore"));
    } else {
        lead_to_xdg_folder(&mut carrier.files, &default_folder, &folder);
    }
}

/// Returns every setting that can apply in a repository on the host, in the order that git reads
/// them, and the file of ignore rules that applies if none names another.
pub(super) fn on_host(config: &Config, of_repository: &Path) -> Option<(Vec<Setting>, PathBuf)> {
    let (home, variables) = (config.paths.homes.first()?, GitVariables::of_caller());
    let mut paths = config_paths(config, &variables, home);
    paths.push(of_repository.into());
    let configs = read_configs(config, &paths, home);
    let of_files = configs.iter().flat_map(ConfigFile::possible_settings);
    let settings = of_files.chain(&variables.settings).cloned().collect();
    Some((
        settings,
        xdg_folder(config, &variables, home).join("ignore"),
    ))
}

fn xdg_folder(config: &Config, variables: &GitVariables, home: &Path) -> PathBuf {
    match &variables.xdg_config_home {
        Some(config_home) => config.paths.cwd.join(config_home).join("git"),
        None => home.join(".config/git"),
    }
}

/// Lists the files that git reads besides a repository's own.
fn config_paths(config: &Config, variables: &GitVariables, home: &Path) -> Vec<PathBuf> {
    let mut paths = Vec::new();
    match &variables.system_file {
        _ if variables.skips_system_file => {}
        Some(path) => paths.push(path.clone()),
        // Another root has its own git, with its own system file.
        None if config.root.is_some() => {}
        None => paths.push("/etc/gitconfig".into()),
    }
    match &variables.global_file {
        Some(path) => paths.push(path.clone()),
        None => paths.extend([
            xdg_folder(config, variables, home).join("config"),
            home.join(".gitconfig"),
        ]),
    }
    for setting in &variables.settings {
        if kind_of(setting) == Some(Kind::Include) {
            let path = expand_path(setting.value.as_deref().unwrap_or_default(), home);
            // Git refuses a relative include that no file holds.
            paths.extend(path.filter(|path| path.is_absolute()));
        }
    }
    paths
}

fn read_configs(config: &Config, paths: &[PathBuf], home: &Path) -> Vec<ConfigFile> {
    let mut configs = Vec::new();
    for path in paths.iter().filter(|path| !path.as_os_str().is_empty()) {
        let file = ConfigFile::read(&config.paths.cwd.join(path), home);
        // Git passes over one of these files if it may not read it.
        if file.error.as_ref().map(io::Error::kind) != Some(ErrorKind::PermissionDenied) {
            configs.push(file);
        }
    }
    configs
}

/// The sandbox does not get `XDG_CONFIG_HOME` by default, so git looks in the default folder.
fn lead_to_xdg_folder(files: &mut UserFiles, default_folder: &Path, folder: &Path) {
    for name in ["ignore", "attributes"] {
        if folder.join(name).exists() {
            files.bring_to(
                &folder.join(name),
                &default_folder.join(name),
                Form::Copy,
                true,
            );
        }
    }
    // With a link instead of an include, relative includes would start from the wrong folder.
    if folder.join("config").exists() {
        let include = Setting {
            section: "include".into(),
            subsection: None,
            key: "path".into(),
            value: Some(folder.join("config").into()),
        };
        let mut text = Vec::new();
        include.write_to(&mut text);
        files.add_if_replaced(&default_folder.join("config"), View::File(text));
    }
}

struct Carrier<'a> {
    files: UserFiles<'a>,
    home: &'a Path,
    filters: Filters<'a>,
    named_paths: HashSet<PathBuf>,
}

impl Carrier<'_> {
    fn bring_config(&mut self, file: &ConfigFile) {
        // Git expands the paths that are left, or fails on them, in the sandbox as it does outside.
        if file.path.is_relative() {
            return;
        }
        let mut text = self.filtered_text(file);
        if let Some(error) = &file.error {
            self.files.warn(&file.path, error);
            // Git must not go on with a part of the settings.
            text.extend(b"!boundary could not read the rest of this file\n");
        }
        let owner = file.owner;
        self.files
            .bring(&file.path, Form::Filtered { text, owner }, true);
        let mut is_trusted = None;
        for setting in file.own_settings() {
            if matches!(
                kind_of(setting),
                Some(Kind::File | Kind::Folder | Kind::Store)
            ) {
                let is_trusted = *is_trusted
                    .get_or_insert_with(|| !self.files.is_in_writable_folder(&file.path));
                self.bring_named_path(setting, is_trusted);
            }
        }
    }

    fn filtered_text(&self, file: &ConfigFile) -> Vec<u8> {
        let mut text = Vec::new();
        for entry in &file.entries {
            let (Entry::Include { setting, .. } | Entry::Setting(setting)) = entry;
            match carry(setting) {
                Some(setting) if setting.section == "filter" => {
                    self.filters.write(&setting, &mut text);
                }
                Some(setting) => setting.write_to(&mut text),
                None => {}
            }
        }
        text
    }

    fn bring_named_path(&mut self, setting: &Setting, is_trusted: bool) {
        let Some(kind @ (Kind::File | Kind::Folder | Kind::Store)) = kind_of(setting) else {
            return;
        };
        let value = setting.value.as_deref().unwrap_or_default();
        // A relative path names a file of the repository.
        let Some(path) = expand_path(value, self.home).filter(|path| path.is_absolute()) else {
            return;
        };
        if !self.named_paths.insert(path.clone()) {
            return;
        }
        if self.named_paths.len() > MAX_NAMED_PATHS {
            if self.named_paths.len() == MAX_NAMED_PATHS + 1 {
                let reason = format!("only the first {MAX_NAMED_PATHS} named files are carried");
                self.files.warn(&path, &io::Error::other(reason));
            }
        } else if setting.is("init", "templatedir") {
            self.bring_template(&path, is_trusted);
        } else if kind == Kind::Store {
            self.files.refuse_throwaway_writes(&path);
        } else if kind == Kind::Folder {
            self.files.bring(&path, Form::Hooks, is_trusted);
        } else {
            self.files.bring(&path, Form::Copy, is_trusted);
            if setting.is("core", "excludesfile") {
                self.files.stop_git_if_hidden(&path);
            }
        }
    }

    /// A template's `config` cannot be filtered, so one that would need it keeps the folder hidden.
    fn bring_template(&mut self, folder: &Path, is_trusted: bool) {
        let config = ConfigFile::read(&folder.join("config"), self.home);
        let is_harmless =
            config.error.is_none() && config.own_settings().all(|s| carry(s).as_ref() == Some(s));
        self.files
            .bring(folder, Form::Hooks, is_trusted && is_harmless);
    }
}
