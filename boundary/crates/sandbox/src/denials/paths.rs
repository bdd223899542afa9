//! Works out whether the sandbox is why a call cannot have what it wants of a path.

use std::os::fd::{AsFd, OwnedFd};
use std::path::{Component, Path, PathBuf};

use boundary_report::DenialKind;
use boundary_supervisor::descriptors::proc_fd_path;
use rustix::fs::{self, CWD, Mode, OFlags, ResolveFlags};
use rustix::io::{self, Errno};

use super::calls::Intent;
use super::grant::{Grant, GrantedAs};
use super::noise;
use super::observer::Observer;
use super::record::Refusal;
use crate::layout::View;

/// What these lead to depends on the process that asks.
const PER_PROCESS: [&str; 7] = [
    "/proc",
    "/dev/fd",
    "/dev/stdin",
    "/dev/stdout",
    "/dev/stderr",
    "/dev/pts",
    "/dev/tty",
];

pub(super) struct PathJudge<'a> {
    pub(super) observer: &'a Observer,
    /// The sandbox's `/`.
    pub(super) root: OwnedFd,
}

impl PathJudge<'_> {
    /// Returns `None` if the call will work, or would fail without the sandbox too.
    pub(super) fn judge(&self, path: &Path, intent: Intent) -> Option<Refusal> {
        if is_per_process(path) {
            return None;
        }
        let is_about_name = matches!(intent, Intent::Create | Intent::Replace | Intent::Remove);
        let mut refusal = match (self.open_inside(path, !is_about_name), intent) {
            (Ok(_), Intent::Look | Intent::Create) => None,
            (Ok(_), Intent::Read) if self.view(path) == Some(&View::Hidden) => {
                Some(Refusal::of_path(DenialKind::Read, path, None))
            }
            (Ok(_), Intent::Read) => None,
            (Ok(file), Intent::Replace | Intent::Remove) => {
                let real = real_path(&file)?;
                self.judge_writing(&real, real.parent()?, intent)
            }
            (Ok(file), _) => {
                let real = real_path(&file)?;
                self.judge_writing(&real, &real, intent)
            }
            (Err(Errno::NOENT), Intent::ChangeOrCreate | Intent::Create | Intent::Replace) => {
                self.judge_creation(path, intent)
            }
            (Err(Errno::NOENT), Intent::Look | Intent::Read) => {
                self.judge_missing(path, DenialKind::Read)
            }
            // A file that is not there need not be removed.
            (Err(Errno::NOENT), Intent::Remove) => None,
            (Err(Errno::NOENT), _) => self.judge_missing(path, DenialKind::Write),
            (Err(_), _) => None,
        }?;
        if noise::is_probed_by_everything(Path::new(&refusal.target), &self.observer.homes) {
            return None;
        }
        refusal.is_probe = matches!(intent, Intent::Look | Intent::TestWriting);
        Some(refusal)
    }

    pub(super) fn exists_inside(&self, path: &Path) -> bool {
        self.open_inside(path, true).is_ok()
    }

    /// Judges a call that would make a path which the sandbox lacks.
    fn judge_creation(&self, path: &Path, intent: Intent) -> Option<Refusal> {
        let parent = path.parent()?;
        match self.open_inside(parent, true) {
            Ok(folder) => {
                let folder = real_path(&folder)?;
                let target = folder.join(path.file_name()?);
                // A shell opens even a device so, and may mean one that the sandbox hides.
                let is_on_host = intent == Intent::ChangeOrCreate && !self.is_writable(&target);
                if is_on_host && let Some(refusal) = self.judge_missing(&target, DenialKind::Write)
                {
                    return Some(refusal);
                }
                self.judge_writing(&target, &folder, intent)
            }
            // If the host has the file, the command can do without the rest of its folder.
            Err(Errno::NOENT) if intent == Intent::ChangeOrCreate && path.exists() => {
                self.judge_missing(path, DenialKind::Write)
            }
            Err(Errno::NOENT) => self.judge_missing(parent, DenialKind::Write),
            Err(_) => None,
        }
    }

    /// Judges a path that the sandbox lacks.
    fn judge_missing(&self, path: &Path, kind: DenialKind) -> Option<Refusal> {
        let real = real_path(&open(CWD, path, true, ResolveFlags::empty()).ok()?)?;
        let has_parent_component = path.components().any(|part| part == Component::ParentDir);
        // The path as it was written is the one to grant, unless only a link in it leads out of sight.
        let mut withheld = path;
        if has_parent_component || !self.is_withheld(path) {
            withheld = &real;
        }
        let access = if kind == DenialKind::Read {
            fs::Access::READ_OK
        } else {
            fs::Access::WRITE_OK
        };
        if !self.is_withheld(withheld)
            || is_per_process(&real)
            || fs::access(&real, access).is_err()
        {
            return None;
        }
        let is_hidden_on_purpose = self.view(&real) == Some(&View::Hidden) && !is_socket(&real);
        let grant = match kind {
            _ if is_hidden_on_purpose => None,
            DenialKind::Read => Some(Grant::of_path(GrantedAs::Read, withheld)),
            _ => Some(self.grant_for_writing(withheld)),
        };
        let mut refusal = Refusal::of_path(kind, withheld, grant);
        refusal.is_missing_folder = real.is_dir();
        refusal.real_path = Some(real);
        Some(refusal)
    }

    /// Judges a change of `target` for which `subject`, that or its folder, must be writable.
    fn judge_writing(&self, target: &Path, subject: &Path, intent: Intent) -> Option<Refusal> {
        if self.is_writable(target) || is_per_process(target) {
            return None;
        }
        let on_host = self.host_path(subject);
        let grant = match (self.view(target), on_host) {
            (Some(View::Hidden | View::Sealed | View::Replaced(_)), _)
                if intent != Intent::Connect =>
            {
                None
            }
            (_, None) => Some(Grant::of_path(GrantedAs::Overlay, Path::new("/"))),
            // Outside the sandbox, the change would be refused as well.
            (_, Some(on_host)) if fs::access(&on_host, fs::Access::WRITE_OK).is_err() => {
                return None;
            }
            (_, Some(on_host)) if on_host == subject => Some(self.grant_for_writing(subject)),
            (_, Some(host)) => Some(Grant::of_path(GrantedAs::Mount(host), subject)),
        };
        Some(Refusal::of_path(DenialKind::Write, target, grant))
    }

    /// In a workspace, `--write` would take the change past the review.
    fn grant_for_writing(&self, path: &Path) -> Grant {
        let has_workspace = self.observer.layout.has_workspace;
        if has_workspace && path.is_dir() {
            Grant::of_path(GrantedAs::Overlay, path)
        } else if has_workspace && path.is_file() {
            // Only a folder can be an overlay.
            Grant::of_path(GrantedAs::Overlay, path.parent().unwrap_or(path))
        } else {
            Grant::of_path(GrantedAs::Write, path)
        }
    }

    fn view(&self, path: &Path) -> Option<&View> {
        self.observer.layout.view_of(path)
    }

    fn is_writable(&self, real: &Path) -> bool {
        match self.view(real) {
            None => self.observer.layout.image.is_some(),
            Some(View::ReadOnly | View::ReadOnlyTmpfs | View::Replaced(_)) => false,
            Some(View::Hidden | View::Sealed) => false,
            Some(_) => true,
        }
    }

    /// Returns whether the sandbox keeps from the command what the host has at this path.
    fn is_withheld(&self, path: &Path) -> bool {
        match self.view(path) {
            Some(View::Hidden) => true,
            Some(View::Overlay(overlay)) => {
                overlay.excluded.iter().any(|name| path.ends_with(name))
            }
            Some(View::Folder) | None => self.observer.has_own_root && self.is_callers_work(path),
            Some(view) => view.is_tmpfs(),
        }
    }

    /// A program in another root looks for that root's system and settings, and not for the host's.
    fn is_callers_work(&self, path: &Path) -> bool {
        let Observer {
            homes,
            callers_folder,
            ..
        } = self.observer;
        if let Some(in_home) = homes.iter().find_map(|home| path.strip_prefix(home).ok()) {
            let name = in_home.as_os_str().as_encoded_bytes();
            return !name.is_empty() && !name.starts_with(b".");
        }
        callers_folder.parent().is_some() && path.starts_with(callers_folder)
    }

    /// Returns the host's path of a real path inside, or `None` if that is part of another root.
    fn host_path(&self, real: &Path) -> Option<PathBuf> {
        let layout = &self.observer.layout;
        for above in real.ancestors() {
            if let Some(entry) = layout.entries().iter().rfind(|entry| entry.path == above) {
                let rest = real.strip_prefix(above).ok()?;
                return Some(entry.host_path().iter().chain(rest).collect());
            }
        }
        (!self.observer.has_own_root).then(|| real.into())
    }

    fn open_inside(&self, path: &Path, follows_link: bool) -> io::Result<OwnedFd> {
        open(&self.root, path, follows_link, ResolveFlags::IN_ROOT)
    }
}

/// Finds a file without opening it for any access.
fn open(
    start: impl AsFd,
    path: &Path,
    follows_link: bool,
    resolve: ResolveFlags,
) -> io::Result<OwnedFd> {
    let mut flags = OFlags::PATH | OFlags::CLOEXEC;
    flags.set(OFlags::NOFOLLOW, !follows_link);
    fs::openat2(
        start,
        path,
        flags,
        Mode::empty(),
        resolve | ResolveFlags::NO_MAGICLINKS,
    )
}

fn real_path(file: &OwnedFd) -> Option<PathBuf> {
    std::fs::read_link(proc_fd_path(file.as_fd())).ok()
}

fn is_per_process(path: &Path) -> bool {
    PER_PROCESS.iter().any(|top| path.starts_with(top))
}

fn is_socket(path: &Path) -> bool {
    fs::stat(path).is_ok_and(|stat| fs::FileType::from_raw_mode(stat.st_mode).is_socket())
}
