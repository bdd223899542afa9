//! Decides what `diff` shows and `apply` makes. Both use one [`Review`], so they cannot disagree.

mod change;
mod git_config;
mod git_folder;
mod git_verdicts;
mod host_git;
mod ignore_rules;
mod judge;
mod refs;
mod verdict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::change::relative_to;
pub(crate) use self::change::{Change, has_usual_mode};
pub use self::host_git::{GitSettings, HostGit};
pub(crate) use self::verdict::Verdict;
use crate::error::{Result, refuse};
use crate::layer::Comparison;
use crate::store::Workspace;
use crate::summary::{LeftPath, Summary};

/// Which of a workspace's changes to look at.
#[derive(Default)]
pub struct Selection {
    /// Only these paths count, unless there are none. A relative one starts from the working
    /// directory if that is in a kept folder, and otherwise from where the patch's paths start.
    pub paths: Vec<PathBuf>,
    pub includes_ignored: bool,
}

pub struct Review {
    root: PathBuf,
    pub(crate) folders: Vec<ReviewedFolder>,
    /// Each folder comes before what is in it.
    pub(crate) changes: Vec<Change>,
    summary: Summary,
}

pub(crate) struct ReviewedFolder {
    pub(crate) comparison: Comparison,
    /// There is one for each pair of the comparison.
    pub(crate) verdicts: Vec<Verdict>,
}

impl Review {
    pub fn new(workspace: &Workspace, selection: &Selection, git: &dyn HostGit) -> Result<Self> {
        let mut review = Self {
            root: PathBuf::new(),
            folders: Vec::new(),
            changes: Vec::new(),
            summary: Summary::default(),
        };
        let mut selected = None;
        for (number, folder) in workspace.manifest.reviewed_folders() {
            let comparison = Comparison::read(workspace, number)?;
            let is_first = selected.is_none();
            let has_entries = comparison.as_ref().is_some_and(|it| it.pairs.len() > 1);
            let mut settings = GitSettings::default();
            if has_entries || (is_first && comparison.is_some()) {
                settings = git.settings(&folder.path)?;
            }
            if is_first {
                review.root = settings.work_tree.clone().unwrap_or(folder.path.clone());
            }
            let selected = match &selected {
                Some(selected) => selected,
                None => selected.insert(resolve(&selection.paths, &review.root, workspace)?),
            };
            match comparison {
                Some(comparison) if has_entries => {
                    let judge = judge::Judge {
                        comparison: &comparison,
                        workspace,
                        git,
                        selected,
                        includes_ignored: selection.includes_ignored,
                    };
                    let verdicts = judge.decide(settings)?;
                    review.add_folder(comparison, verdicts)?;
                }
                Some(_) => {}
                None if is_first => refuse!(
                    "the workspace's folder {:?} is gone from the host; put it back, or create it",
                    folder.path
                ),
                None => review.leave(&folder.path, "the host no longer has this folder"),
            }
        }
        review.summary.root = review.root.to_string_lossy().into();
        Ok(review)
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    fn add_folder(&mut self, comparison: Comparison, verdicts: Vec<Verdict>) -> Result<()> {
        let folder = ReviewedFolder {
            comparison,
            verdicts,
        };
        let (comparison, first_change) = (&folder.comparison, self.changes.len());
        for (position, pair) in comparison.pairs.iter().enumerate() {
            let on_host = || comparison.host.path.join(&pair.path);
            match &folder.verdicts[position] {
                Verdict::Ignored => {
                    let mut nodes = pair.new_node().into_iter().chain(pair.host);
                    self.summary.ignored_count += u64::from(nodes.any(|node| !node.is_folder()));
                }
                Verdict::Left(reason) => self.leave(&on_host(), reason),
                Verdict::Apply(details) => {
                    let shown_path = relative_to(&self.root, &on_host());
                    let place = (self.folders.len(), position);
                    let change = Change::new(place, pair, shown_path, details.clone());
                    self.changes.push(change);
                }
                _ => {}
            }
            if let Some(reason) = folder.verdicts[position].what_is_held_back() {
                self.leave(&on_host(), reason);
            }
        }
        let changes = &mut self.changes[first_change..];
        change::mark_implied_folders(changes);
        for change in &*changes {
            change.add_to(&mut self.summary);
        }
        self.summary
            .refs
            .extend(refs::moved(comparison, &folder.verdicts, &self.root)?);
        self.folders.push(folder);
        Ok(())
    }

    fn leave(&mut self, on_host: &Path, reason: &str) {
        self.summary.left.push(LeftPath {
            path: relative_to(&self.root, on_host).to_string_lossy().into(),
            reason: reason.into(),
        });
    }

    /// Returns what the host has at a change's path. A file of over `limit` bytes gives `None`.
    pub(crate) fn old_content(&self, change: &Change, limit: u64) -> Result<Option<Vec<u8>>> {
        let comparison = &self.folders[change.folder].comparison;
        match change.old {
            Some(old) if old.has_content() => {
                let path = &comparison.pairs[change.position].path;
                comparison.host.content(path, old.kind, limit)
            }
            _ => Ok(Some(Vec::new())),
        }
    }

    /// Returns what the workspace has at a change's path, as [`Self::old_content`] does.
    pub(crate) fn new_content(&self, change: &Change, limit: u64) -> Result<Option<Vec<u8>>> {
        let comparison = &self.folders[change.folder].comparison;
        let pair = &comparison.pairs[change.position];
        match &pair.new {
            Some(stored) if stored.node.has_content() => {
                let tree = comparison.stored.tree_of(stored);
                tree.content(&pair.path, stored.node.kind, limit)
            }
            _ => Ok(Some(Vec::new())),
        }
    }
}

/// Returns the absolute paths that the user has selected, or `/` for all.
fn resolve(paths: &[PathBuf], root: &Path, workspace: &Workspace) -> Result<BTreeSet<PathBuf>> {
    if paths.is_empty() {
        return Ok(BTreeSet::from(["/".into()]));
    }
    let folders = || {
        workspace
            .manifest
            .reviewed_folders()
            .map(|(_, it)| &it.path)
    };
    let start = match std::env::current_dir() {
        Ok(cwd) if cwd.starts_with(root) || folders().any(|top| cwd.starts_with(top)) => cwd,
        _ => root.to_owned(),
    };
    let mut selected = BTreeSet::new();
    for given in paths {
        let is_kept =
            |path: &Path| folders().any(|top| path.starts_with(top) || top.starts_with(path));
        let mut path = change::without_dots(&start.join(given));
        // The path may lead to a kept folder through a link.
        if !is_kept(&path)
            && let Some(existing) = path.ancestors().find(|above| above.exists())
            && let (Ok(real), Ok(rest)) = (existing.canonicalize(), path.strip_prefix(existing))
        {
            path = real.join(rest);
        }
        if !is_kept(&path) {
            refuse!(
                "{given:?} is in none of the folders that the workspace keeps for review: {:?}",
                Vec::from_iter(folders())
            );
        }
        selected.insert(path);
    }
    Ok(selected)
}
