//! Checks that the user, the group and the host have names inside. These tests need glibc's
//! `getent`, and their name service switch never leads to DNS.

use boundary_tests::*;
use rustix::mount::mount_bind;
use rustix::process::{getegid, geteuid};

use crate::fake_host::*;

/// Covers one of the machine's files, in the test's mount namespace.
fn replace(host: &FakeHost, path: &str, text: &str) {
    let copy = host.expand(&format!("@/copies{path}"));
    host.ctx.write_executable(&copy, text);
    mount_bind(copy, path).unwrap();
}

/// Leaves the user and the group to a name service, for which this script answers.
fn use_name_service(host: &FakeHost, script: &str) {
    replace(host, "/etc/passwd", "other:x:7:7::/:");
    replace(host, "/etc/group", "other:x:7:\n");
    replace(
        host,
        "/etc/nsswitch.conf",
        "passwd: files mock\ngroup: files mock\n",
    );
    replace(host, "/usr/bin/getent", &format!("#!/bin/sh\n{script}\n"));
}

#[test]
fn a_user_and_a_group_from_a_name_service_keep_their_names() {
    with_fake_host(|host| {
        let (uid, gid) = (geteuid().as_raw(), getegid().as_raw());
        let answers = format!(
            "case $1 in passwd) echo remote:hash:{uid}:{gid}::/:;; *) echo crew:hash:{gid}:;; esac"
        );
        use_name_service(host, &answers);
        let names = host.sh("--sandbox", "id -un; id -gn; id -un 7").succeeds();
        assert_eq!(names, "remote\ncrew\nother\n");
        assert!(!host.assert_allowed("", "read:/etc/passwd")[0].contains("hash"));
        host.attempt("--sandbox", "write:/etc/passwd").all_fail();
        assert_eq!(
            host.assert_allowed("--hide /etc/passwd", "read:/etc/passwd"),
            [""]
        );
    });
}

#[test]
fn a_name_service_that_hangs_does_not_stop_the_run() {
    with_fake_host_as(User::Ordinary, |host| {
        use_name_service(host, "[ $1 = group ] || exec sleep 3600");
        assert_eq!(
            host.assert_allowed("", "read:/etc/passwd"),
            ["other:x:7:7::/:"]
        );
    });
}

#[test]
fn the_hosts_own_name_leads_to_the_loopback() {
    with_fake_host(|host| {
        let uname = rustix::system::uname();
        let name = uname.nodename().to_str().unwrap();
        replace(host, "/etc/nsswitch.conf", "hosts: files\n");
        replace(host, "/etc/hosts", "");
        let listed = format!("192.0.2.1 box.example.org {name}\n");
        for (hosts, full_name) in [("", name), (&listed, "box.example.org")] {
            host.write("@/copies/etc/hosts", hosts);
            let found = host
                .sh("--sandbox", &format!("getent ahostsv4 {name}"))
                .succeeds();
            let words: Vec<_> = found.split_whitespace().take(3).collect();
            assert_eq!(words, ["127.0.1.1", "STREAM", full_name]);
        }
    });
}

#[test]
fn localhost_resolves_for_a_program_that_asks_only_for_configured_families() {
    with_fake_host(|host| {
        replace(host, "/etc/nsswitch.conf", "hosts: files\n");
        replace(host, "/etc/hosts", "127.0.0.1 localhost\n::1 localhost\n");
        // These databases are looked up with `AI_ADDRCONFIG`.
        let look_up = |database| {
            host.sh("--sandbox", &format!("getent {database} localhost"))
                .succeeds()
        };
        assert!(look_up("ahostsv4").starts_with("127.0.0.1 "));
        if host.exists("/proc/net/if_inet6") {
            assert!(look_up("ahostsv6").starts_with("::1 "));
        }
    });
}
