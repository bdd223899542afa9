//! Reads a log in a state folder as it grows.

use std::fs::File;
use std::io::Read;
use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use boundary_supervisor::descriptors::proc_fd_path;
use boundary_supervisor::output::log;
use boundary_sys::poll::Poll;
use rustix::fs::{self, inotify};

use super::entries::{EVENTS, open_in};
use super::folder::StateFolder;

/// The log is read this often if the user may have no more watches.
const INTERVAL_WITHOUT_WATCH: Duration = Duration::from_millis(20);

pub(crate) struct Follower {
    folder: OwnedFd,
    /// The names of the files that take turns, of which the newest is last.
    names: Vec<String>,
    current: File,
    changes: Option<OwnedFd>,
}

impl Follower {
    /// Returns `None` if the job has no log.
    pub(crate) fn of_job(folder: &StateFolder, job: u64) -> Option<Self> {
        Self::new(folder.jobs().ok()?.0, log::file_names(job).into())
    }

    pub(crate) fn of_events(folder: &StateFolder) -> Option<Self> {
        Self::new(folder.fd.try_clone().ok()?, vec![EVENTS.into()])
    }

    fn new(folder: OwnedFd, names: Vec<String>) -> Option<Self> {
        let oldest = names.iter().find_map(|name| open_in(&folder, name).ok())?;
        Some(Self {
            folder,
            names,
            current: oldest,
            changes: None,
        })
    }

    /// Asks to hear of changes. Giving that up takes milliseconds, which a single read can save.
    pub(crate) fn subscribe(&mut self) {
        let flags = inotify::CreateFlags::CLOEXEC | inotify::CreateFlags::NONBLOCK;
        let folder = proc_fd_path(&self.folder);
        if let Ok(changes) = inotify::init(flags)
            && inotify::add_watch(&changes, folder, inotify::WatchFlags::MODIFY).is_ok()
        {
            self.changes = Some(changes);
        }
    }

    pub(crate) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        match &self.changes {
            Some(changes) => poll.read(changes),
            None => poll.until(Instant::now() + INTERVAL_WITHOUT_WATCH),
        };
    }

    /// Returns what has been added since the last call. A reader that is two files behind loses the rest.
    pub(crate) fn read_new(&mut self) -> Vec<u8> {
        if let Some(changes) = &self.changes {
            while rustix::io::read(changes, &mut [0; 4096]).is_ok() {}
        }
        let mut bytes = Vec::new();
        let newer_files = self.open_newer_files();
        let _ = self.current.read_to_end(&mut bytes);
        for mut file in newer_files {
            let _ = file.read_to_end(&mut bytes);
            self.current = file;
        }
        bytes
    }

    /// Opens the files that came after the current one, of which the newest is last.
    fn open_newer_files(&self) -> Vec<File> {
        let inode = |file: &File| fs::fstat(file).map_or(0, |stat| stat.st_ino);
        let mut files = Vec::new();
        // The newest is opened first, so a rotation in between gives one file twice and skips none.
        for name in self.names.iter().rev() {
            let Ok(file) = open_in(&self.folder, name) else {
                continue;
            };
            if inode(&file) == inode(&self.current) {
                break;
            }
            files.insert(0, file);
        }
        files.dedup_by_key(|file| inode(file));
        files
    }
}
