//! Runs a test as root, as an ordinary user with a range of ids, and as one without.

use std::fs;
use std::path::PathBuf;

use boundary_tests::*;
use rustix::mount::{MountFlags, UnmountFlags, mount, mount_bind, unmount};
use rustix::process::geteuid;
use serde_json::Value;
use tempfile::TempDir;

/// A user of `boundary`, with a new home and therefore an empty store.
pub(crate) struct Caller<'ctx> {
    pub(crate) ctx: &'ctx TestContext,
    pub(crate) has_range: bool,
    pub(crate) home: PathBuf,
    /// The home is on a disk, as a real one is.
    _disk: TempDir,
}

/// Returns whether the test can run here, and otherwise says that it is skipped.
pub(crate) fn can_run_with(programs: &[&str]) -> bool {
    if !geteuid().is_root() {
        skip("it needs root");
        return false;
    }
    let search_path = std::env::var_os("PATH").unwrap_or_default();
    for program in programs {
        if !std::env::split_paths(&search_path).any(|folder| folder.join(program).exists()) {
            skip(&format!("{program} is missing"));
            return false;
        }
    }
    true
}

/// Runs the test as each caller that the setting's user can be.
pub(crate) fn for_each_caller(ctx: &TestContext, test: impl Fn(&Caller)) {
    if ctx.setting.user == User::Root {
        return test(&Caller::new(ctx, true));
    }
    match id_ranges::grant(ctx) {
        Ok(()) => test(&Caller::new(ctx, true)),
        Err(reason) => skip(&reason),
    }
    id_ranges::withhold(ctx);
    test(&Caller::new(ctx, false));
}

impl<'ctx> Caller<'ctx> {
    fn new(ctx: &'ctx TestContext, has_range: bool) -> Self {
        // This line is shown only if the test fails.
        println!("The caller has a range of ids: {has_range}");
        let disk = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
        let home = ctx.folder().with_file_name("home");
        fs::create_dir_all(&home).unwrap();
        mount_bind(disk.path(), &home).unwrap();
        // The sandbox's records of first use must not outlast the test.
        mount("records", "/var/tmp", "tmpfs", MountFlags::empty(), None).unwrap();
        Self {
            ctx,
            has_range,
            home,
            _disk: disk,
        }
    }

    /// Prepares `boundary` with these arguments.
    pub(crate) fn boundary(&self, words: &str) -> Launch<'ctx> {
        self.ctx.boundary(words).env("HOME", &self.home)
    }

    /// Prepares a script that stops at its first error, in a boundary with these options.
    pub(crate) fn run_sh(&self, options: &str, script: &str) -> Launch<'ctx> {
        let run = self.ctx.run(&format!("--quiet {options} -- sh -ec"));
        run.args([script]).env("HOME", &self.home)
    }

    /// Returns the report of the latest run.
    pub(crate) fn report(&self) -> Value {
        serde_json::from_str(&self.ctx.read("report.json")).unwrap()
    }

    /// Checks that the latest run's report says which ids the image had.
    #[track_caller]
    pub(crate) fn assert_ids_are_reported(&self) {
        let expected = if self.has_range { "range" } else { "pretended" };
        assert_eq!(self.report()["image"]["ids"], expected);
    }
}

impl Drop for Caller<'_> {
    fn drop(&mut self) {
        let _ = unmount("/var/tmp", UnmountFlags::DETACH);
        let _ = unmount(&self.home, UnmountFlags::DETACH);
    }
}
