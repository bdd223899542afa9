//! Keeps git from quietly doing without a hidden file that a repository's own settings name.
//!
//! An earlier command may have written those settings, so they never cause anything to be shown.

use std::collections::HashSet;

use super::MAX_NAMED_PATHS;
use super::carried::{Kind, kind_of};
use super::user_files::UserFiles;
use crate::config::Config;
use crate::git::config::{ConfigFile, expand_path};
use crate::git::repository::Repository;
use crate::git::visibility::Tops;
use crate::layout::Layout;

/// This must follow [`super::carry_settings`], which may bring the same files for the user.
pub(crate) fn check_repository_settings(layout: &mut Layout, config: &Config, tops: &Tops) {
    let mut files = UserFiles {
        layout,
        paths: &config.paths,
        has_own_root: config.root.is_some(),
    };
    for repository in &tops.repositories {
        check(&mut files, repository);
    }
}

fn check(files: &mut UserFiles, repository: &Repository) {
    let Some(home) = files.paths.homes.first() else {
        return;
    };
    let configs = [
        repository.common_folder.join("config"),
        repository.git_folder.join("config.worktree"),
    ]
    .map(|path| ConfigFile::read(&path, home));
    for config in &configs {
        for included in config.files().iter().skip(1) {
            files.warn_if_hidden(&included.path);
        }
    }
    let mut checked = HashSet::new();
    for setting in configs.iter().flat_map(ConfigFile::possible_settings) {
        let Some(kind @ (Kind::File | Kind::Folder | Kind::Store)) = kind_of(setting) else {
            continue;
        };
        let Some(path) = expand_path(setting.value.as_deref().unwrap_or_default(), home) else {
            continue;
        };
        let base = match &repository.work_tree {
            Some(work_tree) if kind != Kind::Store => work_tree,
            _ => &repository.common_folder,
        };
        let path = base.join(path);
        if checked.len() == MAX_NAMED_PATHS || !checked.insert(path.clone()) {
            continue;
        }
        if kind == Kind::Store {
            files.refuse_throwaway_writes(&path);
        } else {
            files.warn_if_hidden(&path);
            if setting.is("core", "excludesfile") {
                files.stop_git_if_hidden(&path);
            }
        }
    }
}
