//! Tests that each step of the set-up fails cleanly when descriptors, processes or disk run out.
//!
//! Whichever step fails, the result is a 125 that says why, and [`Run::finish`] finds nothing left.

use std::ffi::CString;
use std::fs;

use boundary_tests::processes::BOUNDARY;
use boundary_tests::*;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

/// This command leaves processes behind, so that the sweep too must work with scarce resources.
const TREE: &str = "--grace 0.01 -- fixture random-tree --seed 1 --size 6 --life-us 0 --exit 42";
/// This command forks nothing, so a quota of processes binds only `boundary`.
const SINGLE_PROCESS: &str = "-- fixture random-tree --seed 1 --size 0 --life-us 0 --exit 42";
const SUCCESS: Ending = Exited(42);
const FILE_OPTIONS: &str = "--report disk/report.json --events disk/events.jsonl --stop-file stop";
/// This caller closes inherited descriptors. The suite may have inherited one whose number is
/// beyond the limit of a boundary, which would refuse it.
const CLOSE_INHERITED: &str = r#"exec bash -c '
    for fd in $(ls /proc/$$/fd); do ((fd < 3)) || exec {fd}>&-; done
    exec "$@"' bash "$@""#;
/// No run needs this much of any resource.
const MAX_SPARE: u32 = 64;
const PAGE: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resource {
    Descriptors,
    Processes,
    Blocks,
    Inodes,
}

/// A quota leaves only `spare` units of one resource.
#[derive(Clone, Copy, Debug)]
struct Quota {
    resource: Resource,
    spare: u32,
}

impl Quota {
    /// Applies a quota of descriptors or processes. [`Quota::mount_disk`] applies the others.
    fn apply(self, launch: Launch<'_>) -> Launch<'_> {
        match self.resource {
            Resource::Descriptors => {
                launch.called_by(&format!("prlimit --nofile={}", 3 + self.spare))
            }
            // In a user namespace of its own, the user's other processes do not count.
            Resource::Processes => launch.called_by(&format!(
                "unshare --map-current-user prlimit --nproc={}",
                1 + self.spare
            )),
            Resource::Blocks | Resource::Inodes => launch,
        }
    }

    /// Mounts the folder `disk`, which holds the report and the event log.
    fn mount_disk(self, ctx: &TestContext) {
        let options = match self.resource {
            Resource::Blocks => format!("size={}", (1 + self.spare) * PAGE),
            Resource::Inodes => format!("nr_inodes={}", 2 + self.spare),
            Resource::Descriptors | Resource::Processes => "size=1m".into(),
        };
        fs::create_dir_all(ctx.path("disk")).unwrap();
        mount(
            "disk",
            ctx.path("disk"),
            "tmpfs",
            MountFlags::empty(),
            &*CString::new(options).unwrap(),
        )
        .unwrap();
        // A size of zero means no limit to tmpfs, so the disk has one block too many and this file
        // takes it.
        ctx.write("disk/filler", ".");
    }

    fn command(self) -> &'static str {
        if self.resource == Resource::Processes {
            SINGLE_PROCESS
        } else {
            TREE
        }
    }

    /// Checks that the run either ended with `success`, or failed with 125 and named the resource.
    /// Returns whether it succeeded.
    #[track_caller]
    fn check_outcome(self, ending: Ending, success: Ending, stderr: &str) -> bool {
        let causes: &[&str] = match self.resource {
            Resource::Descriptors => &["too many open files", "ulimit -n"],
            Resource::Processes => &["temporarily unavailable"],
            Resource::Blocks | Resource::Inodes => &["no space left"],
        };
        let says_why = stderr.starts_with("boundary: ")
            && causes.iter().any(|it| stderr.to_lowercase().contains(it));
        assert!(
            ending == success || (ending == Exited(125) && says_why),
            "{self:?}: {ending:?}, {stderr:?}"
        );
        ending == success
    }
}

/// Raises the quota of each resource from zero until `attempt` returns that it was enough.
fn raise_quotas(ctx: &TestContext, attempt: impl Fn(Quota) -> bool) {
    let mut resources = vec![Resource::Descriptors, Resource::Blocks, Resource::Inodes];
    // The limit on processes does not bind root.
    if ctx.setting.user == User::Ordinary {
        resources.push(Resource::Processes);
    }
    for resource in resources {
        let mut first_success = None;
        for spare in 0..MAX_SPARE {
            let quota = Quota { resource, spare };
            quota.mount_disk(ctx);
            let is_enough = attempt(quota);
            for entry in fs::read_dir(ctx.path("disk")).unwrap() {
                let name = entry.unwrap().file_name();
                let is_temporary = name.as_encoded_bytes().starts_with(b".");
                assert!(!is_temporary, "{quota:?} left the temporary file {name:?}");
            }
            unmount(ctx.path("disk"), UnmountFlags::empty()).expect("nothing holds the disk");
            if is_enough {
                first_success = Some(spare);
                break;
            }
        }
        // A success with nothing to spare would mean that the quota did not bind.
        assert!(
            matches!(first_success, Some(1..)),
            "{resource:?}: the first success came at {first_success:?}"
        );
    }
}

fn run_under_each_quota(ctx: &TestContext, options: &str) {
    raise_quotas(ctx, |quota| {
        let outcome = quota
            .apply(ctx.run(&format!("{options} {FILE_OPTIONS} {}", quota.command())))
            .finish();
        if outcome.ending == SUCCESS || ctx.exists("disk/report.json") {
            assert_eq!(
                Exited(ctx.report_in("disk/report.json").exit_status),
                outcome.ending,
                "{quota:?}"
            );
        }
        quota.check_outcome(outcome.ending, SUCCESS, &outcome.stderr)
    });
}

#[test]
fn run_fails_cleanly_at_every_step() {
    everywhere(|ctx| run_under_each_quota(ctx, ""));
}

#[test]
fn a_run_that_relays_output_fails_cleanly_at_every_step() {
    everywhere(|ctx| {
        for options in ["--max-output 1K", "--tty"] {
            run_under_each_quota(ctx, options);
        }
    });
}

#[test]
fn a_sandbox_fails_cleanly_at_every_step() {
    only_where(one_containment, |ctx| {
        run_under_each_quota(ctx, "--sandbox --quiet --read ../bin")
    });
}

#[test]
fn hold_fails_cleanly_at_every_step_and_so_do_its_commands() {
    everywhere(|ctx| {
        raise_quotas(ctx, |quota| {
            let holder = quota.apply(ctx.hold_command("--state disk/state")).start();
            let has_ended = || {
                processes::all()
                    .iter()
                    .any(|it| it.pid == holder.pid() && it.state == 'Z')
            };
            await_that("hold to start or fail", || {
                has_ended() || !processes::named(BOUNDARY).is_empty()
            });
            let mut has_served = false;
            if !has_ended() {
                let client = ctx.unwrapped(&format!(
                    "boundary exec --state disk/state {}",
                    quota.command()
                ));
                let reply = client.called_by_sh(CLOSE_INHERITED).finish_client();
                has_served = quota.check_outcome(reply.ending, SUCCESS, &reply.stderr);
            }
            let outcome = holder.stop();
            quota.check_outcome(outcome.ending, Exited(0), &outcome.stderr) && has_served
        });
    });
}

#[test]
fn a_client_fails_cleanly_at_every_step_and_its_boundary_lives_on() {
    everywhere(|ctx| {
        let holder = ctx.hold("");
        raise_quotas(ctx, |quota| {
            let reply = quota
                .apply(ctx.exec(&format!("{FILE_OPTIONS} {}", quota.command())))
                .finish_client();
            let left = processes::all();
            assert_eq!(
                left.len(),
                2,
                "{quota:?} left more than the boundary: {left:?}, {}",
                reply.stderr
            );
            let is_enough = quota.check_outcome(reply.ending, SUCCESS, &reply.stderr);
            // A client starts no process, so it succeeds with none to spare. That attempt does not
            // count, because a first success at zero is taken for a quota that did not bind.
            if quota.resource == Resource::Processes && quota.spare == 0 {
                return false;
            }
            is_enough
        });
        assert_eq!(holder.stop().ending, Exited(0));
    });
}
