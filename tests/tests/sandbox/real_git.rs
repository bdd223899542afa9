//! Runs shell scripts that use the real git, outside and inside a sandbox.

use boundary_tests::*;

use crate::fake_host::*;

/// Each script starts in a new repository `~/project`, which has one commit.
const PRELUDE: &str = r#"
exec 2>&1
git config --global user.name Tester
git config --global user.email tester
git config --global init.defaultBranch main
git config --global protocol.file.allow always
repo() { git init -q "$@" && git -C "$1" commit -q --allow-empty -m "first of ${1##*/}"; }
# Runs a script in the sandbox, with $OPTIONS, and keeps its output in ~/said.
try() { saying boundary run --sandbox $OPTIONS -- sh -ec "$1"; }
boxed() { try "$1" || fail "$1: $(cat ~/said)"; }
denied() { ! try "$1" || fail "it was allowed: $1"; }
repo ~/project
cd ~/project
"#;

/// Asserts that the script succeeds, as root and as an ordinary user.
pub(crate) fn check_with_git(script: &str) {
    with_fake_host(|host| {
        if !host.exists("/usr/bin/git") {
            return skip("git is not installed");
        }
        // The records of first use must not outlast the test.
        host.mount_tmpfs("/var/tmp");
        let script = format!("{SHELL_CHECKS}{PRELUDE}{script}");
        let outcome = host.command("sh -ec").args([script]).finish_client();
        assert_eq!(outcome.ending, Exited(0), "{}", outcome.stdout);
    });
}
