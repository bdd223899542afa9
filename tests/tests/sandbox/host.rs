//! A host of the test's own making, in the test's mount namespace.
//!
//! In options, actions and file names, `@` stands for a folder outside `/tmp`, which a sandbox shows read-only.
//! `@/home` is `HOME`, and `@/account` is the user's home in `/etc/passwd`.

use std::fs;
use std::path::Path;

use boundary_tests::live::ClientOutcome;
use boundary_tests::*;
use rustix::mount::{MountFlags, mount, mount_bind, mount_bind_recursive};
use rustix::process::{getegid, geteuid};
use serde_json::Value;

pub const SOCKET_WARNING: &str =
    "boundary: warning: this kernel is too old to block every host Unix socket\n";

pub struct Host<'ctx> {
    pub ctx: &'ctx TestContext,
    top: &'static str,
}

/// Runs the test as root and as an ordinary user.
pub fn on_a_host(test: impl FnOnce(&Host)) {
    only_where(one_containment, |ctx| test(&Host::new(ctx)));
}

pub fn on_a_host_as(user: User, test: impl FnOnce(&Host)) {
    let applies =
        |setting: Setting| setting.containment == Containment::Namespace && setting.user == user;
    only_where(applies, |ctx| test(&Host::new(ctx)));
}

impl<'ctx> Host<'ctx> {
    pub fn new(ctx: &'ctx TestContext) -> Self {
        let is_spare = |top: &&str| Path::new(top).is_dir() && !ctx.folder().starts_with(top);
        // Only a guest's bare root has none.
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

    pub fn expand(&self, text: &str) -> String {
        text.replace('@', self.top)
    }

    pub fn write(&self, name: &str, text: &str) {
        self.ctx.write(&self.expand(name), text);
    }

    /// Makes each file, with "host" in it.
    pub fn make(&self, names: &str) {
        names
            .split_whitespace()
            .for_each(|name| self.write(name, "host"));
    }

    pub fn read(&self, name: &str) -> String {
        self.ctx.read(&self.expand(name))
    }

    pub fn exists(&self, name: &str) -> bool {
        self.ctx.exists(&self.expand(name))
    }

    pub fn mkdir(&self, name: &str) {
        fs::create_dir_all(self.ctx.path(&self.expand(name))).unwrap();
    }

    pub fn link(&self, name: &str, target: &str) {
        std::os::unix::fs::symlink(self.expand(target), self.ctx.path(&self.expand(name))).unwrap();
    }

    pub fn mount_tmpfs(&self, name: &str) {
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

    /// Any command, with this host's `HOME` and `PATH`.
    pub fn command(&self, words: &str) -> Launch<'ctx> {
        let path = format!("{}/bin:/usr/bin:/bin:/usr/sbin:/sbin", self.top);
        self.ctx
            .unwrapped(&self.expand(words))
            .env("HOME", self.expand("@/home"))
            .env("PATH", path)
    }

    pub fn run(&self, words: &str) -> Launch<'ctx> {
        self.command(&format!("boundary run {words}"))
    }

    pub fn sh(&self, options: &str, script: &str) -> Launch<'ctx> {
        self.run(options).args(["--", "sh", "-ec", script])
    }

    /// `fixture attempt` under `boundary run`.
    pub fn attempt(&self, options: &str, actions: &str) -> Launch<'ctx> {
        self.run(&format!("{options} -- fixture attempt {actions}"))
    }

    /// The actions succeed under `--sandbox` with these options. Returns what each found.
    #[track_caller]
    pub fn allows(&self, options: &str, actions: &str) -> Vec<String> {
        self.attempt(&format!("--sandbox {options}"), actions)
            .all_succeed()
    }

    /// The actions fail under `--sandbox` with these options, and then succeed without it.
    #[track_caller]
    pub fn refuses(&self, options: &str, actions: &str) {
        self.attempt(&format!("--sandbox {options}"), actions)
            .all_fail();
        self.attempt("", actions).all_succeed();
    }

    /// The run does not start, and its message has this in it.
    #[track_caller]
    pub fn rejects(&self, options: &str, culprit: &str) {
        self.run(&format!("{options} -- echo ran"))
            .finish_client()
            .assert_refused(&self.expand(culprit));
    }

    /// The sandbox's part of `report.json`.
    pub fn sandbox_report(&self) -> Value {
        serde_json::from_str::<Value>(&self.read("report.json")).unwrap()["sandbox"].take()
    }

    /// Whether `doctor` finds this check in order.
    pub fn has(&self, check: &str) -> bool {
        let findings: Value =
            serde_json::from_str(&self.command("boundary doctor --json").output()).unwrap();
        findings["checks"]
            .as_array()
            .unwrap()
            .iter()
            .find(|it| it["name"] == check)
            .unwrap()["ok"]
            == true
    }
}

pub trait Expect {
    /// The stdout of a run that succeeds, with no complaint but the one about an older kernel.
    fn succeeds(self) -> String;
    fn all_succeed(self) -> Vec<String>;
    fn all_fail(self);
    fn in_folder(self, folder: &str) -> Self;
}

impl Expect for Launch<'_> {
    #[track_caller]
    fn succeeds(self) -> String {
        let reply = self.finish_client();
        ClientOutcome {
            stderr: reply.stderr.replacen(SOCKET_WARNING, "", 1),
            ..reply
        }
        .success()
    }

    #[track_caller]
    fn all_succeed(self) -> Vec<String> {
        let lines = self.succeeds();
        let found: Option<Vec<_>> = lines
            .lines()
            .map(|line| Some(line.split_once(" ok ")?.1.into()))
            .collect();
        assert!(
            found.as_ref().is_some_and(|found| !found.is_empty()),
            "not all succeeded:\n{lines}"
        );
        found.unwrap_or_default()
    }

    #[track_caller]
    fn all_fail(self) {
        let lines = self.succeeds();
        assert!(
            !lines.is_empty() && !lines.contains(" ok "),
            "not all failed:\n{lines}"
        );
    }

    fn in_folder(self, folder: &str) -> Self {
        self.called_by_sh(&format!(r#"cd {folder} && exec "$@""#))
    }
}
