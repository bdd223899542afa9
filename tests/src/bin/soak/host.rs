//! The folders, the disk and the servers with which one worker plays its rounds.
//!
//! The working folder is the [`Disk`], which a round may fill. It holds the evidence, the state
//! folder, a sandbox's `project` and the `home` with the stores. The workload's own log and the stop
//! file are beside it, in `record`, so that they always have room.

use std::fs;
use std::path::{Path, PathBuf};

use boundary_tests::{Launch, TestContext};
use rustix::mount::{MountPropagationFlags, mount_change};

use crate::disk::Disk;
use crate::network::Servers;

pub const HOME: &str = "home";
pub const PROJECT: &str = "project";
pub const RECORD: &str = "../record";

pub struct Host {
    pub ctx: TestContext,
    pub disk: Disk,
    pub servers: Servers,
}

impl Host {
    pub fn set_up(ctx: TestContext) -> Self {
        let disk = Disk::mount_at(ctx.folder());
        fs::create_dir(ctx.path(RECORD)).expect("make a folder for the workload's log");
        // Our mounts are made shared, as systemd does, so that a mount that leaks from a run shows
        // up here. It cannot propagate beyond the worker's namespace.
        let shared = MountPropagationFlags::SHARED | MountPropagationFlags::REC;
        mount_change("/", shared).expect("share the mounts");
        let servers = Servers::start();
        Self { ctx, disk, servers }
    }

    /// Returns the full path of a name in the working folder, as a word of a command line.
    pub fn path(&self, name: &str) -> String {
        let path = match name.strip_prefix("../") {
            Some(beside) => self.ctx.folder().with_file_name(beside),
            None => self.ctx.path(name),
        };
        path.display().to_string()
    }

    /// Prepares `boundary run` or `hold`, which is PID 1 if the setting says so.
    pub fn boundary(&self, words: &str) -> Launch<'_> {
        self.at_home(self.ctx.boundary(words))
    }

    /// Prepares any other subcommand.
    pub fn client(&self, words: &str) -> Launch<'_> {
        self.at_home(self.ctx.unwrapped(&format!("boundary {words}")))
    }

    fn at_home<'a>(&self, launch: Launch<'a>) -> Launch<'a> {
        let home = self.ctx.path(HOME);
        let launch = launch.env("HOME", &home).env("TMPDIR", &home);
        if self.ctx.exists(PROJECT) {
            launch.in_folder(PROJECT)
        } else {
            launch
        }
    }

    /// Returns the lines that the round's workload has logged.
    pub fn workload_log(&self) -> Vec<String> {
        self.ctx.log(&format!("{RECORD}/app"))
    }

    pub fn is_workload_ready(&self) -> bool {
        self.ctx.exists(&format!("{RECORD}/app.ready"))
    }

    /// Removes the files of a round.
    pub fn clear(&self) {
        self.ctx.clear();
        let record = self.ctx.path(RECORD);
        for file in files_below(&record) {
            fs::remove_file(record.join(file)).expect("remove the workload's log");
        }
    }
}

/// Lists all that is below the folder, except for folders. The paths start from there.
pub fn files_below(folder: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder).expect("list a folder") {
        let entry = entry.expect("list a folder");
        let name = PathBuf::from(entry.file_name());
        if entry.file_type().expect("examine a file").is_dir() {
            files.extend(files_below(&entry.path()).iter().map(|it| name.join(it)));
        } else {
            files.push(name);
        }
    }
    files
}
