//! Gives a verdict on each path of one kept folder, from the top down.

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use boundary_git::folder::MARKERS;

use super::change::Details;
use super::git_folder::{Role, role_of};
use super::git_verdicts::{COULD_RUN_CODE, GitFolder, judge_dot_git};
use super::host_git::{GitOnHost, HostGit};
use super::ignore_rules::IgnoreRules;
use super::verdict::Verdict;
use crate::error::Result;
use crate::layer::{Comparison, Pair};
use crate::store::Workspace;

pub(super) struct Classifier<'a> {
    pub(super) comparison: &'a Comparison,
    pub(super) workspace: &'a Workspace,
    pub(super) git: &'a dyn HostGit,
    /// The absolute paths at and below which changes count.
    pub(super) selected: &'a BTreeSet<PathBuf>,
    pub(super) includes_ignored: bool,
}

/// What a folder passes on to the entries in it.
#[derive(Clone, Default)]
struct Inherited {
    is_selected: bool,
    ignore_rules: IgnoreRules,
    git_folder: Option<Rc<GitFolder>>,
    /// This is true right in a folder that must not become a git folder.
    must_stay_ordinary: bool,
    /// Nothing below is applied, for this reason.
    withheld_because: Option<&'static str>,
    /// Nothing below is applied or named.
    skips_children: bool,
}

impl Classifier<'_> {
    /// `settings` are those that apply at the top of the folder.
    pub(super) fn decide(&self, settings: GitOnHost) -> Result<Vec<Verdict>> {
        let (pairs, top) = (&self.comparison.pairs, &self.comparison.host.path);
        let mut obeyed = BTreeSet::from_iter(settings.obeyed.iter().cloned());
        let mut at_top = Inherited {
            is_selected: top.ancestors().any(|path| self.selected.contains(path)),
            ignore_rules: IgnoreRules::of(top, &settings)?,
            ..Inherited::default()
        };
        at_top.enter_role(
            role_of(self.comparison, &pairs[0])?,
            self.comparison,
            &pairs[0],
        )?;

        let mut verdicts = vec![Verdict::Skipped];
        let mut open_folders = vec![(0, at_top)];
        for (position, pair) in pairs.iter().enumerate().skip(1) {
            self.workspace.progress.advance("comparing")?;
            while open_folders.pop_if(|(at, _)| *at > pair.parent).is_some() {}
            let around = &open_folders[open_folders.len() - 1].1;
            let (verdict, inside) = self.judge(pair, around, &mut obeyed)?;
            verdicts.push(verdict);
            open_folders.push((position, inside));
        }
        self.reconcile_folders(&mut verdicts)?;
        Ok(verdicts)
    }

    /// Returns the verdict on a path, and what the paths below it inherit.
    fn judge(
        &self,
        pair: &Pair,
        around: &Inherited,
        obeyed: &mut BTreeSet<PathBuf>,
    ) -> Result<(Verdict, Inherited)> {
        let on_host = self.comparison.host.path.join(&pair.path);
        let is_a_folder = pair.is_folder_in_workspace() || pair.is_folder_on_host();
        let mut inside = Inherited {
            is_selected: around.is_selected || self.selected.contains(&on_host),
            must_stay_ordinary: false,
            ..around.clone()
        };
        if on_host == self.workspace.folder.path {
            inside.skips_children = true;
        }
        if inside.skips_children {
            return Ok((Verdict::Skipped, inside));
        }

        let is_dot_git = pair.path.ends_with(".git");
        let is_ignored = self.is_ignored(pair, &on_host, around);
        let mut role = Role::Ordinary;
        if is_a_folder {
            role = role_of(self.comparison, pair)?;
            inside.enter_role(role, self.comparison, pair)?;
            self.enter_work_tree(pair, &on_host, &mut inside, obeyed)?;
        }
        let is_marker = MARKERS.iter().any(|name| pair.path.ends_with(name));
        let turns_into_git_folder = around.must_stay_ordinary && is_marker && pair.host.is_none();
        let is_refused_git_folder =
            turns_into_git_folder || (is_dot_git && role == Role::MustStayOrdinary);
        inside.skips_children |= is_refused_git_folder;
        // The host's own configuration is the one obeyed file into which something is merged.
        let is_merged = around.git_folder.as_ref().is_some_and(|folder| {
            pair.path.ends_with("config") && pair.path.parent() == Some(&folder.path)
        });
        // A submodule that is moved or removed must lose its `.git` file.
        let is_unlinked = is_dot_git && pair.new.is_none();
        if !is_merged && !is_unlinked && changes_what_git_obeys(pair, &on_host, obeyed) {
            inside.withheld_because = Some(COULD_RUN_CODE);
        }

        let verdict = if !inside.is_selected {
            Verdict::Skipped
        } else if is_ignored {
            inside.skips_children |= inside.git_folder.is_some();
            Verdict::Ignored
        } else if role == Role::Removed {
            Verdict::Withheld("a repository is never removed".into())
        } else if is_refused_git_folder {
            Verdict::Withheld(COULD_RUN_CODE.into())
        } else if matches!(role, Role::Existing | Role::New) {
            self.judge_git_folder_itself(pair)?
        } else if let Some(git_folder) = &around.git_folder {
            git_folder.judge(self.comparison, pair)?
        } else if is_dot_git {
            judge_dot_git(self.comparison, pair)?
        } else {
            Verdict::of_plain(self.comparison, pair)?
        };
        match inside.withheld_because {
            Some(reason) => Ok((verdict.withhold(pair, reason), inside)),
            None => Ok((verdict, inside)),
        }
    }

    fn is_ignored(&self, pair: &Pair, on_host: &Path, around: &Inherited) -> bool {
        // No rule applies to a repository's own folder, though one may cover its whole work tree.
        let is_own_folder = pair.path.ends_with(".git") && !around.ignore_rules.ignores_all();
        if self.includes_ignored || around.git_folder.is_some() || is_own_folder {
            return false;
        }
        pair.nodes()
            .all(|node| around.ignore_rules.ignores(on_host, node.is_folder()))
    }

    /// Updates the ignore rules for a folder, which may be the top of another repository.
    fn enter_work_tree(
        &self,
        pair: &Pair,
        on_host: &Path,
        inside: &mut Inherited,
        obeyed: &mut BTreeSet<PathBuf>,
    ) -> Result<()> {
        let host = &self.comparison.host;
        if inside.git_folder.is_some() {
            return Ok(());
        }
        inside.ignore_rules = inside.ignore_rules.enter(host, &pair.path)?;
        if pair.is_folder_on_host() && host.has(pair.path.join(".git"))? {
            let settings = self.git.settings(on_host)?;
            if !inside.ignore_rules.ignores_all() {
                inside.ignore_rules = IgnoreRules::of(on_host, &settings)?;
            }
            obeyed.extend(settings.obeyed);
        }
        Ok(())
    }

    fn judge_git_folder_itself(&self, pair: &Pair) -> Result<Verdict> {
        if pair.is_folder_on_host() {
            return Ok(Verdict::Skipped);
        }
        let mut verdict = Verdict::of_plain(self.comparison, pair)?;
        if let Verdict::Apply(details) = &mut verdict {
            // A file of the host's that this folder replaces must show in the patch.
            if pair.host.is_none() {
                details.git_folder = Some(pair.path.clone());
                details.is_new_repository = true;
            }
        }
        Ok(verdict)
    }

    /// Keeps each folder that still holds something, and adds each folder that a new file needs.
    fn reconcile_folders(&self, verdicts: &mut [Verdict]) -> Result<()> {
        let pairs = &self.comparison.pairs;
        let mut stays_filled = vec![false; pairs.len()];
        // For each folder, this is the change that needs it to exist.
        let mut needed_by: Vec<Option<usize>> = vec![None; pairs.len()];
        for (position, pair) in pairs.iter().enumerate().skip(1).rev() {
            let mut is_applied = matches!(verdicts[position], Verdict::Apply(_));
            if is_applied && stays_filled[position] && !pair.is_folder_in_workspace() {
                is_applied = false;
                verdicts[position] = match pair.new {
                    Some(_) => Verdict::Withheld(
                        "the host's folder holds files that are ignored or left".into(),
                    ),
                    None => Verdict::Skipped,
                };
            }
            if let Some(child) = needed_by[position]
                && let Verdict::Apply(of_child) = &verdicts[child]
                && !is_applied
                && !pair.is_folder_on_host()
            {
                is_applied = true;
                let git_folder = of_child.git_folder.clone();
                verdicts[position] = Verdict::Apply(Details {
                    is_conflict: self.comparison.has_host_changed(pair)?,
                    git_folder: git_folder.filter(|_| pair.host.is_none()),
                    ..Details::default()
                });
            }
            if is_applied && pair.new.is_some() {
                needed_by[pair.parent] = Some(position);
            }
            stays_filled[pair.parent] |= pair.host.is_some() && !is_applied;
        }
        Ok(())
    }
}

impl Inherited {
    fn enter_role(&mut self, role: Role, comparison: &Comparison, pair: &Pair) -> Result<()> {
        match role {
            Role::Ordinary => {}
            Role::Existing | Role::New => {
                let folder = GitFolder::read(comparison, &pair.path, role == Role::New)?;
                self.git_folder = Some(Rc::new(folder));
            }
            Role::Removed => self.skips_children = true,
            Role::MustStayOrdinary => self.must_stay_ordinary = true,
        }
        Ok(())
    }
}

/// Returns whether the path is obeyed, or would lead git to another file than the obeyed one.
fn changes_what_git_obeys(pair: &Pair, on_host: &Path, obeyed: &BTreeSet<PathBuf>) -> bool {
    match obeyed.range(on_host.to_owned()..).next() {
        Some(first) if first == on_host => true,
        Some(first) => {
            first.starts_with(on_host) && pair.new.is_some() && !pair.is_folder_in_workspace()
        }
        None => false,
    }
}
