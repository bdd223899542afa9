//! Builds a fake host in the test's mount namespace, and runs sandboxes on it.
//!
//! In options, actions and file names, `@` stands for a folder outside `/tmp`, which a sandbox
//! shows read-only. `@/home` is `HOME`, and `@/account` is the user's home in `/etc/passwd`.

use std::fs;
use std::path::Path;

use boundary_tests::*;
use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive};
use rustix::process::{getegid, geteuid};
use serde_json::Value;

use crate::kernel_probes;

/// Every sandbox prints this on a kernel whose Landlock cannot block Unix sockets.
pub(crate) const SOCKET_WARNING: &str =
    "boundary: warning: this kernel is too old to block every host Unix socket\n";

/// A home, an account and a folder of programs that exist only in the test's mount namespace.
pub(crate) struct FakeHost<'ctx> {
    pub(crate) ctx: &'ctx TestContext,
    /// This is the folder that `@` stands for.
    top: &'static str,
}

/// Runs the test as root and as an ordinary user.
pub(crate) fn with_fake_host(test: impl FnOnce(&FakeHost)) {
    only_where(one_containment, |ctx| test(&FakeHost::new(ctx)));
}

/// Runs the test as one kind of user only.
pub(crate) fn with_fake_host_as(user: User, test: impl FnOnce(&FakeHost)) {
    let applies =
        |setting: Setting| setting.containment == Containment::Namespace && setting.user == user;
    only_where(applies, |ctx| test(&FakeHost::new(ctx)));
}

impl<'ctx> FakeHost<'ctx> {
    fn new(ctx: &'ctx TestContext) -> Self {
        let is_spare = |top: &&str| Path::new(top).is_dir() && !ctx.folder().starts_with(top);
        // On a machine that has none of these folders, `/srv` is created.
        let top = ["/srv", "/mnt", "/media"]
            .into_iter()
            .find(is_spare)
            .unwrap_or("/srv");
        let host = Self { ctx, top };
        host.mount_tmpfs("@");
        for folder in ["@/bin", "@/home", "@/account"] {
            host.mkdir(folder);
        }
        mount_bind_recursive(ctx.folder().with_file_name("bin"), host.expand("@/bin")).unwrap();
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        host.write(
            "@/passwd",
            &format!("tester:x:{uid}:{gid}::{top}/account:/bin/sh\nservice:x:2:2::{top}/bin:\n"),
        );
        if Path::new("/etc/passwd").exists() {
            mount_bind(host.expand("@/passwd"), "/etc/passwd").unwrap();
        }
        host
    }

    /// Replaces each `@` with the folder that it stands for.
    pub(crate) fn expand(&self, text: &str) -> String {
        text.replace('@', self.top)
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        self.ctx.write(&self.expand(name), text);
    }

    /// Creates each of the named files, with the text "host" in it.
    pub(crate) fn create_files(&self, names: &str) {
        for name in names.split_whitespace() {
            self.write(name, "host");
        }
    }

    pub(crate) fn read(&self, name: &str) -> String {
        self.ctx.read(&self.expand(name))
    }

    pub(crate) fn exists(&self, name: &str) -> bool {
        self.ctx.exists(&self.expand(name))
    }

    pub(crate) fn mkdir(&self, name: &str) {
        fs::create_dir_all(self.ctx.path(&self.expand(name))).unwrap();
    }

    pub(crate) fn symlink(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.expand(target), self.ctx.path(&self.expand(name))).unwrap();
    }

    pub(crate) fn mount_tmpfs(&self, name: &str) {
        self.mkdir(name);
        mount(
            "host",
            self.ctx.path(&self.expand(name)),
            "tmpfs",
            MountFlags::empty(),
            c"mode=755",
        )
        .unwrap();
    }

    /// Prepares any command, with this host's `HOME` and `PATH`.
    pub(crate) fn command(&self, words: &str) -> Launch<'ctx> {
        let path = format!("{}/bin:/usr/bin:/bin:/usr/sbin:/sbin", self.top);
        self.ctx
            .unwrapped(&self.expand(words))
            .env("HOME", self.expand("@/home"))
            .env("PATH", path)
    }

    /// Prepares `boundary run` with these arguments.
    pub(crate) fn run(&self, words: &str) -> Launch<'ctx> {
        self.command(&format!("boundary run {words}"))
    }

    /// Prepares `boundary run` with a shell script that stops at its first error.
    pub(crate) fn sh(&self, options: &str, script: &str) -> Launch<'ctx> {
        self.run(options).args(["--", "sh", "-ec", script])
    }

    /// Prepares `boundary run` with `fixture attempt`, which tries each action and prints a line on
    /// how it went.
    pub(crate) fn attempt(&self, options: &str, actions: &str) -> Launch<'ctx> {
        self.run(&format!("{options} -- fixture attempt {actions}"))
    }

    /// Asserts that the actions succeed under `--sandbox` with these options, and returns what each
    /// of them found.
    #[track_caller]
    pub(crate) fn assert_allowed(&self, options: &str, actions: &str) -> Vec<String> {
        self.attempt(&format!("--sandbox {options}"), actions)
            .all_succeed()
    }

    /// Asserts that the actions fail under `--sandbox` with these options, whether or not
    /// `--explain` observes them, and that they then succeed without it.
    #[track_caller]
    pub(crate) fn assert_denied(&self, options: &str, actions: &str) {
        for sandbox in ["--sandbox", "--sandbox --explain --quiet"] {
            self.attempt(&format!("{sandbox} {options}"), actions)
                .all_fail();
        }
        self.attempt("", actions).all_succeed();
    }

    /// Asserts that the run does not start, and that its error message mentions `culprit`.
    #[track_caller]
    pub(crate) fn assert_start_refused(&self, options: &str, culprit: &str) {
        self.run(&format!("{options} -- echo ran"))
            .finish_client()
            .assert_refused(&self.expand(culprit));
    }

    /// Returns the sandbox's part of `report.json`.
    pub(crate) fn sandbox_report(&self) -> Value {
        serde_json::from_str::<Value>(&self.read("report.json")).unwrap()["sandbox"].take()
    }
}

/// Adds the sandbox suite's assertions to a command line.
pub(crate) trait LaunchExt {
    /// Asserts that the run succeeds, and returns its stdout. Its stderr must be empty, except for
    /// the warning about sockets on a kernel that calls for it.
    fn succeeds(self) -> String;
    /// Asserts that every action of `fixture attempt` succeeds, and returns what each found.
    fn all_succeed(self) -> Vec<String>;
    /// Asserts that `fixture attempt` runs, and that none of its actions succeeds.
    fn all_fail(self);
}

impl LaunchExt for Launch<'_> {
    #[track_caller]
    fn succeeds(self) -> String {
        let mut outcome = self.finish_client();
        if !kernel_probes::can_block_unix_sockets() {
            outcome.stderr = outcome.stderr.replacen(SOCKET_WARNING, "", 1);
        }
        outcome.success()
    }

    #[track_caller]
    fn all_succeed(self) -> Vec<String> {
        let lines = self.succeeds();
        assert!(!lines.is_empty(), "no action was attempted");
        let mut findings = Vec::new();
        for line in lines.lines() {
            let Some((_action, finding)) = line.split_once(" ok ") else {
                panic!("not all succeeded:\n{lines}");
            };
            findings.push(finding.to_owned());
        }
        findings
    }

    #[track_caller]
    fn all_fail(self) {
        let lines = self.succeeds();
        assert!(
            !lines.is_empty() && !lines.contains(" ok "),
            "not all failed:\n{lines}"
        );
    }
}
