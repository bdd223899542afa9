//! Checks, after a run, the files of git's that no mount could protect.

use std::collections::BTreeSet;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Component, Path, PathBuf};

use super::alternates::named_folder;
use super::harmless::harmless_version;
use super::quarantine::{OwnerAccess, Quarantine, open_folder};
use super::repository::{
    ALTERNATES_FILE, CONFIG_FILES, HOOK_NAMES, MAX_FILE_SIZE, SEQUENCER_OPTIONS, STRATEGY_FILE,
    TODO_FILES, is_built_in_strategy, is_git_folder, is_valid_head, owner_of_work_tree_folder,
    read_file, resolve_dot_git, resolve_pointer,
};
use super::visibility::{is_hidden, is_writable};
use crate::config::Config;
use crate::layout::Layout;
use crate::repository_plan::AbsentPath;

pub(super) struct Inspector<'a> {
    pub(super) layout: &'a Layout,
    config: &'a Config,
    quarantine: Quarantine,
    inspected: BTreeSet<PathBuf>,
    /// These folders stay open to their owner until the inspection ends.
    unlocked: Vec<OwnerAccess>,
}

/// Checks the git folders and the paths that the plan knows of.
pub(crate) fn inspect_known_files(layout: &Layout, config: &Config) {
    let mut inspector = Inspector::new(layout, config);
    for absent in &layout.repositories.must_stay_absent {
        inspector.check_absent(absent);
    }
    for folder in &layout.repositories.git_folders {
        inspector.check_git_folder(folder);
    }
    inspector.finish();
}

impl<'a> Inspector<'a> {
    pub(super) fn new(layout: &'a Layout, config: &'a Config) -> Self {
        Self {
            layout,
            config,
            quarantine: Quarantine::default(),
            inspected: BTreeSet::new(),
            unlocked: Vec::new(),
        }
    }

    pub(super) fn finish(self) {
        self.quarantine.finish();
    }

    /// A command can set every time of a file but this one.
    fn has_changed(&self, metadata: &Metadata) -> bool {
        (metadata.ctime(), metadata.ctime_nsec()) >= self.layout.repositories.started
    }

    /// Returns whether the folder's last change was not to its entries, as after a rename. The
    /// files in it may then be old, and yet new to git.
    fn was_moved(&self, folder: &Metadata) -> bool {
        self.has_changed(folder)
            && (folder.ctime(), folder.ctime_nsec()) != (folder.mtime(), folder.mtime_nsec())
    }

    /// Returns whether it has made a folder accessible that the command had closed.
    pub(super) fn unlock(&mut self, folder: &Path) -> bool {
        let is_closed = |metadata: Metadata| {
            metadata.is_dir() && metadata.mode() & 0o500 != 0o500 && self.has_changed(&metadata)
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
        let is_known = self.layout.repositories.git_folders.contains(folder);
        let is_moved = |metadata| self.was_moved(&metadata);
        let is_new = !is_known && folder.symlink_metadata().is_ok_and(is_moved);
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
        if self.has_unprotected_hooks(folder) {
            for name in HOOK_NAMES {
                if let Some(hook) = self.changed_file(folder, &format!("hooks/{name}"), is_new) {
                    self.quarantine.move_aside(&hook);
                }
            }
        }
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

    fn has_unprotected_hooks(&self, folder: &Path) -> bool {
        let hooks = folder.join("hooks");
        is_writable(self.layout, &hooks) && !self.layout.repositories.lifted.contains(&hooks)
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
        for name in ["modules", "worktrees"] {
            if let Some(path) = self.changed_file(folder, name, is_new)
                && path.is_symlink()
            {
                self.quarantine.move_aside(&path);
            }
        }
    }

    /// Puts back a `HEAD` without which git would look for the repository elsewhere.
    fn restore_head(&mut self, folder: &Path) {
        let head = folder.join("HEAD");
        let original = self.original(&head);
        // Git removes the folder of a work tree or a submodule as a whole.
        let is_in_use = folder.join("config").exists() || folder.join("commondir").exists();
        let is_valid = read_file(&head, MAX_FILE_SIZE).is_some_and(|text| is_valid_head(&text));
        let is_old_style = head
            .read_link()
            .is_ok_and(|target| target.starts_with("refs"));
        let is_intact = is_old_style || (is_valid && !head.is_symlink());
        if is_valid_head(original) && is_in_use && !is_intact {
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
    fn changed_file(&mut self, folder: &Path, name: &str, mut is_new: bool) -> Option<PathBuf> {
        let mut path = folder.to_owned();
        let mut parts = name.split('/').peekable();
        while let Some(part) = parts.next() {
            path.push(part);
            let metadata = path.symlink_metadata().ok()?;
            if !is_writable(self.layout, &path) || self.layout.repositories.lifted.contains(&path) {
                return None;
            }
            let has_changed = is_new || self.has_changed(&metadata);
            if parts.peek().is_none() {
                return if has_changed { Some(path) } else { None };
            }
            if metadata.is_symlink() {
                if has_changed {
                    self.quarantine.move_aside(&path);
                }
                return None;
            }
            is_new |= self.was_moved(&metadata);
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
