//! With descriptors, processes or disk running out, each step of the set-up fails in turn.
//!
//! Whichever it is, the result is a 125 that says why, and [`Run::finish`] finds nothing left.

use std::ffi::CString;
use std::fs;

use boundary_tests::processes::BOUNDARY;
use boundary_tests::*;
use rustix::mount::{MountFlags, UnmountFlags, mount, unmount};

/// It leaves processes behind, so that the sweep too has to make do with what is left.
const TREE: &str = "--grace 0.01 -- fixture random-tree --seed 1 --size 6 --life-us 0 --exit 42";
const LONER: &str = "-- fixture random-tree --seed 1 --size 0 --life-us 0 --exit 42";
const SUCCESS: Ending = Exited(42);
const EVIDENCE: &str = "--report disk/report.json --events disk/events.jsonl --stop-file stop";
/// A boundary refuses a descriptor whose number is beyond its limit, and the suite may have inherited one.
const CLOSE_INHERITED: &str = r#"exec bash -c 'for fd in $(ls /proc/$$/fd); do ((fd < 3)) || exec {fd}>&-; done; exec "$@"' bash "$@""#;
/// More of anything than a run needs.
const PLENTY: u32 = 64;
const PAGE: u32 = 4096;

#[derive(Clone, Copy, Debug, PartialEq)]
enum Resource {
    Descriptors,
    Processes,
    Blocks,
    Inodes,
}

/// So much of one resource.
#[derive(Clone, Copy, Debug)]
struct Ration(Resource, u32);

impl Ration {
    fn impose(self, launch: Launch<'_>) -> Launch<'_> {
        match self {
            Self(Resource::Descriptors, spare) => {
                launch.called_by(&format!("prlimit --nofile={}", 3 + spare))
            }
            // In a user namespace of its own, the user's other processes do not count.
            Self(Resource::Processes, spare) => launch.called_by(&format!(
                "unshare --map-current-user prlimit --nproc={}",
                1 + spare
            )),
            _ => launch,
        }
    }

    fn mount_disk(self, ctx: &TestContext) {
        let options = match self {
            Self(Resource::Blocks, spare) => format!("size={}", (1 + spare) * PAGE),
            Self(Resource::Inodes, spare) => format!("nr_inodes={}", 2 + spare),
            _ => "size=1m".into(),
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
        // To tmpfs, a size of zero means no limit.
        ctx.write("disk/ballast", ".");
    }

    fn command(self) -> &'static str {
        if self.0 == Resource::Processes {
            LONER
        } else {
            TREE
        }
    }

    /// Returns whether it was enough.
    #[track_caller]
    fn judge(self, ending: Ending, success: Ending, stderr: &str) -> bool {
        let causes: &[&str] = match self.0 {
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

/// Gives more and more of each resource, from none at all, until `attempt` says that it was enough.
fn step_up(ctx: &TestContext, attempt: impl Fn(Ration) -> bool) {
    // The limit on processes does not bind root.
    let processes = (ctx.setting.user == User::Ordinary).then_some(Resource::Processes);
    for resource in [Resource::Descriptors, Resource::Blocks, Resource::Inodes]
        .into_iter()
        .chain(processes)
    {
        let enough = (0..PLENTY)
            .map(|spare| Ration(resource, spare))
            .position(|ration| {
                ration.mount_disk(ctx);
                let is_enough = attempt(ration);
                let is_draft =
                    |entry: fs::DirEntry| entry.file_name().as_encoded_bytes().starts_with(b".");
                assert!(
                    !fs::read_dir(ctx.path("disk"))
                        .unwrap()
                        .flatten()
                        .any(is_draft),
                    "{ration:?} left a draft"
                );
                unmount(ctx.path("disk"), UnmountFlags::empty()).expect("nothing holds the disk");
                is_enough
            });
        assert!(
            matches!(enough, Some(1..)),
            "{resource:?}: the first success came at {enough:?}"
        );
    }
}

fn step_up_run(ctx: &TestContext, options: &str) {
    step_up(ctx, |ration| {
        let outcome = ration
            .impose(ctx.run(&format!("{options} {EVIDENCE} {}", ration.command())))
            .finish();
        if outcome.ending == SUCCESS || ctx.exists("disk/report.json") {
            assert_eq!(
                Exited(ctx.report_in("disk/report.json").exit_status),
                outcome.ending,
                "{ration:?}"
            );
        }
        ration.judge(outcome.ending, SUCCESS, &outcome.stderr)
    });
}

#[test]
fn run_fails_cleanly_at_every_step() {
    everywhere(|ctx| step_up_run(ctx, ""));
}

#[test]
fn a_run_that_relays_output_fails_cleanly_at_every_step() {
    everywhere(|ctx| {
        ["--max-output 1K", "--tty"]
            .into_iter()
            .for_each(|options| step_up_run(ctx, options))
    });
}

#[test]
fn a_sandbox_fails_cleanly_at_every_step() {
    only_where(one_containment, |ctx| {
        step_up_run(ctx, "--sandbox --quiet --read ../bin")
    });
}

#[test]
fn hold_fails_cleanly_at_every_step_and_so_do_its_commands() {
    everywhere(|ctx| {
        step_up(ctx, |ration| {
            let holder = ration
                .impose(ctx.hold_command("--state disk/state"))
                .start();
            let has_ended = || {
                processes::all()
                    .iter()
                    .any(|it| it.pid == holder.pid() && it.state == 'Z')
            };
            await_that("hold to start or fail", || {
                has_ended() || !processes::named(BOUNDARY).is_empty()
            });
            let has_served = !has_ended() && {
                let client = ctx.unwrapped(&format!(
                    "boundary exec --state disk/state {}",
                    ration.command()
                ));
                let reply = client.called_by_sh(CLOSE_INHERITED).finish_client();
                ration.judge(reply.ending, SUCCESS, &reply.stderr)
            };
            let outcome = holder.stop();
            ration.judge(outcome.ending, Exited(0), &outcome.stderr) && has_served
        });
    });
}

#[test]
fn a_client_fails_cleanly_at_every_step_and_its_boundary_lives_on() {
    everywhere(|ctx| {
        let holder = ctx.hold("");
        step_up(ctx, |ration| {
            let reply = ration
                .impose(ctx.exec(&format!("{EVIDENCE} {}", ration.command())))
                .finish_client();
            let left = processes::all();
            assert_eq!(
                left.len(),
                2,
                "{ration:?} left more than the boundary: {left:?}, {}",
                reply.stderr
            );
            // A client starts no process, so it has enough from the first.
            ration.judge(reply.ending, SUCCESS, &reply.stderr)
                && !matches!(ration, Ration(Resource::Processes, 0))
        });
        assert_eq!(holder.stop().ending, Exited(0));
    });
}
