//! Decides which cgroups a test's `boundary` can see: none, or a few that the test made for it.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::{env, fs, thread};

use boundary_tests::*;
use rustix::mount::{MountFlags, mount};

pub(crate) const CGROUP_ROOT: &str = "/sys/fs/cgroup";

/// The cgroups of one test. Dropping it checks that `boundary` left none of its own behind.
pub(crate) struct CgroupSetup<'ctx> {
    ctx: &'ctx TestContext,
    /// This cgroup belongs to the test's user. Its children are `test`, which holds the test,
    /// `scope`, in which `boundary` starts, and `spare`, which is empty.
    delegated: Option<PathBuf>,
}

impl<'ctx> CgroupSetup<'ctx> {
    /// Delegates cgroups to the test if `BOUNDARY_TEST_CGROUPS` is set, and hides them otherwise.
    pub(crate) fn new(ctx: &'ctx TestContext) -> Self {
        if env::var_os("BOUNDARY_TEST_CGROUPS").is_some() {
            Self::with_cgroups(ctx)
        } else {
            Self::without_cgroups(ctx)
        }
    }

    /// Hides the machine's cgroups from the test's mount namespace.
    pub(crate) fn without_cgroups(ctx: &'ctx TestContext) -> Self {
        if Path::new(CGROUP_ROOT).exists() {
            mount("nothing", CGROUP_ROOT, "tmpfs", MountFlags::RDONLY, None).unwrap();
        }
        Self {
            ctx,
            delegated: None,
        }
    }

    /// Creates the delegated cgroups, and moves the test into one of them.
    pub(crate) fn with_cgroups(ctx: &'ctx TestContext) -> Self {
        assert!(
            env::var_os("BOUNDARY_TEST_CGROUPS").is_some(),
            "this test changes cgroups; use tests/guest/run"
        );
        // A random name would not be unique, because two tests that start in the same tick of the
        // guest's clock draw the same number.
        let namespace = fs::metadata("/proc/self/ns/pid").unwrap().ino();
        let top = Path::new(CGROUP_ROOT).join(format!("test-{namespace}-{}", monotonic_seconds()));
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

    pub(crate) fn has_cgroups(&self) -> bool {
        self.delegated.is_some()
    }

    /// Returns the mechanism that should enforce the limits on memory and CPU time.
    pub(crate) fn expected_usage_mechanism(&self) -> &'static str {
        if self.has_cgroups() {
            "cgroup"
        } else {
            "watchdog"
        }
    }

    /// Returns the path of an entry in the delegated cgroup.
    pub(crate) fn group(&self, name: &str) -> String {
        self.delegated
            .as_ref()
            .expect("the test has delegated cgroups")
            .join(name)
            .display()
            .to_string()
    }

    /// Makes the command start alone in a delegated cgroup if there is one, as
    /// `systemd-run --scope` would.
    pub(crate) fn scoped(&self, launch: Launch<'ctx>) -> Launch<'ctx> {
        if self.has_cgroups() {
            start_in(&self.group("scope"), launch)
        } else {
            launch
        }
    }

    pub(crate) fn run(&self, words: &str) -> Launch<'ctx> {
        self.scoped(self.ctx.run(words))
    }

    pub(crate) fn run_sh(&self, options: &str, script: &str) -> Launch<'ctx> {
        self.scoped(self.ctx.run_sh(options, script))
    }

    /// Starts `boundary hold`, and waits until it accepts commands.
    #[track_caller]
    pub(crate) fn hold(&self, options: &str) -> Run<'ctx> {
        let boundary = self
            .scoped(
                self.ctx
                    .hold_command(&format!("--report report.json {options}")),
            )
            .start();
        self.ctx.await_live();
        boundary
    }

    /// Asserts that `boundary` has removed its cgroups and disabled the controllers that it
    /// enabled.
    #[track_caller]
    pub(crate) fn assert_cleaned_up(&self) {
        assert_eq!(
            [self.group("scope"), self.group("spare")].map(|group| child_groups(&group)),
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

impl Drop for CgroupSetup<'_> {
    fn drop(&mut self) {
        if self.has_cgroups() && !thread::panicking() {
            self.assert_cleaned_up();
            fs::write(Path::new(CGROUP_ROOT).join("cgroup.procs"), "0").unwrap();
            for group in ["test", "scope", "spare", ""] {
                fs::remove_dir(self.group(group)).unwrap();
            }
        }
    }
}

/// Makes the command start in this cgroup.
pub(crate) fn start_in<'ctx>(group: &str, launch: Launch<'ctx>) -> Launch<'ctx> {
    launch.called_by_sh(&format!(r#"echo 0 >{group}/cgroup.procs && exec "$@""#))
}

/// Returns the names of a cgroup's children.
pub(crate) fn child_groups(group: &str) -> Vec<String> {
    let folders = fs::read_dir(group)
        .unwrap()
        .flatten()
        .filter(|entry| entry.path().is_dir());
    folders
        .map(|entry| entry.file_name().into_string().unwrap())
        .collect()
}
