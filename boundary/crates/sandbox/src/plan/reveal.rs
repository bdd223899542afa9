//! Decides whether a pointer, such as a variable, a link or a `#!` line, may bring something from
//! a replaced folder into the sandbox.
//!
//! A pointer that a sandboxed command could have written brings in nothing, because one run could
//! otherwise choose what the next one sees.

use std::fs::File;
use std::io::Read;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use super::route::{Resolver, Route};
use crate::config::WorkingPaths;
use crate::credentials::is_in_credential_folder;
use crate::git;
use crate::layout::{Layout, View};

/// What wrote down the path that is being followed.
#[derive(Clone, Copy)]
pub(super) enum Origin<'a> {
    /// The caller's environment, or a place that is the same on every host.
    Caller,
    /// The content of the file with this real path.
    File(&'a Path),
}

pub(super) struct Revealer<'a> {
    pub(super) layout: &'a mut Layout,
    pub(super) paths: &'a WorkingPaths,
    resolver: Resolver,
    detours: Vec<PathBuf>,
}

impl<'a> Revealer<'a> {
    pub(super) fn new(layout: &'a mut Layout, paths: &'a WorkingPaths) -> Self {
        Self {
            layout,
            paths,
            resolver: Resolver::default(),
            detours: Vec::new(),
        }
    }

    /// Returns the route of a path, which may be relative to the working directory. It returns
    /// `None` if the command would not find the file outside either, or if it is to be hidden.
    pub(super) fn route(&mut self, path: &Path) -> Option<Route> {
        let route = self.resolver.route(&self.paths.cwd.join(path))?;
        let is_hidden = self.layout.view_of(&route.end) == Some(&View::Hidden);
        (!is_hidden && self.user_can_reach(&route.end)).then_some(route)
    }

    /// Returns whether the real path lies in a folder that the sandbox replaces with an empty one.
    pub(super) fn is_replaced(&self, path: &Path) -> bool {
        self.layout.view_of(path).is_some_and(View::is_tmpfs)
    }

    /// Returns whether the route may be completed: no command can have chosen a part of it that
    /// the sandbox lacks, and its end is nothing that must stay hidden.
    pub(super) fn may_follow(&self, route: &Route, origin: Origin) -> bool {
        let lacks_end = self.is_replaced(&route.end);
        if lacks_end && self.must_stay_hidden(&route.end) {
            return false;
        }
        // Each link chooses all that comes after it.
        let last_lacking = if lacks_end {
            Some(route.links.len())
        } else {
            let mut links = route.links.iter();
            links.rposition(|link| self.is_replaced(&link.path))
        };
        let Some(last_lacking) = last_lacking else {
            return true;
        };
        if matches!(origin, Origin::File(file) if self.may_be_planted(file)) {
            return false;
        }
        let choosers = &route.links[..last_lacking];
        !choosers.iter().any(|link| self.may_be_planted(&link.path))
    }

    /// Makes again the links of the route that lie in replaced folders.
    pub(super) fn restore_links(&mut self, route: &Route) {
        for link in &route.links {
            if self.is_replaced(&link.path) {
                self.layout.add(&link.path, View::Link(link.target.clone()));
            }
        }
        // Behind a planted link, a detour would tell the command which hidden folders exist.
        let is_chosen_by_user = || !route.links.iter().any(|l| self.may_be_planted(&l.path));
        if route.detours.iter().any(|folder| self.is_replaced(folder)) && is_chosen_by_user() {
            self.detours.extend_from_slice(&route.detours);
        }
    }

    /// Shows the end of the route read-only, along with the links that lead to it.
    pub(super) fn show(&mut self, route: &Route) {
        self.show_real(&route.end);
        self.restore_links(route);
    }

    pub(super) fn show_real(&mut self, path: &Path) {
        if self.is_replaced(path) && !self.must_stay_hidden(path) {
            self.layout.add(path, View::ReadOnly);
        }
    }

    /// Shows what the caller's `path` leads to if `is_harmless` accepts its real path, and warns
    /// otherwise. `user` says what needs it. The result is false if there was a warning.
    pub(super) fn show_or_warn(
        &mut self,
        path: &Path,
        user: &str,
        is_harmless: impl FnOnce(&Path) -> bool,
    ) -> bool {
        let Some(route) = self.route(path) else {
            return true;
        };
        let may_show = self.may_follow(&route, Origin::Caller)
            && (!self.is_replaced(&route.end) || is_harmless(&route.end));
        if may_show {
            self.show(&route);
        } else {
            self.warn(user, &route.end, &route.end);
        }
        may_show
    }

    /// Says that `user` lacks the file at `real`, and which path to grant.
    pub(super) fn warn(&mut self, user: &str, real: &Path, grant: &Path) {
        self.layout.warn(format!(
            "{user} leads to {real:?}, which the sandbox hides; to show it, add --read {grant:?}"
        ));
    }

    /// Creates the empty folders that routes pass through. This comes last, so that none of them
    /// covers something that is shown.
    pub(super) fn finish(self) {
        for folder in self.detours {
            let is_missing = self.layout.view_of(&folder).is_some_and(View::is_tmpfs)
                && !self
                    .layout
                    .entries()
                    .iter()
                    .any(|entry| entry.view != View::Hidden && entry.path.starts_with(&folder));
            if is_missing {
                self.layout.add(folder, View::PrivateTmpfs);
            }
        }
    }

    pub(super) fn must_stay_hidden(&self, real: &Path) -> bool {
        let is_for_another_user = self.paths.owner.is_some()
            && !self
                .paths
                .homes
                .first()
                .is_some_and(|h| real.starts_with(h))
            && self.paths.homes.iter().any(|home| real.starts_with(home));
        // A replaced folder with an entry of its own is all of `/tmp`, `/run` or the like.
        self.layout.has_entry(real)
            || self.paths.has_home_within(real)
            || is_for_another_user
            || (real.starts_with("/dev") && !real.starts_with("/dev/shm"))
            || is_in_credential_folder(real)
    }

    /// Returns whether a command of this run or of an earlier one could write the file or link at
    /// this real path. Any git work tree counts, since that is where commands usually run.
    pub(super) fn may_be_planted(&self, path: &Path) -> bool {
        if self.layout.is_writable_on_host(path) || self.layout.can_be_changed(path) {
            return true;
        }
        // Whoever may write to a whole home can read it too, and gains nothing from a link.
        let folders = path.ancestors().skip(1);
        folders
            .take_while(|folder| !self.paths.has_home_within(folder))
            .any(|folder| self.was_open_to_commands(folder))
    }

    pub(super) fn was_open_to_commands(&self, folder: &Path) -> bool {
        folder.join(".git").symlink_metadata().is_ok() || git::first_made_writable(folder).is_some()
    }

    /// Under `--user`, a mount must not take that user past a folder that is closed to them.
    fn user_can_reach(&self, real: &Path) -> bool {
        let Some((uid, gid)) = self.paths.owner else {
            return true;
        };
        real.ancestors().skip(1).all(|folder| {
            folder.metadata().is_ok_and(|metadata| {
                uid.is_root()
                    || metadata.uid() == uid.as_raw()
                    || metadata.mode() & 0o001 != 0
                    || (metadata.gid() == gid.as_raw() && metadata.mode() & 0o010 != 0)
            })
        })
    }
}

/// Returns whether the last name of the path is one of `names`.
pub(super) fn is_named(path: &Path, names: &[&str]) -> bool {
    path.file_name()
        .is_some_and(|name| names.iter().any(|listed| name == *listed))
}

/// Reads up to `limit` bytes from the start of a regular file. It never blocks on a FIFO.
pub(super) fn read_start(path: &Path, limit: usize) -> Option<Vec<u8>> {
    if !path.is_file() {
        return None;
    }
    let file = File::options()
        .read(true)
        .custom_flags(libc::O_NONBLOCK | libc::O_NOCTTY)
        .open(path)
        .ok()?;
    let mut start = Vec::with_capacity(limit.min(4096));
    file.take(limit as u64).read_to_end(&mut start).ok()?;
    Some(start)
}
