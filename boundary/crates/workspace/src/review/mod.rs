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
mod selection;
mod verdict;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

use self::change::relative_to;
pub(crate) use self::change::{Change, has_usual_mode};
pub use self::host_git::{GitOnHost, HostGit};
pub use self::selection::{Selection, Subject};
pub(crate) use self::verdict::Verdict;
use crate::error::{Result, refuse};
use crate::files::{Node, Tree};
use crate::layer::{Comparison, Pair};
use crate::store::{KeptFolder, Workspace};
use crate::summary::{LeftPath, Summary};

pub struct Review {
    root: PathBuf,
    subject: Subject,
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
    /// Reviews the changes to the host's folders.
    pub fn new(workspace: &Workspace, selection: &Selection, git: &dyn HostGit) -> Result<Self> {
        let root = root_of(workspace, git)?;
        let selected = selection.on_host(&root, workspace)?;
        let mut review = Self::empty(Subject::Host, &root, root.clone());
        for (number, folder) in workspace.manifest.reviewed_folders() {
            match Comparison::read(workspace, number)? {
                Some(comparison) => {
                    review.classify(comparison, workspace, git, &selected, selection)?
                }
                None => review.name_as_left(&folder.path, "the host no longer has this folder"),
            }
        }
        Ok(review)
    }

    /// Reviews the changes below the absolute paths of the image that `selection` names. The
    /// image's own files must show at `image`. Such a review must not be applied.
    pub fn of_image(
        workspace: &Workspace,
        image: &Path,
        selection: &Selection,
        git: &dyn HostGit,
    ) -> Result<Self> {
        let (Some(number), Some(tree)) = (workspace.manifest.image_folder(), Tree::open(image)?)
        else {
            refuse!("the workspace's image is gone from {image:?}");
        };
        let selected = selection.in_image(&tree);
        let comparison = Comparison::read_image(workspace, number, tree)?;
        let root = root_in_image(&comparison, &selected, git)?;
        let shown_root = Path::new("/").join(relative_to(image, &root));
        let mut review = Self::empty(Subject::Image, &shown_root, root);
        review.classify(comparison, workspace, git, &selected, selection)?;
        Ok(review)
    }

    fn empty(subject: Subject, shown_root: &Path, root: PathBuf) -> Self {
        Self {
            subject,
            root,
            folders: Vec::new(),
            changes: Vec::new(),
            summary: Summary {
                root: shown_root.to_string_lossy().into(),
                ..Summary::default()
            },
        }
    }

    fn classify(
        &mut self,
        comparison: Comparison,
        workspace: &Workspace,
        git: &dyn HostGit,
        selected: &BTreeSet<PathBuf>,
        selection: &Selection,
    ) -> Result<()> {
        // The first pair is the folder itself.
        if comparison.pairs.len() <= 1 {
            return Ok(());
        }
        let classifier = classifier::Classifier {
            comparison: &comparison,
            workspace,
            git,
            selected,
            includes_ignored: selection.includes_ignored,
        };
        let verdicts = classifier.decide(git.settings(&comparison.host.path)?)?;
        self.add_folder(comparison, verdicts)
    }

    pub fn summary(&self) -> &Summary {
        &self.summary
    }

    fn is_above_root(&self, path: &Path) -> bool {
        self.root != path && self.root.starts_with(path)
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
                // Only `apply` needs the new folders that lead to where the patch starts.
                Verdict::Apply(_)
                    if self.subject == Subject::Image && self.is_above_root(&on_host()) => {}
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

/// In an image, paths start from the folder that holds all that is selected, or from the top of
/// its work tree.
fn root_in_image(
    comparison: &Comparison,
    selected: &BTreeSet<PathBuf>,
    git: &dyn HostGit,
) -> Result<PathBuf> {
    let image = &comparison.host;
    let (mut root, mut existing) = (None, image.path.as_path());
    for folder in selected.first().unwrap_or(&image.path).ancestors() {
        let Ok(relative) = folder.strip_prefix(&image.path) else {
            break;
        };
        if !selected.iter().all(|path| path.starts_with(folder)) {
            continue;
        }
        if image.subtree(relative)?.is_some() {
            existing = folder;
            break;
        }
        let pair = comparison
            .find(relative)
            .map(|position| &comparison.pairs[position]);
        if root.is_none() && pair.is_some_and(Pair::is_folder_in_workspace) {
            root = Some(folder);
        }
    }
    let work_tree = git.settings(existing)?.work_tree;
    Ok(work_tree.unwrap_or(root.unwrap_or(existing).into()))
}
