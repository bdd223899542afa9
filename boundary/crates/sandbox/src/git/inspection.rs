//! Checks, after a run, the files of git's that no mount could protect.

use std::cell::OnceCell;
use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use boundary_git::harmless::{is_built_in_strategy, is_valid_head};
use boundary_supervisor::event_log::EventLog;

use super::alternates::named_folder;
use super::changes::{has_changed, was_moved};
use super::harmless::harmless_version;
use super::hooks::is_from_template;
use super::named_paths::NamedPaths;
use super::quarantine::{OwnerAccess, Quarantine, open_folder};
use super::repository::{
    ALTERNATES_FILE, CONFIG_FILES, HOOK_NAMES, MAX_FILE_SIZE, REMEMBERED_FILES, SEQUENCER_OPTIONS,
    STRATEGY_FILE, TODO_FILES, is_git_folder, owner_of_work_tree_folder, read_file,
    resolve_dot_git, resolve_pointer,
};
use super::siblings::{warn_if_thrown_away, was_linked_from_outside};
use super::visibility::{is_hidden, is_writable};
use crate::config::Config;
use crate::layout::Layout;
use crate::repository_plan::AbsentPath;

pub(super) struct Inspector<'a> {
    pub(super) layout: &'a Layout,
    config: &'a Config,
    pub(super) quarantine: Quarantine,
    inspected: BTreeSet<PathBuf>,
    /// The user's settings are read only once a new hook has been found.
    named_by_user: OnceCell<NamedPaths>,
    /// These folders stay open to their owner until the inspection ends.
    unlocked: Vec<OwnerAccess>,
}

/// Checks the git folders and the paths that the plan knows of.
pub(crate) fn inspect_known_files(layout: &Layout, config: &Config, event_log: &EventLog) {
    let mut inspector = Inspector::new(layout, config, event_log);
    for absent in &layout.repositories.must_stay_absent {
        inspector.check_absent(absent);
    }
    for folder in &layout.repositories.git_folders {
        inspector.check_git_folder(folder);
    }
    for work_tree in &layout.repositories.unsealed_work_trees {
        inspector.check_dot_git(work_tree);
    }
    inspector.finish();
}

impl<'a> Inspector<'a> {
    pub(super) fn new(layout: &'a Layout, config: &'a Config, event_log: &EventLog) -> Self {
        Self {
            layout,
            config,
            quarantine: Quarantine::new(event_log),
            inspected: BTreeSet::new(),
            named_by_user: OnceCell::new(),
            unlocked: Vec::new(),
        }
    }

    pub(super) fn finish(self) {
        self.quarantine.finish();
    }

    /// Returns whether it has made a folder accessible that the command had closed.
    pub(super) fn unlock(&mut self, folder: &Path) -> bool {
        let is_closed = |metadata: Metadata| {
            metadata.is_dir()
                && metadata.mode() & 0o500 != 0o500
                && has_changed(self.layout, &metadata)
        };
        if folder.symlink_metadata().is_ok_and(is_closed)
            && is_writable(self.layout, folder)
            && let Ok(folder) = open_folder(folder)
            && let Some(access) = OwnerAccess::grant(&folder)
        {
            self.unlocked.push(access);
            return true;
        }
        false
    }

    fn check_absent(&mut self, absent: &AbsentPath) {
        let mut path = absent.folder.clone();
        let mut parts = absent.rest.components().peekable();
        while let Some(Component::Normal(name)) = parts.next() {
            self.unlock(&path);
            path.push(name);
            let Ok(metadata) = path.symlink_metadata() else {
                return;
            };
            let leads_on = matches!(parts.peek(), Some(Component::Normal(_)));
            if metadata.is_symlink() || !leads_on {
                return self.quarantine.move_aside(&path);
            }
        }
    }

    /// Checks a `.git` that is a file or a link.
    pub(super) fn check_dot_git(&mut self, work_tree: &Path) {
        let Some(dot_git) = self.changed_file(work_tree, ".git", false) else {
            return;
        };
        match resolve_dot_git(work_tree) {
            Some(folder) if self.layout.repositories.git_folders.contains(&folder) => {}
            Some(folder) if is_writable(self.layout, &folder) && is_git_folder(&folder) => {
                self.check_git_folder(&folder);
            }
            Some(folder) if was_linked_from_outside(self.layout, &folder, &dot_git) => {}
            // A test's stand-in for a `.git` file names nothing, and git refuses it.
            _ if read_file(&dot_git, 0).is_some() && !dot_git.is_symlink() => {}
            _ => self.quarantine.move_aside(&dot_git),
        }
    }

    /// Checks a work tree whose top has the entries of a git folder. Git falls back on those once
    /// its `.git` is damaged.
    pub(super) fn check_embedded_git_folder(&mut self, work_tree: &Path) {
        match self.changed_file(work_tree, "HEAD", false) {
            Some(head) => self.quarantine.move_aside(&head),
            None => self.check_git_folder(work_tree),
        }
    }

    pub(super) fn check_git_folder(&mut self, folder: &Path) {
        if !is_writable(self.layout, folder) || !self.inspected.insert(folder.into()) {
            return;
        }
        let is_new = self.is_new(folder);
        if is_new {
            warn_if_thrown_away(self.layout, self.config, folder);
        }
        self.unlock(folder);
        self.restore_head(folder);

        for name in CONFIG_FILES.into_iter().chain([SEQUENCER_OPTIONS]) {
            if let Some(path) = self.changed_file(folder, name, is_new) {
                let original = self.original(&path);
                if let Some(text) = harmless_version(&path, original, self.layout) {
                    self.quarantine.replace(&path, &text);
                }
            }
        }
        self.check_hooks(folder, is_new);
        for name in TODO_FILES {
            if let Some(path) = self.changed_file(folder, name, is_new) {
                self.drop_new_lines(&path, is_exec_step, b"noop\n");
            }
        }
        if let Some(path) = self.changed_file(folder, STRATEGY_FILE, is_new) {
            self.drop_new_lines(&path, |line| !is_built_in_strategy(line), b"");
        }
        self.check_pointers(folder, is_new);
    }

    /// Returns whether git has not used this folder before, however old the files in it are.
    fn is_new(&self, folder: &Path) -> bool {
        let known = &self.layout.repositories.git_folders;
        if known.contains(folder) {
            return false;
        }
        // The plan has listed all that lay in these two folders.
        let was_listed = |above: &Path| {
            (above.ends_with("modules") || above.ends_with("worktrees"))
                && above.parent().is_some_and(|owner| known.contains(owner))
        };
        let is_moved = |metadata| was_moved(self.layout, &metadata);
        folder.ancestors().any(was_listed) || folder.symlink_metadata().is_ok_and(is_moved)
    }

    fn check_hooks(&mut self, folder: &Path, is_new: bool) {
        let hooks = folder.join("hooks");
        if !is_writable(self.layout, &hooks) || hooks.symlink_metadata().is_err() {
            return;
        }
        for name in HOOK_NAMES {
            let Some(hook) = self.changed_file(folder, &format!("hooks/{name}"), is_new) else {
                continue;
            };
            let read = || NamedPaths::of_user(&self.config.paths);
            if !is_from_template(
                self.layout,
                self.named_by_user.get_or_init(read),
                &hook,
                name,
            ) {
                self.quarantine.move_aside(&hook);
            }
        }
    }

    fn check_pointers(&mut self, folder: &Path, is_new: bool) {
        if let Some(path) = self.changed_file(folder, "commondir", is_new) {
            let is_usual = read_file(&path, 6).is_some_and(|text| text == b"../..\n");
            match resolve_pointer(folder, "commondir") {
                Some(common) if is_usual && owner_of_work_tree_folder(folder).is_some() => {
                    if !self.layout.repositories.git_folders.contains(&common) {
                        self.check_git_folder(&common);
                    }
                }
                _ => self.quarantine.move_aside(&path),
            }
        }
        if let Some(path) = self.changed_file(folder, ALTERNATES_FILE, is_new) {
            let (layout, config, objects) = (self.layout, self.config, folder.join("objects"));
            let is_out_of_sight = |line: &[u8]| match named_folder(&objects, line) {
                Some(named) => !named
                    .canonicalize()
                    .is_ok_and(|real| !is_hidden(layout, config, &real)),
                None => false,
            };
            self.drop_new_lines(&path, is_out_of_sight, b"");
        }
    }

    /// Puts back a `HEAD` without which git would look for the repository elsewhere.
    fn restore_head(&mut self, folder: &Path) {
        let head = folder.join("HEAD");
        let original = self.original(&head);
        let is_unchanged = |metadata| !has_changed(self.layout, &metadata);
        if !is_valid_head(original) || head.symlink_metadata().is_ok_and(is_unchanged) {
            return;
        }
        // Git removes the folder of a work tree or a submodule as a whole.
        let is_in_use = folder.join("config").exists() || folder.join("commondir").exists();
        let is_valid = read_file(&head, MAX_FILE_SIZE).is_some_and(|text| is_valid_head(&text));
        let is_old_style = head
            .read_link()
            .is_ok_and(|target| target.starts_with("refs"));
        let is_intact = is_old_style || (is_valid && !head.is_symlink());
        if is_in_use && !is_intact {
            self.quarantine.replace(&head, original);
        }
    }

    fn original(&self, path: &Path) -> &'a [u8] {
        match self.layout.repositories.originals.get(path) {
            Some(text) => text,
            None => &[],
        }
    }

    /// Returns the path of `name` in `folder` if the command may have written it. A new link on the
    /// way to it is moved aside.
    fn changed_file(&mut self, folder: &Path, name: &str, was_new: bool) -> Option<PathBuf> {
        // The plan has a copy of these, so their times need not be trusted.
        let has_original = self.layout.repositories.git_folders.contains(folder)
            && REMEMBERED_FILES.contains(&name);
        let mut is_new = was_new;
        let mut path = folder.to_owned();
        let mut parts = name.split('/').peekable();
        while let Some(part) = parts.next() {
            path.push(part);
            let metadata = path.symlink_metadata().ok()?;
            if !is_writable(self.layout, &path) || self.layout.repositories.lifted.contains(&path) {
                return None;
            }
            let is_changed = is_new || has_changed(self.layout, &metadata);
            if parts.peek().is_none() {
                return if is_changed { Some(path) } else { None };
            }
            if metadata.is_symlink() {
                if has_changed(self.layout, &metadata) || was_new {
                    self.quarantine.move_aside(&path);
                }
                return None;
            }
            is_new |= was_moved(self.layout, &metadata)
                || (has_original && has_changed(self.layout, &metadata));
            if metadata.mode() & 0o500 != 0o500 {
                self.unlock(&path);
            }
        }
        None
    }

    /// Takes out the dangerous lines that were not there before the run. If no line is left, the
    /// file holds `if_empty`.
    fn drop_new_lines(
        &mut self,
        path: &Path,
        is_dangerous: impl Fn(&[u8]) -> bool,
        if_empty: &[u8],
    ) {
        let original = self.original(path);
        let text = match read_file(path, MAX_FILE_SIZE) {
            Some(text) if !path.is_symlink() => text,
            _ => return self.quarantine.replace(path, original),
        };
        let old_lines: BTreeSet<_> = original.split(|&byte| byte == b'\n').collect();
        let mut kept = Vec::new();
        for line in text.split_inclusive(|&byte| byte == b'\n') {
            let bare = line.strip_suffix(b"\n").unwrap_or(line);
            if old_lines.contains(bare) || !is_dangerous(bare) {
                kept.extend(line);
            }
        }
        if kept.len() < text.len() {
            let harmless = if kept.is_empty() { if_empty } else { &kept };
            self.quarantine.replace(path, harmless);
        }
    }
}

/// No step of a rebase but `exec`, or `x` for short, starts with these letters.
fn is_exec_step(line: &[u8]) -> bool {
    let line = line.trim_ascii_start();
    line.starts_with(b"ex") || line.starts_with(b"x")
}
