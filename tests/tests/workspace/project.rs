//! Gives a test a home with a folder `project`, and runs scripts there.

use std::fs;
use std::path::{Path, PathBuf};

use boundary_tests::*;
use rustix::mount::{MountFlags, mount, mount_bind};

/// Each script starts in the empty folder `~/project`, and uses the workspace `$W`.
const PRELUDE: &str = r#"
exec 2>&1
W=try
# Runs a script in the workspace, with $OPTIONS.
try() { saying boundary run --quiet --workspace "$W" $OPTIONS -- sh -ec "$1"; }
inside() { try "$1" || fail "$1: $(cat ~/said)"; }
# Runs `boundary workspace VERB $W ...`.
ws() { verb=$1; shift; saying boundary workspace "$verb" "$W" "$@" || fail "$verb $*: $(cat ~/said)"; }
said_nothing() { [ ! -s ~/said ] || fail "said: $(cat ~/said)"; }
conflict() { exits 1 boundary workspace apply "$W"; said "changed on the host too: $1"; }
"#;

/// This makes `~/project` a repository with one commit.
const GIT_PRELUDE: &str = r#"
git config --global user.name Tester
git config --global user.email tester
git config --global init.defaultBranch main
git config --global protocol.file.allow always
git config --global gc.autoDetach false
git init -q; mkdir src; echo one >src/one; echo '*.o' >.gitignore; git add -A; git commit -qm first
next_tick
"#;

pub(crate) struct Project<'ctx> {
    pub(crate) ctx: &'ctx TestContext,
    /// This holds the home, if that is on the machine's disk.
    disk: Option<tempfile::TempDir>,
}

/// The kind of file system that a test would rather have. It gets the other if this one cannot
/// hold a workspace.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Storage {
    Memory,
    Disk,
}

/// Runs the test as root and as an ordinary user.
pub(crate) fn with_project(storage: Storage, test: impl FnOnce(&Project)) {
    only_where(one_containment, |ctx| {
        let disk = tempfile::tempdir_in("/var/tmp").unwrap();
        let use_disk = match (can_hold_layers(&ctx.folder()), can_hold_layers(disk.path())) {
            (false, false) => return skip("neither a tmpfs nor /var/tmp can hold a workspace"),
            (true, true) => storage == Storage::Disk,
            (_, is_disk_usable) => is_disk_usable,
        };
        fs::create_dir(ctx.path("home")).unwrap();
        if use_disk {
            mount_bind(disk.path(), ctx.path("home")).unwrap();
        }
        let project = Project {
            ctx,
            disk: use_disk.then_some(disk),
        };
        // The sandbox's records of first use must not outlast the test.
        project.mount_tmpfs("/var/tmp", "mode=1777");
        fs::create_dir(project.path("")).unwrap();
        test(&project);
    });
}

/// Asserts that the script succeeds.
pub(crate) fn check(script: &str) {
    with_project(Storage::Memory, |project| project.check(script));
}

/// Asserts that the script succeeds in a new repository.
pub(crate) fn check_with_git(script: &str) {
    with_project(Storage::Memory, |project| {
        if project.has("/usr/bin/git") {
            project.check(&format!("{GIT_PRELUDE}{script}"));
        }
    });
}

impl<'ctx> Project<'ctx> {
    /// Returns a path that starts from `~/project`.
    pub(crate) fn path(&self, name: impl AsRef<Path>) -> PathBuf {
        self.ctx.path("home/project").join(name)
    }

    /// Returns whether a program is installed, and says so if the test must be skipped.
    pub(crate) fn has(&self, program: &str) -> bool {
        let exists = Path::new(program).exists();
        if !exists {
            skip(&format!("{program} is not installed"));
        }
        exists
    }

    pub(crate) fn mount_tmpfs(&self, name: &str, options: &str) {
        let (path, options) = (self.path(name), std::ffi::CString::new(options).unwrap());
        fs::create_dir_all(&path).unwrap();
        mount("host", path, "tmpfs", MountFlags::empty(), &*options).unwrap();
    }

    /// Prepares a command that starts in `~/project`.
    pub(crate) fn command(&self, words: &str) -> Launch<'ctx> {
        let programs = self.ctx.folder().with_file_name("bin");
        self.ctx
            .unwrapped(words)
            .called_by_sh(r#"cd ~/project && exec "$@""#)
            .env("HOME", self.ctx.path("home"))
            .env("PATH", format!("{}:/usr/bin:/bin", programs.display()))
    }

    /// Runs `boundary workspace`, which must succeed, and returns its stdout.
    #[track_caller]
    pub(crate) fn workspace(&self, words: &str) -> String {
        let outcome = self
            .command(&format!("boundary workspace {words}"))
            .finish_client();
        assert_eq!(outcome.ending, Exited(0), "{words}: {}", outcome.stderr);
        outcome.stdout
    }

    /// Starts a live boundary with the workspace `try`. Its state folder is `~/state`.
    pub(crate) fn hold(&self) -> Run<'ctx> {
        let boundary = self
            .command("boundary hold --quiet --workspace try --state ../state")
            .start();
        await_that("the boundary to be live", || {
            let status = self.command("boundary status --state ../state");
            status.finish_client().ending == Exited(0)
        });
        boundary
    }

    #[track_caller]
    pub(crate) fn check(&self, script: &str) {
        let launch = self
            .command("sh -ec")
            .args([format!("{SHELL_CHECKS}{PRELUDE}{script}")]);
        let outcome = launch.finish_client();
        assert_eq!(outcome.ending, Exited(0), "{}", outcome.stdout);
    }
}

impl Drop for Project<'_> {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount("/var/tmp", rustix::mount::UnmountFlags::DETACH);
        if let Some(disk) = &self.disk {
            // The folder's own removal fails on the modes that some tests leave.
            let mut chmod = std::process::Command::new("chmod");
            let _ = chmod.args(["-R", "u+rwx"]).arg(disk.path()).output();
        }
    }
}
