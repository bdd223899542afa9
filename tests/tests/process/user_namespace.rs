//! Checks tools that care about owners and groups, which an ordinary user's namespace cannot all map.

use std::fs::{self, Permissions};
use std::os::unix::fs::{PermissionsExt, chown, symlink};

use boundary_tests::*;
use rustix::mount::{MountFlags, mount};

/// Runs a test as root, with an `/etc` of its own in which `tester` is an ordinary user.
fn with_tester(program: &str, test: impl FnOnce(&TestContext)) {
    let applies = |setting: Setting| one_containment(setting) && setting.user == User::Root;
    only_where(applies, |ctx| {
        if !ctx.has_program(program) {
            return skip(&format!("{program} is not installed"));
        }
        mount("etc", "/etc", "tmpfs", MountFlags::empty(), c"mode=755").unwrap();
        write_as_root(ctx, "/etc/passwd", "tester:x:4242:4242::/nowhere:/bin/sh\n");
        chown(ctx.folder(), Some(4242), Some(4242)).unwrap();
        test(ctx);
    });
}

fn write_as_root(ctx: &TestContext, path: &str, text: &str) {
    ctx.write(path, text);
    fs::set_permissions(path, Permissions::from_mode(0o644)).unwrap();
}

/// Prepares a script that `tester` runs through `wrapper`, with the groups 4243 and 4244 too.
fn as_tester<'ctx>(ctx: &'ctx TestContext, wrapper: &str, script: &str) -> Launch<'ctx> {
    let setpriv = "setpriv --reuid 4242 --regid 4242 --groups 4243,4244";
    ctx.unwrapped(&format!("{setpriv} {wrapper} sh -ec"))
        .args([script])
}

/// These run a command directly, in a user namespace, and in a sandbox.
const WRAPPERS: [&str; 3] = [
    "",
    "boundary run --containment namespace --",
    "boundary run --sandbox --quiet --",
];
/// This prints two of ssh's settings, and connects to nothing.
const PRINT_SSH_SETTINGS: &str = "ssh -TG localhost | grep -E '^(user|port) '";

#[test]
fn ssh_reads_the_files_that_its_configuration_includes() {
    with_tester("ssh", |ctx| {
        write_as_root(ctx, "/etc/ssh/ssh_config", "Include ssh_config.d/*.conf\n");
        let site = "Port 2222\nInclude /etc/policy-link\n";
        write_as_root(ctx, "/etc/ssh/ssh_config.d/site.conf", site);
        write_as_root(ctx, "/etc/policy", "User nested\n");
        symlink("policy", "/etc/policy-link").unwrap();
        let script = format!("{PRINT_SSH_SETTINGS}; ! echo 2>/dev/null >>/etc/policy");
        for wrapper in WRAPPERS {
            let settings = as_tester(ctx, wrapper, &script).output();
            assert_eq!(settings, "user nested\nport 2222\n", "{wrapper}");
        }
        let hiding = "boundary run --sandbox --quiet --hide /etc/policy --";
        assert_eq!(as_tester(ctx, hiding, "cat /etc/policy").output(), "");
    });
}

#[test]
fn ssh_still_refuses_what_it_refuses_outside() {
    with_tester("ssh", |ctx| {
        write_as_root(ctx, "/etc/ssh/ssh_config", "Include /etc/site\n");
        write_as_root(ctx, "/etc/site", "Port 2222\n");
        for (owner, mode) in [(7, 0o644), (0, 0o666)] {
            chown("/etc/site", Some(owner), None).unwrap();
            fs::set_permissions("/etc/site", Permissions::from_mode(mode)).unwrap();
            for wrapper in WRAPPERS {
                let stderr = as_tester(ctx, wrapper, PRINT_SSH_SETTINGS).finish().stderr;
                assert!(stderr.contains("Bad owner"), "{wrapper}: {stderr}");
            }
        }
    });
}

#[test]
fn a_file_keeps_a_group_that_is_delegated_to_the_user() {
    with_tester("newgidmap", |ctx| {
        write_as_root(ctx, "/etc/subgid", "other:4244:1\ntester:4243:1\n");
        ctx.write("file", "text\n");
        chown(ctx.path("file"), Some(4242), Some(4243)).unwrap();
        let script = "cp -p file copy; sed -i s/a/b/ file; stat -c %g file copy; rm copy; id -g";
        for wrapper in WRAPPERS {
            let groups = as_tester(ctx, wrapper, script).output();
            assert_eq!(groups, "4243\n4243\n4242\n", "{wrapper}");
        }
    });
}

#[test]
fn the_run_goes_on_if_newgidmap_refuses() {
    with_tester("newgidmap", |ctx| {
        write_as_root(ctx, "/etc/subgid", "4242:4243:1\n");
        // newgidmap serves only a user who has an account.
        write_as_root(ctx, "/etc/passwd", "");
        let outcome = as_tester(ctx, WRAPPERS[1], "id -g").finish();
        assert_eq!((outcome.ending, &*outcome.stdout), (Exited(0), "4242\n"));
        assert!(outcome.stderr.contains("newgidmap"), "{}", outcome.stderr);
    });
}
