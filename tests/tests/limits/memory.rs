//! Checks that `--memory` counts the whole tree's memory, and stops the tree at the limit.

use std::fs::File;
use std::io::Write;

use boundary_tests::*;
use rustix::fs::{MemfdFlags, memfd_create};

use crate::cgroup_setup::CgroupSetup;
use crate::{SANDBOX_OPTIONS, one_setting, reported_mechanism};

#[track_caller]
fn assert_stopped_for_memory(ctx: &TestContext, setup: &CgroupSetup, outcome: &Outcome) {
    assert_eq!(outcome.ending, Exited(137));
    let report = ctx.report();
    assert_eq!(
        (report.cause.as_str(), report.error),
        ("memory_limit", None)
    );
    assert_eq!(
        reported_mechanism(ctx, "memory"),
        setup.expected_usage_mechanism()
    );
}

#[test]
fn exceeding_the_limit_ends_with_137_and_every_layer_survives() {
    everywhere(|ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run("--memory 16M --grace 1h -- fixture hog --mib 24")
            .finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
        let exits = ctx
            .events()
            .into_iter()
            .filter(|event| event.event == "layer_exited");
        assert_eq!(
            exits.map(|event| event.layer).collect::<Vec<_>>(),
            ["supervisor", "boundary", "launcher"]
        );
    });
}

#[test]
fn the_trees_memory_is_added_up_and_the_rest_of_it_stops_cleanly() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let script = "(until [ -e app.ready ]; do sleep 0.05; done
                       for n in 1 2 3; do fixture hog --name hog --mib 8 & done) &
                      exec fixture app";
        let outcome = setup.run_sh("--memory 20M --grace 1h", script).finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
        assert_eq!(ctx.report().exit_code, Some(0));
    });
}

#[test]
fn a_command_that_ignores_the_stop_gets_no_grace_to_grow_in() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let script = "trap '' TERM; exec fixture hog --mib 32";
        let outcome = setup.run_sh("--memory 8M --grace 1h", script).finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
    });
}

#[test]
fn shared_pages_count_once() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        // The same samples enforce both limits, so reaching the second shows that the first was
        // looked at.
        setup
            .run("--memory 20M --cpu-time 2 -- fixture hog --mib 15 --share --spin")
            .finish();
        assert_eq!(
            (ctx.report().cause.as_str(), ctx.exists("app.ready")),
            ("cpu_limit", true)
        );
    });
}

#[test]
fn a_kill_from_elsewhere_is_not_blamed_on_the_limit() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        assert_eq!(
            setup.run_sh("--memory 64M", "kill -9 $$").finish().ending,
            Killed(libc::SIGKILL)
        );
        assert_eq!(ctx.report().cause, "exited");
    });
}

#[test]
fn an_inner_boundarys_limit_is_not_the_outers() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let inner = "boundary run --memory 8M --report inner -- fixture hog --mib 12";
        assert_eq!(
            setup
                .run("--memory 1G --")
                .args(inner.split(' '))
                .finish()
                .ending,
            Exited(137)
        );
        assert_eq!(
            [ctx.report().cause, ctx.report_in("inner").cause],
            ["exited", "memory_limit"]
        );
    });
}

#[test]
fn the_limit_applies_in_a_sandbox() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run(&format!(
                "{SANDBOX_OPTIONS} --memory 16M -- fixture hog --mib 24"
            ))
            .finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
    });
}

#[test]
fn the_commands_of_a_hold_share_its_limit() {
    everywhere(|ctx| {
        let setup = CgroupSetup::new(ctx);
        let boundary = setup.hold("--memory 20M --grace 1h");
        let first = ctx
            .exec("--report first -- fixture hog --mib 12")
            .start_until_ready(&["app"]);
        let second = ctx.exec("--report second -- fixture hog --mib 12").start();
        assert_eq!(
            [first.finish_client().ending, second.finish_client().ending],
            [Exited(137); 2]
        );
        assert_eq!(
            ["first", "second"].map(|name| ctx.report_in(name).cause),
            ["memory_limit"; 2]
        );
        assert_stopped_for_memory(ctx, &setup, &boundary.finish());
    });
}

#[test]
fn a_process_whose_main_thread_has_exited_is_counted() {
    only_where(one_containment, |ctx| {
        let setup = CgroupSetup::new(ctx);
        // The first exceeds the limit alone. The others do so only once their shares are added up.
        for script in [
            "fixture hog --without-main-thread --mib 24",
            "for n in 1 2 3; do fixture hog --without-main-thread --mib 8 & done; wait",
        ] {
            let outcome = setup.run_sh("--memory 20M", script).finish();
            assert_stopped_for_memory(ctx, &setup, &outcome);
        }
    });
}

#[test]
fn a_memfd_that_is_never_mapped_is_counted() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let outcome = setup
            .run("--memory 16M -- fixture hog --memfd --mib 64")
            .finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
    });
}

fn inheritable_memfd(mib: usize) -> File {
    let mut file = File::from(memfd_create("input", MemfdFlags::empty()).unwrap());
    file.write_all(&vec![1; mib << 20]).unwrap();
    file
}

#[test]
fn a_memfd_that_the_caller_has_filled_is_not_counted() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        // The command's own memfd sets off a search, and the CPU limit shows that samples followed.
        let limits = "--memory 24M --cpu-time 0.5 --grace 0";
        let script = "fixture hog --memfd --mib 4 & while :; do :; done";

        let _input = inheritable_memfd(32);
        let outcome = setup.run_sh(limits, script).finish();
        assert_eq!(outcome.ending, Exited(124));

        ctx.clear();
        let boundary = setup.hold(limits);
        let _later_input = inheritable_memfd(32);
        ctx.exec("-- sh -c").args([script]).start().finish_client();
        assert_eq!(boundary.finish().ending, Exited(124));
    });
}

#[test]
fn a_crowd_does_not_hide_a_process_that_grows() {
    only_where(one_setting, |ctx| {
        let setup = CgroupSetup::new(ctx);
        let (crowd, limit_mib) = if is_emulated() { (50, 50) } else { (1000, 300) };
        // The crowd wakes just as the growth begins, which makes the next sample a costly one.
        let script = format!(
            "mkfifo go never; exec 3<>go 4<>never
             for n in $(seq {crowd}); do (read line <&3; read line <&4) & done
             fixture hog --mib 1400 --cpu-ms-per-mib 2 & seq {crowd} >&3; wait"
        );
        let outcome = setup
            .run_sh(&format!("--memory {limit_mib}M --grace 0"), &script)
            .finish();
        assert_stopped_for_memory(ctx, &setup, &outcome);
        let peak_mib = ctx.report().max_rss_bytes >> 20;
        assert!(peak_mib < 2 * limit_mib, "it reached {peak_mib} MiB");
    });
}

#[test]
fn empty_files_in_a_sandbox_cannot_outgrow_the_limit() {
    only_where(one_containment, |ctx| {
        // A cgroup would charge for the files, and stop the run before they were refused.
        let setup = CgroupSetup::without_cgroups(ctx);
        let script = "n=0; while [ $n -lt 20000 ] && true >/tmp/$n; do n=$((n + 1)); done; echo $n
                      true >/dev/shm/more || true >/var/tmp/more";
        let outcome = setup
            .run_sh(&format!("{SANDBOX_OPTIONS} --memory 3M"), script)
            .finish();
        // Each file takes about 1 KiB of the kernel's memory.
        let files: u32 = outcome.stdout.trim().parse().unwrap();
        assert!((1500..3000).contains(&files), "it made {files} files");
        assert_eq!(outcome.stderr.matches("No space left").count(), 3);
    });
}
