//! Puts a file that the user's git reads at the path where git looks for it in the sandbox.
//!
//! It also seals the original, because a command that could change the file, or a link on the way
//! to it, could make the host's git run code, or make the next run show something hidden.

use std::ffi::OsString;
use std::io;
use std::os::unix::fs::{MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use boundary_sys::path::MAX_LINKS;

use crate::config::WorkingPaths;
use crate::git::config::read_bounded;
use crate::git::replaced_files::note_sealed_file;
use crate::layout::{Layout, View};
use crate::repository_plan::AbsentPath;

/// A file that is copied may hold this many bytes.
const MAX_BYTES: u64 = 1 << 20;
/// This many entries of a hooks folder are looked at. Git knows fewer than 30 hooks.
const MAX_HOOKS: usize = 256;

/// How a file of the host enters the sandbox where it would otherwise be hidden.
pub(super) enum Form {
    /// This text stands in for the file, which the given user owns.
    Filtered {
        text: Vec<u8>,
        owner: Option<u32>,
    },
    Copy,
    /// The folder is shown read-only, and so are the programs that its links lead to.
    Hooks,
    Program,
}

pub(super) struct UserFiles<'a> {
    pub(super) layout: &'a mut Layout,
    pub(super) paths: &'a WorkingPaths,
    pub(super) has_own_root: bool,
}

/// The way from a path to its file.
struct Route {
    links: Vec<PathBuf>,
    /// This path has no links in it. On the host it stops at the first name that is missing.
    end: PathBuf,
    exists: bool,
}

impl UserFiles<'_> {
    /// Makes the host's file at `path` available, or warns that git has to do without it.
    /// `is_trusted` is false if a sandboxed command could have chosen the path.
    pub(super) fn bring(&mut self, path: &Path, form: Form, is_trusted: bool) {
        self.bring_to(path, path, form, is_trusted);
    }

    /// Does the same as [`Self::bring`], for a git that looks for the file at `wanted`.
    pub(super) fn bring_to(&mut self, path: &Path, wanted: &Path, form: Form, is_trusted: bool) {
        let route = self.route_on_host(path);
        let is_trusted = is_trusted && route.links.iter().all(|l| self.trusts(l, &route.end));
        self.protect(&route);
        if !route.exists {
            return;
        }
        let has_hooks = matches!(form, Form::Hooks);
        match self.place(&route.end, wanted, form, is_trusted) {
            Ok(()) if has_hooks => self.bring_linked_hooks(&route.end, wanted, is_trusted),
            Ok(()) => {}
            Err(reason) => self.warn(path, &reason),
        }
    }

    pub(super) fn warn(&mut self, path: &Path, reason: &io::Error) {
        self.layout.warn(format!(
            "git in the sandbox has to do without {path:?}: {reason}"
        ));
    }

    /// Adds an entry at `path` if that lies in a folder which the sandbox replaces.
    pub(super) fn add_if_replaced(&mut self, path: &Path, view: View) {
        let place = self.place_in_sandbox(path);
        if self.layout.view_of(&place).is_some_and(View::is_tmpfs) {
            self.layout.add(place, view);
        }
    }

    pub(super) fn warn_if_hidden(&mut self, path: &Path) {
        if self.is_only_on_host(path) {
            self.warn(path, &hidden());
        }
    }

    /// Puts a folder in the place of an ignore file that the sandbox lacks. Git refuses to use a
    /// folder, whereas without the file it would commit or clean away what is ignored.
    pub(super) fn stop_git_if_hidden(&mut self, ignore_file: &Path) {
        if self.is_only_on_host(ignore_file) {
            self.refuse_throwaway_writes(ignore_file);
        }
    }

    fn is_only_on_host(&self, path: &Path) -> bool {
        path.is_absolute() && path.exists() && !self.is_shown(&self.place_in_sandbox(path))
    }

    /// Makes writing below `path` fail if what is written there would be thrown away.
    pub(super) fn refuse_throwaway_writes(&mut self, path: &Path) {
        if !self.layout.has_entry(&self.place_in_sandbox(path)) {
            self.add_if_replaced(path, View::ReadOnlyTmpfs);
        }
    }

    /// Returns whether the file at `path` lies in a folder that the command can write to.
    pub(super) fn is_in_writable_folder(&self, path: &Path) -> bool {
        self.is_granted(&self.route_on_host(path).end)
    }

    fn place(&mut self, real: &Path, wanted: &Path, form: Form, trusted: bool) -> io::Result<()> {
        let place = self.place_in_sandbox(wanted);
        if self.is_shown(&place) {
            return Ok(());
        }
        let is_replaced = self.layout.view_of(&place).is_some_and(View::is_tmpfs);
        if !is_replaced || self.layout.view_of(real) == Some(&View::Hidden) {
            return Err(hidden());
        }
        let view = match form {
            Form::Filtered { text, owner } if trusted && self.may_have(owner) => View::File(text),
            _ if self.is_shown(real) => View::Link(real.into()),
            Form::Copy if trusted => {
                let contents = read_bounded(real, MAX_BYTES)?.ok_or_else(hidden)?;
                let has_key = String::from_utf8_lossy(&contents.text).contains("PRIVATE KEY-----");
                if has_key || !self.may_have(Some(contents.owner)) {
                    return Err(hidden());
                }
                View::File(contents.text)
            }
            Form::Hooks | Form::Program if trusted && self.may_mount(real) => {
                self.layout.add(real, View::ReadOnly);
                if place == real {
                    return Ok(());
                }
                View::Link(real.into())
            }
            _ => return Err(hidden()),
        };
        self.layout.add(place, view);
        Ok(())
    }

    /// Git skips a hook without a word if it is a link that leads nowhere.
    fn bring_linked_hooks(&mut self, folder: &Path, wanted: &Path, is_trusted: bool) {
        let Ok(entries) = folder.read_dir() else {
            return;
        };
        for entry in entries.take(MAX_HOOKS).flatten() {
            let is_link = entry.file_type().is_ok_and(|kind| kind.is_symlink());
            if is_link && is_program(&entry.path()) {
                let wanted = wanted.join(entry.file_name());
                self.bring_to(&entry.path(), &wanted, Form::Program, is_trusted);
            }
        }
    }

    /// Under `--user`, that user chose the path but this process opens it, with more rights.
    fn may_have(&self, file_owner: Option<u32>) -> bool {
        match (self.paths.owner, file_owner) {
            (Some((user, _)), Some(file_owner)) => user.as_raw() == file_owner,
            _ => true,
        }
    }

    fn may_mount(&self, real: &Path) -> bool {
        // A folder that has an entry, such as `/tmp`, is one that the sandbox replaces.
        !self.paths.has_home_within(real)
            && !self.layout.has_entry(real)
            && real.metadata().is_ok_and(|m| self.may_have(Some(m.uid())))
    }

    /// A command may have made a link that lies in a writable folder or in any work tree, so such
    /// a link must not lead out of there.
    fn trusts(&self, link: &Path, target: &Path) -> bool {
        if self.is_granted(link) {
            return self.is_shown(target);
        }
        for folder in link.ancestors().skip(1) {
            if self.paths.has_home_within(folder) {
                break;
            }
            if folder.join(".git").exists() {
                return target.starts_with(folder);
            }
        }
        true
    }

    fn protect(&mut self, route: &Route) {
        // Whoever may write to the whole home or to `/etc` has easier ways to run code.
        let is_home_writable = self.paths.homes.iter().any(|home| self.is_granted(home));
        if is_home_writable || route.end.starts_with("/etc") {
            return;
        }
        for path in route.links.iter().chain([&route.end]) {
            // A grant of the very file lifts the protection.
            if self.layout.view_of(path) != Some(&View::Writable) || self.is_grant(path) {
                continue;
            }
            if route.exists || *path != route.end {
                self.layout.seal(path);
                note_sealed_file(self.layout, path);
            } else if let Some(folder) = path.ancestors().find(|folder| folder.is_dir())
                && let Ok(rest) = path.strip_prefix(folder)
            {
                self.layout.pin(folder);
                self.layout.repositories.must_stay_absent.push(AbsentPath {
                    folder: folder.into(),
                    rest: rest.into(),
                });
            }
        }
    }

    fn is_grant(&self, path: &Path) -> bool {
        let entries = self.layout.entries();
        entries
            .iter()
            .any(|e| e.path == path && e.view == View::Writable)
    }

    fn is_granted(&self, path: &Path) -> bool {
        matches!(
            self.layout.view_of(path),
            Some(View::Writable | View::Sealed)
        )
    }

    /// Returns whether the sandbox has the host's own file at this path.
    fn is_shown(&self, path: &Path) -> bool {
        match self.layout.view_of(path) {
            None => !self.has_own_root,
            Some(view) => !view.is_tmpfs() && *view != View::Hidden,
        }
    }

    fn route_on_host(&self, path: &Path) -> Route {
        self.follow(path, |step| match step.read_link() {
            Ok(target) => Step::Link(target),
            Err(error) if error.kind() == io::ErrorKind::NotFound => Step::Missing,
            Err(error) if error.kind() == io::ErrorKind::NotADirectory => Step::Missing,
            Err(_) => Step::Plain,
        })
    }

    /// Returns where `path` leads in the sandbox, which lacks the links in the replaced folders.
    fn place_in_sandbox(&self, path: &Path) -> PathBuf {
        let route = self.follow(path, |step| {
            if self.layout.has_entry(step) {
                return Step::Plain;
            }
            match self.layout.view_of(step) {
                Some(View::Link(target)) => Step::Link(target.clone()),
                _ if self.is_shown(step) => step.read_link().map_or(Step::Plain, Step::Link),
                _ => Step::Plain,
            }
        });
        route.end
    }

    /// Resolves an absolute path name by name, as the kernel does.
    fn follow(&self, path: &Path, look_at: impl Fn(&Path) -> Step) -> Route {
        let mut route = Route {
            links: Vec::new(),
            end: "/".into(),
            exists: true,
        };
        let mut names: Vec<OsString> = path.iter().rev().map(Into::into).collect();
        while let Some(name) = names.pop() {
            if name == ".." {
                route.end.pop();
            } else if name != "." {
                route.end.push(name);
            }
            // The homes are real paths already, and most of git's files lie below one.
            if self.paths.has_home_within(&route.end) {
                continue;
            }
            match look_at(&route.end) {
                Step::Plain => {}
                Step::Link(target) if route.links.len() < MAX_LINKS => {
                    route.links.push(route.end.clone());
                    route.end.pop();
                    names.extend(target.iter().rev().map(Into::into));
                }
                Step::Link(_) | Step::Missing => {
                    route.exists = false;
                    break;
                }
            }
        }
        route
    }
}

/// What is at one name of a path.
enum Step {
    Plain,
    Link(PathBuf),
    Missing,
}

fn hidden() -> io::Error {
    io::Error::other("it is hidden; --read shows it")
}

fn is_program(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.is_file() && metadata.permissions().mode() & 0o111 != 0)
}
