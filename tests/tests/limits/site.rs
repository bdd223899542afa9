//! The cgroups that a test's `boundary` can see: none, or a few that the test made for it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use boundary_tests::*;
use rustix::mount::{MountFlags, mount};

pub const CGROUPS: &str = "/sys/fs/cgroup";

pub struct Site<'ctx> {
    ctx: &'ctx TestContext,
    /// It belongs to the test's user, and has `test` for the test, `scope` for `boundary`, and the empty `spare`.
    delegated: Option<PathBuf>,
}

impl<'ctx> Site<'ctx> {
    pub fn new(ctx: &'ctx TestContext) -> Self {
        if env::var_os("BOUNDARY_TEST_CGROUPS").is_some() {
            Self::with_cgroups(ctx)
        } else {
            Self::without_cgroups(ctx)
        }
    }

    pub fn without_cgroups(ctx: &'ctx TestContext) -> Self {
        if Path::new(CGROUPS).exists() {
            mount("nothing", CGROUPS, "tmpfs", MountFlags::RDONLY, None).unwrap();
        }
        Self {
            ctx,
            delegated: None,
        }
    }

    pub fn with_cgroups(ctx: &'ctx TestContext) -> Self {
        assert!(
            env::var_os("BOUNDARY_TEST_CGROUPS").is_some(),
            "this test changes cgroups; use tests/guest/run"
        );
        // A random number is no good: two tests that start in one tick of the guest's clock draw the same.
        let namespace = fs::metadata("/proc/self/ns/pid").unwrap().ino();
        let top = Path::new(CGROUPS).join(format!("test-{namespace}-{}", monotonic_seconds()));
        for group in ["test", "scope", "spare"] {
            fs::create_dir_all(top.join(group)).unwrap();
        }
        fs::write(top.join("cgroup.subtree_control"), "+memory +pids +cpu").unwrap();
        fs::write(top.join("test/cgroup.procs"), "0").unwrap();
        Self {
            ctx,
            delegated: Some(top),
        }
    }

    pub fn has_cgroups(&self) -> bool {
        self.delegated.is_some()
    }

    /// What should enforce the limits on memory and CPU time.
    pub fn meter(&self) -> &'static str {
        if self.has_cgroups() {
            "cgroup"
        } else {
            "watchdog"
        }
    }

    pub fn group(&self, name: &str) -> String {
        self.delegated
            .as_ref()
            .expect("a site with cgroups")
            .join(name)
            .display()
            .to_string()
    }

    /// Has the command start alone in a delegated group if there is one, as `systemd-run --scope` would.
    pub fn scoped(&self, launch: Launch<'ctx>) -> Launch<'ctx> {
        if self.has_cgroups() {
            start_in(&self.group("scope"), launch)
        } else {
            launch
        }
    }

    pub fn run(&self, words: &str) -> Launch<'ctx> {
        self.scoped(self.ctx.run(words))
    }

    pub fn run_sh(&self, options: &str, script: &str) -> Launch<'ctx> {
        self.scoped(self.ctx.run_sh(options, script))
    }

    #[track_caller]
    pub fn hold(&self, options: &str) -> Run<'ctx> {
        let boundary = self
            .scoped(
                self.ctx
                    .hold_command(&format!("--report report.json {options}")),
            )
            .start();
        self.ctx.await_live();
        boundary
    }

    #[track_caller]
    pub fn assert_as_found(&self) {
        assert_eq!(
            [self.group("scope"), self.group("spare")].map(|group| groups_in(&group)),
            [[""; 0]; 2]
        );
        assert_eq!(
            fs::read_to_string(self.group("scope/cgroup.subtree_control"))
                .unwrap()
                .trim(),
            ""
        );
    }
}

/// Every test ends by showing that `boundary` left nothing behind.
impl Drop for Site<'_> {
    fn drop(&mut self) {
        if self.has_cgroups() && !thread::panicking() {
            self.assert_as_found();
            fs::write(Path::new(CGROUPS).join("cgroup.procs"), "0").unwrap();
            ["test", "scope", "spare", ""]
                .into_iter()
                .for_each(|group| fs::remove_dir(self.group(group)).unwrap());
        }
    }
}

pub fn start_in<'ctx>(group: &str, launch: Launch<'ctx>) -> Launch<'ctx> {
    launch.called_by_sh(&format!(r#"echo 0 >{group}/cgroup.procs && exec "$@""#))
}

pub fn groups_in(group: &str) -> Vec<String> {
    let folders = fs::read_dir(group)
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_dir());
    folders
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}
