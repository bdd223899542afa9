//! Tests that `boundary doctor` predicts the containment and explains a refusal.

use boundary_tests::*;
use rustix::fs::{XattrFlags, setxattr};
use rustix::mount::{MountFlags, mount};
use serde::Deserialize;

use crate::{assert_refused, mask_part_of_proc, needs_a_user_namespace};

#[derive(Deserialize)]
struct Diagnosis {
    version: u32,
    containment: String,
    reason: String,
    checks: Vec<Check>,
}

#[derive(Deserialize)]
struct Check {
    name: String,
    ok: bool,
    detail: String,
    advice: Option<String>,
}

impl Diagnosis {
    fn check(&self, name: &str) -> &Check {
        self.checks.iter().find(|check| check.name == name).unwrap()
    }
}

/// Runs `doctor` with and without `--json`, and checks that the two agree with each other and with
/// a real run. The caller checks the result against a literal expectation.
fn diagnose(ctx: &TestContext) -> Diagnosis {
    let [text, json] = ["doctor", "doctor --json"].map(|words| ctx.boundary(words).finish());
    assert_eq!([text.ending, json.ending], [Exited(0); 2]);
    let diagnosis: Diagnosis = serde_json::from_str(&json.stdout).unwrap();
    assert_eq!(diagnosis.version, 1);
    assert!(!diagnosis.checks.is_empty() && !diagnosis.reason.is_empty());
    assert!(text.stdout.contains(&diagnosis.containment));
    assert!(
        diagnosis
            .checks
            .iter()
            .all(|check| text.stdout.contains(&check.name))
    );

    ctx.run("--containment auto -- true").finish();
    assert_eq!(diagnosis.containment, ctx.report().containment);
    diagnosis
}

#[test]
fn doctor_predicts_what_auto_picks() {
    everywhere(|ctx| {
        assert_eq!(
            diagnose(ctx).containment,
            if ctx.is_init() { "init" } else { "namespace" }
        )
    });
}

#[test]
fn doctor_finds_a_refused_proc_mount_and_says_what_to_do() {
    only_where(needs_a_user_namespace, |ctx| {
        mask_part_of_proc();
        let diagnosis = diagnose(ctx);
        assert_eq!(diagnosis.containment, "subreaper");
        assert!(diagnosis.reason.contains("/proc"));
        let refused: Vec<_> = diagnosis.checks.iter().filter(|check| !check.ok).collect();
        assert!(!refused.is_empty());
        assert!(refused.iter().all(|check| {
            check
                .advice
                .as_ref()
                .is_some_and(|advice| !advice.is_empty())
        }));
    });
}

#[test]
fn doctor_finds_that_the_filtered_network_works() {
    everywhere(|ctx| {
        let diagnosis = diagnose(ctx);
        let check = diagnosis.check("filtered-network");
        assert!(check.ok && check.advice.is_none(), "{}", check.detail);
    });
}

#[test]
fn without_namespaces_the_filtered_network_has_their_cure() {
    only_where(needs_a_user_namespace, |ctx| {
        mask_part_of_proc();
        let diagnosis = diagnose(ctx);
        let check = diagnosis.check("filtered-network");
        assert!(!check.ok);
        assert!(check.detail.contains("/proc"), "{}", check.detail);
        assert_eq!(check.advice, diagnosis.check("namespace").advice);
    });
}

#[test]
fn doctor_names_a_proxy_that_the_filtered_network_cannot_use() {
    only_where(one_containment, |ctx| {
        let json = ctx
            .run("--containment subreaper --env https_proxy=socks5://127.0.0.1:1 -- boundary doctor --json")
            .finish()
            .stdout;
        let diagnosis: Diagnosis = serde_json::from_str(&json).unwrap();
        let check = diagnosis.check("filtered-network");
        assert!(!check.ok);
        assert!(check.detail.starts_with("https_proxy"), "{}", check.detail);
        assert!(check.advice.as_ref().unwrap().contains("unset it"));
    });
}

#[test]
fn an_error_points_to_doctor_if_doctor_shows_it() {
    only_where(needs_a_user_namespace, |ctx| {
        mask_part_of_proc();
        let outcome = ctx.run("--sandbox -- touch ran").finish();
        assert_refused(ctx, &outcome, "cannot mount /proc");
        assert!(outcome.stderr.contains("`boundary doctor`"));
        let diagnosis = ctx.boundary("doctor").finish().stdout;
        assert!(diagnosis.contains("no  namespace         cannot mount /proc"));
    });
}

#[test]
fn an_error_that_comes_from_an_option_does_not_point_to_doctor() {
    only_where(one_containment, |ctx| {
        // The kernel makes no overlay of `/proc`, however well it supports them.
        let outcome = ctx
            .run("--sandbox --overlay /proc/sys -- touch ran")
            .finish();
        assert_refused(ctx, &outcome, "no sandbox: ");
        assert!(outcome.stderr.contains("/proc/sys"), "{}", outcome.stderr);
        assert!(!outcome.stderr.contains("doctor"), "{}", outcome.stderr);
    });
}

#[test]
fn doctor_and_the_error_recognise_apparmors_restriction() {
    only_where(needs_a_user_namespace, |ctx| {
        // This mount stands in for Ubuntu's setting. It also has a new `/proc` refused, with the
        // error that AppArmor would give.
        mount(
            "tmpfs",
            "/proc/sys/kernel",
            "tmpfs",
            MountFlags::empty(),
            None,
        )
        .unwrap();
        let setting = "/proc/sys/kernel/apparmor_restrict_unprivileged_userns";
        for (value, is_blamed) in [("0\n", false), ("1\n", true)] {
            std::fs::write(setting, value).unwrap();
            let error = ctx.run("--sandbox -- true").finish().stderr;
            let diagnosis = ctx.boundary("doctor").finish().stdout;
            for text in [error, diagnosis] {
                assert_eq!(text.contains("--apparmor-profile"), is_blamed, "{text}");
            }
        }
        let profile = ctx.boundary("doctor --apparmor-profile").finish().stdout;
        assert!(profile.contains("flags=(unconfined) {\n  userns,\n"));
    });
}

#[test]
fn doctor_says_whether_the_home_can_hold_a_workspace_and_leaves_nothing_there() {
    only_where(one_containment, |ctx| {
        // A ramfs has no extended attributes, and a tmpfs has them since Linux 6.6.
        for file_system in ["ramfs", "tmpfs"] {
            let home = ctx.path(file_system);
            std::fs::create_dir(&home).unwrap();
            mount("home", &home, file_system, MountFlags::empty(), c"mode=777").unwrap();
            let is_fit = setxattr(&home, "user.test", b"", XattrFlags::empty()).is_ok();
            let json = ctx.boundary("doctor --json").env("HOME", &home).output();
            let diagnosis: Diagnosis = serde_json::from_str(&json).unwrap();
            let check = diagnosis.check("workspace");
            assert_eq!(check.ok, is_fit, "{}", check.detail);
            if !is_fit {
                assert!(check.detail.contains("file system"), "{}", check.detail);
                assert!(check.advice.as_ref().unwrap().contains("XDG_STATE_HOME"));
            }
            assert_eq!(home.read_dir().unwrap().count(), 0);
        }
    });
}
