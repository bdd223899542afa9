//! Decides what `diff` shows and `apply` makes. Both use one [`Review`], so they cannot disagree.

mod change;
mod classifier;
mod git_config;
mod git_folder;
mod git_verdicts;
mod host_git;
mod ignore_rules;
mod ref_merge;
mod refs;
mod verdict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::change::relative_to;
pub(crate) use self::change::{Change, has_usual_mode};
pub use self::host_git::{GitOnHost, HostGit};
pub(crate) use self::verdict::Verdict;
use crate::error::{Result, refuse};
use crate::files::{Node, Tree};
use crate::layer::{Comparison, Pair};
use crate::store::{KeptFolder, Workspace};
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
            root: root_of(workspace, git)?,
            folders: Vec::new(),
            changes: Vec::new(),
            summary: Summary::default(),
        };
        review.summary.root = review.root.to_string_lossy().into();
        let selected = resolve(&selection.paths, &review.root, workspace)?;
        for (number, folder) in workspace.manifest.reviewed_folders() {
            let Some(comparison) = Comparison::read(workspace, number)? else {
                review.name_as_left(&folder.path, "the host no longer has this folder");
                continue;
            };
            // The first pair is the folder itself.
            if comparison.pairs.len() > 1 {
                let classifier = classifier::Classifier {
                    comparison: &comparison,
                    workspace,
                    git,
                    selected: &selected,
                    includes_ignored: selection.includes_ignored,
                };
                let verdicts = classifier.decide(git.settings(&folder.path)?)?;
                review.add_folder(comparison, verdicts)?;
            }
        }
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
                    self.summary.ignored_count +=
                        u64::from(pair.nodes().any(|node| !node.is_folder()));
                    if !matches!(folder.verdicts[pair.parent], Verdict::Ignored) {
                        let path = relative_to(&self.root, &on_host());
                        self.summary.ignored.push(path.to_string_lossy().into());
                    }
                }
                Verdict::Withheld(reason) => self.name_as_left(&on_host(), reason),
                Verdict::Apply(details) => {
                    let shown_path = relative_to(&self.root, &on_host());
                    let place = (self.folders.len(), position);
                    let change = Change::new(place, pair, shown_path, details.clone());
                    self.changes.push(change);
                }
                _ => {}
            }
            if let Some(reason) = folder.verdicts[position].withheld_part() {
                self.name_as_left(&on_host(), reason);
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

    fn name_as_left(&mut self, on_host: &Path, reason: &str) {
        self.summary.left.push(LeftPath {
            path: relative_to(&self.root, on_host).to_string_lossy().into(),
            reason: reason.into(),
        });
    }

    /// Returns the host's file or link at a change's path, or `None` if it has over `limit` bytes.
    pub(crate) fn old_content(&self, change: &Change, limit: u64) -> Result<Option<Vec<u8>>> {
        let comparison = &self.folders[change.folder].comparison;
        let pair = &comparison.pairs[change.position];
        read_side(&comparison.host, pair, pair.host, limit)
    }

    /// Returns the workspace's file or link, as [`Self::old_content`] does.
    pub(crate) fn new_content(&self, change: &Change, limit: u64) -> Result<Option<Vec<u8>>> {
        let comparison = &self.folders[change.folder].comparison;
        let pair = &comparison.pairs[change.position];
        match &pair.new {
            Some(stored) => read_side(
                comparison.stored.tree_of(stored),
                pair,
                pair.new_node(),
                limit,
            ),
            None => Ok(Some(Vec::new())),
        }
    }
}

fn read_side(tree: &Tree, pair: &Pair, node: Option<Node>, limit: u64) -> Result<Option<Vec<u8>>> {
    let Some(node) = node else {
        return Ok(Some(Vec::new()));
    };
    if node.size > limit {
        return Ok(None);
    }
    match tree.content(&pair.path, node.kind, limit)? {
        Some(bytes) => Ok(Some(bytes)),
        None => refuse!(
            "{:?} changed while the diff was being written; try again",
            pair.path
        ),
    }
}

/// Paths start from the first reviewed folder, or from the top of its work tree, as git expects.
fn root_of(workspace: &Workspace, git: &dyn HostGit) -> Result<PathBuf> {
    let Some((_, KeptFolder { path, .. })) = workspace.manifest.reviewed_folders().next() else {
        return Ok("/".into());
    };
    if Tree::open(path)?.is_none() {
        refuse!("the workspace's folder {path:?} is gone from the host; put it back, or create it");
    }
    Ok(git.settings(path)?.work_tree.unwrap_or(path.clone()))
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
