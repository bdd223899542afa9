//! Checks that a process can write its own files in `/proc`, and none that reach the host.
//!
//! The host's files are only opened or asked about, never written.

use std::fs;

use boundary_tests::*;

use crate::fake_host::*;

#[test]
fn a_process_can_write_its_own_files() {
    with_fake_host(|host| {
        let script = "printf named >/proc/$$/task/$$/comm; echo 900 >/proc/self/oom_score_adj
                      cat /proc/$$/comm /proc/$$/oom_score_adj";
        assert_eq!(host.sh("--sandbox", script).succeeds(), "named\n900\n");
        if host.ctx.setting.user == User::Ordinary {
            assert_eq!(
                host.sh("--sandbox --net host", script).succeeds(),
                "named\n900\n"
            );
        }
    });
}

#[test]
fn the_hosts_settings_and_the_boundary_stay_read_only() {
    with_fake_host(|host| {
        for options in ["--sandbox", "--sandbox --write /", "--sandbox --net host"] {
            let actions = "open:/proc/sys/kernel/core_pattern open:/proc/sysrq-trigger \
                           open:/proc/irq/default_smp_affinity open:/proc/pressure/cpu \
                           open:/proc/1/oom_score_adj open:/proc/1/mem writable-mount:/proc/sys \
                           writable-mount:/proc/1";
            host.attempt(options, actions).all_fail();
            let script = "fixture attempt open:/proc/$PPID/mem read:/proc/$PPID/environ";
            host.sh(options, script).all_fail();
        }
        host.attempt("", "writable-mount:/proc/sys writable-mount:/proc/1")
            .all_succeed();
    });
}

#[test]
fn root_finds_every_file_of_the_host_on_a_read_only_mount() {
    // Otherwise root could change a file's mode, which Landlock does not prevent.
    with_fake_host_as(User::Root, |host| {
        let mut actions = String::new();
        for entry in fs::read_dir("/proc").unwrap().flatten() {
            let name = entry.file_name().into_string().unwrap();
            if name.parse::<u32>().is_err() && !entry.path().is_symlink() {
                actions += &format!("writable-mount:/proc/{name} ");
            }
        }
        host.assert_denied("", &actions);
        host.assert_denied("--net host", "writable-mount:/proc/self/net/dev");
    });
}
