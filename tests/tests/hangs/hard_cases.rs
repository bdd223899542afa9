//! Checks that a tree which is hard to examine is still stopped cleanly, and reported on.

use std::ffi::CString;
use std::fs::{self, File};
use std::os::fd::AsRawFd;

use boundary_tests::hang::*;
use boundary_tests::*;
use rustix::mount::{MountFlags, mount};

#[test]
fn the_list_of_a_thousand_processes_is_capped() {
    only_where(one_setting, |ctx| {
        // The output keeps the deadline off until all have started.
        let script = "for n in $(seq 1000); do sleep 999 & echo; done; wait";
        let options = format!("--idle-timeout {} --diagnosis-time 1s", time_to_start());
        assert_eq!(ctx.run_sh(&options, script).finish().ending, Exited(124));
        let report = ctx.report();
        assert_eq!(report.processes.len(), 100);
        assert!(report.processes_truncated && !report.escalated);
        assert_diagnosis(
            ctx,
            "sleep is sleeping; only * of the processes could be examined",
        );
    });
}

#[test]
fn a_long_command_line_is_cut() {
    only_where(one_setting, |ctx| {
        let script = format!("read x # {}", "é".repeat(5000));
        assert_prompts(ctx, "", &script, "sh is waiting for input from stdin");
        let command = &ctx.report().processes[0].command;
        assert_eq!(command.trim_end_matches('.').chars().count(), 200);
    });
}

/// Only root may open `/dev/fuse`.
#[test]
fn a_file_system_that_never_answers_is_named() {
    let applies = |setting: Setting| one_containment(setting) && setting.user == User::Root;
    only_where(applies, |ctx| {
        let Ok(server) = File::options().read(true).write(true).open("/dev/fuse") else {
            return skip("it needs /dev/fuse");
        };
        let fd = server.as_raw_fd();
        let options = CString::new(format!("fd={fd},rootmode=40000,user_id=0,group_id=0")).unwrap();
        fs::create_dir(ctx.path("disk")).unwrap();
        mount(
            "disk",
            ctx.path("disk"),
            "fuse",
            MountFlags::empty(),
            &*options,
        )
        .unwrap();
        let expected = "cat is waiting for the file system";
        assert_waits(ctx, "cat disk/file; :", "disk", expected);
    });
}

#[test]
fn a_prompt_is_found_when_no_further_process_can_start() {
    only_where(one_setting, |ctx| {
        let expected = "sh is waiting for input from stdin";
        assert_prompts(ctx, "--pids 1", "read x", expected);
    });
}
