//! Plans which parts of the repositories are sealed, and which are checked after the run.

use std::path::{Path, PathBuf};

use boundary_sys::error::StepError;

use super::alternates::show_alternates;
use super::hooks::{protect_hooks, protect_named_files};
use super::listing::{find_git_folders, subfolders};
use super::named_paths::NamedPaths;
use super::repository::{
    MAX_FILE_SIZE, REMEMBERED_FILES, Repository, named_by_dot_git, owner_of_work_tree_folder,
    read_file, read_pointer,
};
use super::sealing::Sealer;
use super::visibility::{Tops, is_hidden, is_writable, warn_of_hidden_parts};
use super::{first_use, siblings};
use crate::config::Config;
use crate::layout::{Layout, View};

/// In a writable folder, this many entries are tried as repositories.
const MAX_CHILDREN: usize = 256;

/// Each mount makes the next one slower. So only this many git folders are sealed besides those of
/// the writable folders, and the rest are checked after the run.
const MAX_SEALED_FOLDERS: usize = 32;

struct Planner<'a> {
    sealer: Sealer<'a>,
    config: &'a Config,
    tops: &'a Tops,
    named_by_user: NamedPaths,
}

/// Protects the repositories. What is to be hidden must be in the layout already.
pub(crate) fn protect_repositories(
    layout: &mut Layout,
    config: &Config,
    tops: &Tops,
) -> Result<(), StepError> {
    first_use::hide_records(layout);
    warn_of_hidden_parts(layout, config, tops);

    let mut planner = Planner {
        sealer: Sealer::new(layout),
        config,
        tops,
        named_by_user: NamedPaths::default(),
    };
    if !tops.repositories.is_empty() {
        planner.named_by_user = NamedPaths::of_user(&config.paths);
    }
    for repository in &tops.repositories {
        planner.sealer.subject = repository.common_folder.clone();
        planner.protect_repository(repository)?;
    }
    for folder in &tops.folders {
        planner.sealer.subject = folder.clone();
        if folder.join(".git").symlink_metadata().is_ok() {
            planner.protect_dot_git(folder)?;
        }
        if planner.can_be_changed(folder) {
            planner.protect_children(folder)?;
        }
    }
    planner.sealer.charge(0)
}

impl Planner<'_> {
    fn is_writable(&self, path: &Path) -> bool {
        is_writable(self.sealer.layout, path)
    }

    /// Nothing is sealed in a workspace, but git must not prune a hidden work tree there either.
    fn can_be_changed(&self, path: &Path) -> bool {
        self.sealer.layout.can_be_changed(path)
    }

    fn protect_repository(&mut self, repository: &Repository) -> Result<(), StepError> {
        let mut pending = vec![
            repository.git_folder.clone(),
            repository.common_folder.clone(),
        ];
        while let Some(folder) = pending.pop() {
            let visited = &mut self.sealer.layout.repositories.git_folders;
            if visited.insert(folder.clone()) {
                self.protect_git_folder(&folder)?;
                if self.can_be_changed(&folder) {
                    find_git_folders(&mut self.sealer, &folder.join("modules"), 0, &mut pending)?;
                    find_git_folders(&mut self.sealer, &folder.join("worktrees"), 0, &mut pending)?;
                }
            }
        }
        let top = repository
            .work_tree
            .as_ref()
            .unwrap_or(&repository.git_folder);
        let paths = &self.config.paths;
        for named in [
            self.named_by_user.clone(),
            NamedPaths::read(&repository.common_folder, "config", paths),
            NamedPaths::read(&repository.git_folder, "config.worktree", paths),
        ] {
            self.sealer.charge_for(&named)?;
            protect_named_files(&mut self.sealer, &named, top)?;
        }
        Ok(())
    }

    /// Keeps the `.git` of a work tree leading to the same git folder.
    fn protect_dot_git(&mut self, work_tree: &Path) -> Result<(), StepError> {
        let Some(real) = self.sealer.fix_route(work_tree, Path::new(".git"))? else {
            return Ok(());
        };
        if real.is_dir() {
            self.sealer.pin(&real);
            return Ok(());
        }
        self.sealer.seal_real(&real);
        if let Some(named) = named_by_dot_git(work_tree)
            && let Some(git_folder) = self.sealer.fix_route(work_tree, &named)?
        {
            self.sealer.pin(&git_folder);
        }
        Ok(())
    }

    fn protect_git_folder(&mut self, folder: &Path) -> Result<(), StepError> {
        if !is_hidden(self.sealer.layout, self.config, folder) {
            // A command may have pointed `.git` at a stranger that borrows from a hidden folder.
            let view = self.sealer.layout.view_of(folder);
            let is_ours = matches!(view, Some(View::Writable | View::ReadOnly))
                || folder.ancestors().any(|up| self.tops.folders.contains(up));
            let count = show_alternates(self.sealer.layout, self.config, folder, is_ours);
            self.sealer.charge(count * 16)?;
        }
        for name in REMEMBERED_FILES {
            self.remember(folder.join(name))?;
        }
        let is_top = |top: &Repository| top.common_folder == folder || top.git_folder == folder;
        let is_top = self.tops.repositories.iter().any(is_top);
        let is_sealed =
            is_top || self.sealer.layout.repositories.git_folders.len() <= MAX_SEALED_FOLDERS;
        if owner_of_work_tree_folder(folder).is_some() && !folder.join("objects").exists() {
            return self.protect_work_tree_folder(folder, is_sealed);
        }

        // The configuration of a top repository is read together with its work tree.
        let is_submodule = !is_top && self.protect_submodule(folder, is_sealed)?;
        if !is_sealed {
            self.remember(folder.join("config"))?;
            return self.remember(folder.join("config.worktree"));
        }
        // `git submodule update` rewrites a submodule's configuration even if nothing changes.
        let config = folder.join("config");
        if is_submodule && !config.is_symlink() {
            self.sealer.lift_if_granted(&config);
            self.remember(config)?;
        } else {
            self.seal_config_if_present(folder, "config")?;
        }
        self.seal_config_if_present(folder, "config.worktree")?;
        self.sealer.seal(folder, Path::new("commondir"))?;
        self.sealer.seal(folder, Path::new("gitdir"))?;

        let hooks = folder.join("hooks");
        if hooks.symlink_metadata().is_err() && folder.join("config").is_file() {
            if self.is_writable(&hooks) {
                self.sealer.seal_real(&hooks);
                self.sealer
                    .layout
                    .repositories
                    .missing_hooks_folders
                    .push(hooks);
            }
            return Ok(());
        }
        protect_hooks(&mut self.sealer, folder, Path::new("hooks"))
    }

    /// Protects what lies in the work tree of a submodule. It returns false if there is none.
    fn protect_submodule(&mut self, git_folder: &Path, is_sealed: bool) -> Result<bool, StepError> {
        let named = NamedPaths::read(git_folder, "config", &self.config.paths);
        self.sealer.charge_for(&named)?;
        let Some(work_tree) = &named.work_tree else {
            return Ok(false);
        };
        protect_named_files(&mut self.sealer, &named, work_tree)?;
        if !is_sealed {
            let plan = &mut self.sealer.layout.repositories;
            plan.unsealed_work_trees.push(work_tree.clone());
        } else if work_tree.join(".git").is_file() {
            self.protect_dot_git(work_tree)?;
        }
        Ok(true)
    }

    /// Protects a folder `COMMON/worktrees/NAME`.
    fn protect_work_tree_folder(
        &mut self,
        folder: &Path,
        is_sealed: bool,
    ) -> Result<(), StepError> {
        if self.can_be_changed(folder) {
            siblings::keep_if_hidden(self.sealer.layout, self.config, folder);
        }
        // Git must be able to remove a work tree that is gone, or that the command can remove.
        if let Some(dot_git) = read_pointer(folder, "gitdir") {
            let real = dot_git.canonicalize();
            if let Some(work_tree) = real.as_deref().ok().and_then(Path::parent) {
                let plan = &mut self.sealer.layout.repositories;
                plan.unsealed_work_trees.push(work_tree.into());
            }
            let is_top = |real: &Path| {
                real.parent()
                    .is_some_and(|up| self.tops.folders.contains(up))
            };
            if !real.is_ok_and(|real| is_top(&real) || !self.is_writable(&real)) {
                return self.remember(folder.join("config.worktree"));
            }
        }
        if !is_sealed {
            return self.remember(folder.join("config.worktree"));
        }
        self.seal_config_if_present(folder, "config.worktree")?;
        self.sealer.seal(folder, Path::new("commondir"))?;
        self.sealer.seal(folder, Path::new("gitdir"))
    }

    fn seal_config_if_present(&mut self, folder: &Path, name: &str) -> Result<(), StepError> {
        if folder.join(name).symlink_metadata().is_err() {
            return Ok(());
        }
        self.sealer.seal_config(folder, Path::new(name))
    }

    fn remember(&mut self, path: PathBuf) -> Result<(), StepError> {
        let mut cost = 1;
        if self.is_writable(&path)
            && let Some(text) = read_file(&path, MAX_FILE_SIZE)
        {
            cost += text.len() / 256;
            self.sealer.layout.repositories.originals.insert(path, text);
        }
        self.sealer.charge(cost)
    }

    /// Keeps the hidden work trees and the user's settings of the repositories directly in `folder`.
    fn protect_children(&mut self, folder: &Path) -> Result<(), StepError> {
        for child in subfolders(&mut self.sealer, folder, MAX_CHILDREN)? {
            if !child.join(".git").is_dir() {
                continue;
            }
            self.remember(child.join(".git/config"))?;
            for git_folder in subfolders(
                &mut self.sealer,
                &child.join(".git/worktrees"),
                MAX_CHILDREN,
            )? {
                if self.can_be_changed(&git_folder) {
                    siblings::keep_if_hidden(self.sealer.layout, self.config, &git_folder);
                }
            }
        }
        Ok(())
    }
}
