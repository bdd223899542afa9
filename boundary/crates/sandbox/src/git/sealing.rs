//! Makes a path that git obeys unchangeable, together with every link on the way to it.

use std::path::{Component, Path, PathBuf};

use boundary_sys::error::StepError;
use boundary_sys::path::MAX_LINKS;

use super::named_paths::NamedPaths;
use super::replaced_files::{note_sealed_config, note_sealed_file};
use super::visibility::is_writable;
use crate::layout::{Layout, View};
use crate::repository_plan::AbsentPath;

/// The planning of all repositories together may look at this many names.
const MAX_STEPS: usize = 400_000;

/// The protection of all repositories together may take this many mounts.
const MAX_MOUNTS: usize = 4_000;

/// A path that git obeys may lie this many folders deep.
const MAX_DEPTH: usize = 64;

/// Adds protections to a layout, and bounds the work that a repository can cause.
pub(super) struct Sealer<'a> {
    pub(super) layout: &'a mut Layout,
    /// The repository that is being planned, which an error names.
    pub(super) subject: PathBuf,
    steps: usize,
    max_entries: usize,
}

impl<'a> Sealer<'a> {
    pub(super) fn new(layout: &'a mut Layout) -> Self {
        Self {
            max_entries: layout.entries().len() + MAX_MOUNTS,
            layout,
            subject: PathBuf::new(),
            steps: 0,
        }
    }

    /// Counts work, and fails once a limit is passed.
    pub(super) fn charge(&mut self, steps: usize) -> Result<(), StepError> {
        self.steps += steps;
        if self.steps > MAX_STEPS {
            return Err(self.refusal(&format!("has over {MAX_STEPS} names and settings to check")));
        }
        if self.layout.entries().len() > self.max_entries {
            return Err(self.refusal(&format!("takes over {MAX_MOUNTS} mounts")));
        }
        Ok(())
    }

    fn refusal(&self, excess: &str) -> StepError {
        StepError::because(
            format!("protect the repository {:?}", self.subject),
            format_args!(
                "it {excess}; remove what is not needed from its modules, worktrees, hooks and \
                 config, or name it with --read or --overlay"
            ),
        )
    }

    /// Accounts for a configuration that has been read, and fails if it was not read whole.
    pub(super) fn charge_for(&mut self, named: &NamedPaths) -> Result<(), StepError> {
        if let Some(file) = &named.oversized_file {
            return Err(StepError::because(
                format!("protect the files that {file:?} names"),
                "a git configuration may have 1 MiB and 255 includes in all; shorten it",
            ));
        }
        self.charge(named.cost)
    }

    /// Seals what `path` leads to from the real folder `start`, or watches for it to appear.
    pub(super) fn seal(&mut self, start: &Path, path: &Path) -> Result<(), StepError> {
        if let Some(real) = self.fix_route(start, path)? {
            self.seal_real(&real);
        }
        Ok(())
    }

    /// Seals a configuration file as [`Self::seal`] does, and keeps its text.
    pub(super) fn seal_config(&mut self, start: &Path, path: &Path) -> Result<(), StepError> {
        let Some(real) = self.fix_route(start, path)? else {
            return Ok(());
        };
        self.seal_real(&real);
        let size = note_sealed_config(self.layout, &real);
        self.charge(size / 256)
    }

    /// Seals the links on the way to `path`, and returns its real path. If it does not exist, it
    /// is noted as one that must stay absent.
    pub(super) fn fix_route(
        &mut self,
        start: &Path,
        path: &Path,
    ) -> Result<Option<PathBuf>, StepError> {
        let mut real = start.to_owned();
        let mut rest = path.to_owned();
        let mut links = 0;
        loop {
            // A long path costs more to copy and to look up.
            self.charge(1 + rest.as_os_str().len() / 256)?;
            let mut parts = rest.components();
            let Some(part) = parts.next() else {
                return Ok(Some(real));
            };
            let mut after = parts.as_path().to_owned();
            match part {
                Component::RootDir => real = "/".into(),
                Component::ParentDir => {
                    // A link in place of this folder would give `..` another meaning.
                    self.pin(&real);
                    real.pop();
                }
                Component::Normal(name) => {
                    let next = real.join(name);
                    if next.components().count() > MAX_DEPTH {
                        return Err(self.refusal(&format!("names a path over {MAX_DEPTH} deep")));
                    }
                    let Ok(metadata) = next.symlink_metadata() else {
                        self.watch(real, rest);
                        return Ok(None);
                    };
                    if metadata.is_symlink() {
                        self.seal_real(&next);
                        links += 1;
                        match next.read_link() {
                            Ok(target) if links <= MAX_LINKS => after = target.join(after),
                            _ => return Ok(None),
                        }
                    } else if metadata.is_dir() || after.components().next().is_none() {
                        real = next;
                    } else {
                        // A file stands where the path needs a folder, and has to stay there.
                        self.seal_real(&next);
                        return Ok(None);
                    }
                }
                Component::CurDir | Component::Prefix(_) => {}
            }
            rest = after;
        }
    }

    fn watch(&mut self, folder: PathBuf, rest: PathBuf) {
        if is_writable(self.layout, &folder) {
            self.pin(&folder);
            let absent = AbsentPath { folder, rest };
            self.layout.repositories.must_stay_absent.push(absent);
        }
    }

    pub(super) fn pin(&mut self, real: &Path) {
        if is_writable(self.layout, real) {
            self.layout.pin(real);
        }
    }

    /// Seals a real path, unless the configuration grants it by name.
    pub(super) fn seal_real(&mut self, real: &Path) {
        if is_writable(self.layout, real) && !self.lift_if_granted(real) {
            self.layout.seal(real);
            note_sealed_file(self.layout, real);
        }
    }

    /// Returns whether the configuration grants this very path, and then leaves it unprotected.
    pub(super) fn lift_if_granted(&mut self, real: &Path) -> bool {
        if self.layout.views_at(real).next() == Some(&View::Writable) {
            self.layout.repositories.lifted.insert(real.into());
            // Git replaces a file by renaming another over it, which a mount point would refuse.
            let is_parent_writable = real.parent().is_some_and(|up| is_writable(self.layout, up));
            if is_parent_writable && real.is_file() {
                self.layout.remove(real);
            }
        }
        self.layout.repositories.lifted.contains(real)
    }
}
