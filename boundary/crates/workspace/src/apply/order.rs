//! Orders changes so that the host makes sense at every instant at which an apply may be killed.

use std::cmp::Reverse;

use crate::review::{Change, Review};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Phase {
    /// Folders, files and git's objects are added or replaced, from the top down.
    Additions,
    /// A ref moves only once its objects are there.
    GitFiles,
    /// A loose ref is deleted only once the packed one is there.
    Deletions,
    /// From the bottom up, the emptied folders go. The files that decide what git ignores change
    /// only now, so that a repeat selects the same paths.
    Last,
}

pub(super) fn sorted(review: &Review) -> Vec<&Change> {
    let mut changes: Vec<_> = review.changes.iter().enumerate().collect();
    changes.sort_by_cached_key(|(position, change)| match phase_of(change) {
        Phase::Last => (Phase::Last, Reverse(*position)),
        phase => (phase, Reverse(0)),
    });
    changes.into_iter().map(|(_, change)| change).collect()
}

fn phase_of(change: &Change) -> Phase {
    let path = &change.shown_path;
    let decides_ignoring =
        path.ends_with(".gitignore") || (change.is_git_data() && path.ends_with("index"));
    match (change.old, change.new) {
        (_, Some(new)) if new.is_folder() => Phase::Additions,
        (Some(old), _) if old.is_folder() => Phase::Last,
        _ if decides_ignoring => Phase::Last,
        (_, None) => Phase::Deletions,
        _ if change.is_git_data() && path.iter().all(|name| name != "objects") => Phase::GitFiles,
        _ => Phase::Additions,
    }
}
