//! Tells what git on the host uses in a folder, for whoever is about to change that folder.

use std::path::{Component, Path, PathBuf};

use boundary_git::on_host::GitOnHost;

use super::config::{Setting, expand_path};
use super::repository::Repository;
use super::settings;
use super::visibility::enclosing_work_tree;
use crate::config::Config;
use crate::layout::{Layout, View};

/// `layout` is that of a sandbox in which the folder is writable, so it protects these paths.
pub(crate) fn on_host(layout: &Layout, config: &Config) -> GitOnHost {
    let mut found = GitOnHost::default();
    for entry in layout.entries() {
        if entry.view == View::Sealed {
            found.obeyed.push(entry.path.clone());
        }
    }
    for absent in &layout.repositories.must_stay_absent {
        let is_name = |part: &Component| matches!(part, Component::Normal(_));
        let rest: PathBuf = absent.rest.components().take_while(is_name).collect();
        found.obeyed.push(absent.folder.join(rest));
    }
    if let Some(work_tree) = enclosing_work_tree(layout, &config.paths)
        && let Some(repository) = Repository::at(work_tree)
    {
        let common = &repository.common_folder;
        if let Some((settings, default_excludes)) =
            settings::on_host(config, &common.join("config"))
        {
            let home = &config.paths.homes[0];
            let excludes = match settings.iter().rfind(|it| it.is("core", "excludesfile")) {
                Some(setting) => expand_path(setting.value.as_deref().unwrap_or_default(), home),
                None => Some(default_excludes),
            };
            found
                .exclude_files
                .extend(excludes.map(|file| work_tree.join(file)));
            for command in settings.iter().filter(|setting| is_command(setting)) {
                found.obeyed.extend(files_named_by(command, work_tree));
            }
        }
        found.exclude_files.push(common.join("info/exclude"));
        found.work_tree = Some(work_tree.into());
        found.git_folder = Some(repository.git_folder);
    }
    found
}

/// Returns whether git runs this setting's value in the course of its usual commands.
fn is_command(setting: &Setting) -> bool {
    matches!(
        (&*setting.section, &*setting.key),
        ("filter", "clean" | "smudge" | "process")
            | ("diff", "textconv" | "command" | "external")
            | ("merge", "driver")
            | ("core", "editor" | "pager" | "sshcommand")
    )
}

/// Returns the real paths of the files that the words of a command name, such as its script.
fn files_named_by(command: &Setting, work_tree: &Path) -> Vec<PathBuf> {
    let text = command
        .value
        .as_deref()
        .unwrap_or_default()
        .to_string_lossy();
    let mut files = Vec::new();
    for word in text.split([' ', '\t', '"', '\'']) {
        files.extend(
            work_tree
                .join(word)
                .canonicalize()
                .ok()
                .filter(|path| path.is_file()),
        );
    }
    files
}
