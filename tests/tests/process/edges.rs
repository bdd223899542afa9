//! Unusual workloads, callers and machines.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{PermissionsExt, symlink};

use boundary_tests::processes::BOUNDARY;
use boundary_tests::*;
use libc::{SIGINT, SIGKILL, SIGSTOP, SIGTERM};
use rustix::fs::{FlockOperation, fcntl_lock};
use rustix::mount::{MountFlags, mount};
use seccompiler::{BpfProgram, SeccompAction, SeccompFilter};

use crate::containment::needs_a_user_namespace;
use crate::{has_a_caller, kill_lateness, until_exists};

fn chmod(ctx: &TestContext, name: &str, mode: u32) {
    fs::set_permissions(ctx.path(name), Permissions::from_mode(mode)).unwrap();
}

#[test]
fn many_chains_of_pid_hoppers_are_killed_in_time() {
    everywhere(|ctx| {
        let script =
            "trap '' TERM; for n in $(seq 16); do fixture hop & done; : >all.ready; sleep 3600";
        assert_eq!(
            ctx.run_sh("--grace 0.2", script)
                .start_until_ready(&["all"])
                .stop()
                .ending,
            ctx.death_by(SIGKILL)
        );
        let report = ctx.report();
        assert_eq!(
            (report.cause.as_str(), report.escalated, report.error),
            ("signal", true, None)
        );
        assert_eq!(ctx.log("app"), [""; 0], "a chain ran to its end");
        let waited = ctx.await_event("escalated").time - ctx.await_event("stop_requested").time;
        // The event follows a whole sweep, which competes with the hoppers of every setting for the processor.
        assert!(
            waited < 0.2 + 6.0 * kill_lateness(),
            "KILL came after {waited} s"
        );
    });
}

#[test]
fn a_leftover_that_proc_hides_is_ended() {
    let applies = |setting: Setting| {
        setting.containment == Containment::Subreaper && setting.user == User::Ordinary
    };
    only_where(applies, |ctx| {
        mount("proc", "/proc", "proc", MountFlags::empty(), c"hidepid=2").unwrap();
        // A program that its user may not read is not dumpable.
        let script = format!(
            r#"cp "$(command -v fixture)" secret; chmod 111 secret; ./secret app & {}; [ ! -e /proc/$! ]"#,
            until_exists("app.ready")
        );
        assert_eq!(ctx.run_sh("", &script).finish().ending, Exited(0));
        assert_eq!(ctx.report().survivor_count, 0);
    });
}

#[test]
fn a_record_lock_taken_before_exec_is_still_held() {
    everywhere(|ctx| {
        if !ctx.has_program("python3") {
            return skip("python3 is not installed");
        }
        ctx.write(
            "locker.py",
            "import fcntl, os, sys\n\
             fcntl.lockf(9, fcntl.LOCK_EX)\n\
             os.execvp(sys.argv[1], sys.argv[1:])\n",
        );
        let launch = ctx
            .run("-- fixture app")
            .called_by("python3 locker.py")
            .redirect("9>lock");
        let run = launch.start_until_ready(&["app"]);
        // Once a signal has gone through every layer, each has closed what it was going to close.
        run.signal(libc::SIGUSR1);
        ctx.await_signal("app", libc::SIGUSR1);
        let rival = File::options().write(true).open(ctx.path("lock")).unwrap();
        assert!(
            fcntl_lock(&rival, FlockOperation::NonBlockingLockExclusive).is_err(),
            "the lock was released"
        );
        run.stop();
        fcntl_lock(&rival, FlockOperation::NonBlockingLockExclusive).unwrap();
    });
}

#[test]
fn the_command_may_remove_the_reports_folder_and_make_it_again() {
    everywhere(|ctx| {
        fs::create_dir(ctx.path("out")).unwrap();
        assert_eq!(
            ctx.run_sh("--report out/report", "rm -r out; mkdir out; exit 3")
                .finish()
                .ending,
            Exited(3)
        );
        assert_eq!(Report::parse(&ctx.read("out/report")).exit_code, Some(3));
    });
}

#[test]
fn a_report_keeps_the_mode_of_the_file_that_it_replaces() {
    everywhere(|ctx| {
        ctx.write("report.json", "old");
        chmod(ctx, "report.json", 0o640);
        ctx.run("-- true").finish();
        assert_eq!(ctx.report().exit_code, Some(0));
        assert_eq!(
            fs::metadata(ctx.path("report.json"))
                .unwrap()
                .permissions()
                .mode()
                & 0o777,
            0o640
        );
    });
}

#[test]
fn a_report_is_written_through_a_dangling_link() {
    everywhere(|ctx| {
        symlink("target", ctx.path("report.json")).unwrap();
        ctx.run("-- true").finish();
        assert!(ctx.path("report.json").is_symlink());
        assert_eq!(Report::parse(&ctx.read("target")).exit_code, Some(0));
    });
}

#[test]
fn auto_falls_back_under_a_filter_that_kills_on_mount() {
    only_where(one_containment, |ctx| {
        let (rules, machine) = (
            [(libc::SYS_mount, Vec::new())].into(),
            std::env::consts::ARCH.try_into().unwrap(),
        );
        let filter = SeccompFilter::new(
            rules,
            SeccompAction::Allow,
            SeccompAction::KillProcess,
            machine,
        )
        .unwrap();
        seccompiler::apply_filter(&BpfProgram::try_from(filter).unwrap()).unwrap();

        let outcome = ctx.run("--containment auto -- echo once").finish();
        assert_eq!(
            (outcome.ending, outcome.stdout.as_str()),
            (Exited(0), "once\n")
        );
        let report = ctx.report();
        assert_eq!(report.containment, "subreaper");
        assert!(report.containment_reason.contains("filter"));
    });
}

#[test]
fn a_parent_that_is_already_dead_keeps_the_command_from_running() {
    only_where(has_a_caller, |ctx| {
        let parent = ctx.unwrapped("true").start();
        let pid = parent.pid();
        parent.finish();
        let outcome = ctx
            .run(&format!("--stop-with-parent={pid} -- touch ran"))
            .finish();
        assert_eq!(
            (outcome.ending, ctx.exists("ran")),
            (Exited(128 + SIGTERM), false)
        );
        assert_eq!(ctx.report().cause, "parent_died");
    });
}

#[test]
fn a_launcher_killed_while_the_boundary_is_suspended_takes_the_tree_with_it() {
    only_where(has_a_caller, |ctx| {
        let run = ctx
            .run("--grace 1h -- fixture app --stubborn")
            .start_until_ready(&["app"]);
        // The launcher goes first, because it would continue the boundary.
        for pid in [run.pid(), processes::await_named(BOUNDARY)] {
            processes::signal(pid, SIGSTOP);
            await_that("it to stop", || {
                processes::all()
                    .iter()
                    .any(|it| it.pid == pid && it.state == 'T')
            });
        }
        run.kill();
        assert_eq!(ctx.report().cause, "launcher_lost");
    });
}

#[test]
fn a_folder_in_path_that_cannot_be_searched_does_not_make_a_missing_command_126() {
    everywhere(|ctx| {
        fs::create_dir(ctx.path("closed")).unwrap();
        chmod(ctx, "closed", 0);
        let launch = ctx
            .run("-- no-such-command")
            .called_by_sh(r#"PATH="$PWD/closed:$PATH" exec "$@""#);
        assert_eq!(launch.finish().ending, Exited(127));
    });
}

#[test]
fn the_user_namespace_opens_no_folder_to_the_command() {
    only_where(needs_a_user_namespace, |ctx| {
        fs::create_dir(ctx.path("closed")).unwrap();
        fs::copy("/bin/true", ctx.path("closed/program")).unwrap();
        chmod(ctx, "closed", 0);
        for (words, status) in [
            ("closed/program", 126),
            ("ls closed/program", 2),
            ("--cwd closed -- true", 125),
        ] {
            assert_eq!(
                ctx.run(words).finish().ending,
                Exited(status),
                "with {words}"
            );
        }
    });
}

#[test]
fn as_timeout_it_keeps_its_deadline_after_a_forwarded_int() {
    only_where(one_containment, |ctx| {
        let run = ctx
            .boundary("as timeout 3 fixture app")
            .start_until_ready(&["app"]);
        run.signal(SIGINT);
        assert_eq!(run.finish().ending, Exited(124));
        assert_eq!(ctx.signals("app"), [SIGINT, SIGTERM]);
    });
}
