//! Tests clients and boundaries that act on one state folder at the same moment.

use boundary_tests::*;
use libc::{SIGKILL, SIGTERM};

use crate::can_detach;

/// Each race is repeated this many times in each containment.
const REPEATS: usize = 200;

fn start_after_a_pause<'ctx>(launch: Launch<'ctx>, jitter: &mut Jitter) -> Run<'ctx> {
    std::thread::sleep(jitter.delay() / 2);
    launch.start()
}

#[test]
fn exec_against_stop_either_runs_and_is_stopped_or_is_refused() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let boundary = ctx.hold("--grace 1h");
            let exec = ctx.exec("--report report.json fixture app --exit 7");
            let stop = ctx.client("stop", "");
            let is_exec_first = jitter.delay().subsec_nanos().is_multiple_of(2);
            let (exec, stop) = if is_exec_first {
                let exec = start_after_a_pause(exec, jitter);
                (exec, start_after_a_pause(stop, jitter))
            } else {
                let stop = start_after_a_pause(stop, jitter);
                (start_after_a_pause(exec, jitter), stop)
            };
            let exec = exec.finish_client();
            let stop = stop.finish_client();
            stop.success();
            assert_eq!(boundary.finish().ending, Exited(0));

            match (exec.ending, ctx.report().cause.as_str()) {
                (Exited(125), "start_failed") => {
                    assert!(!ctx.exists("app.ready") && !exec.stderr.is_empty())
                }
                (Exited(7), "stop_file") => assert_eq!(ctx.signals("app"), [SIGTERM]),
                (Killed(SIGTERM), "stop_file") => assert!(!ctx.exists("app.ready")),
                _ => panic!("{exec:?}"),
            }
            ctx.remove_state();
        });
    });
}

#[test]
fn of_two_holds_on_one_folder_one_wins() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let first = ctx.hold_command("").start();
            std::thread::sleep(jitter.delay() / 8);
            let mut holders = [first, ctx.hold_command("").start()];
            let loser = await_value("one to give up", || {
                holders
                    .iter_mut()
                    .position(|holder| holder.reaches_eof_within(std::time::Duration::ZERO))
            });
            holders.rotate_left(loser);
            let [loser, winner] = holders;
            loser.finish_client().assert_refused("already live");
            ctx.client("stop", "").output();
            assert_eq!(winner.finish().ending, Exited(0));
            assert_eq!(ctx.state_report().cause, "stop_file");
            ctx.remove_state();
        });
    });
}

#[test]
fn a_stop_right_after_detaching_is_neither_lost_nor_left_for_the_successor() {
    only_where(can_detach, |ctx| {
        ctx.repeat(share_of_rounds(REPEATS / 2), |_| {
            for is_successor in [false, true] {
                ctx.hold_command("--detach --grace 1h").output();
                if is_successor {
                    ctx.exec("true").output();
                }
                ctx.client("stop", "").output();
                assert_eq!(ctx.state_report().cause, "stop_file");
            }
            processes::await_none();
            ctx.remove_state();
        });
    });
}

#[test]
fn a_folder_is_reused_after_a_kill_at_any_moment() {
    everywhere(|ctx| {
        ctx.repeat(share_of_rounds(REPEATS), |jitter| {
            let victim = ctx.hold_command("").start();
            jitter.pause();
            assert_eq!(victim.kill().ending, Killed(SIGKILL));
            let successor = ctx.hold("");
            ctx.exec("true").output();
            assert_eq!(successor.stop().ending, Exited(0));
            ctx.remove_state();
        });
    });
}

/// The kernel hangs up on a waiting client before it closes the descriptors in its request.
#[test]
fn a_client_that_a_killed_boundary_never_served_returns_with_its_pipes_free() {
    everywhere(|ctx| {
        // On one core and at the lowest priority, the dying boundary yields to each client that it
        // wakes.
        let mut one_core = rustix::thread::CpuSet::new();
        one_core.set(rustix::thread::sched_getcpu());
        rustix::thread::sched_setaffinity(None, &one_core).unwrap();
        let holder = ctx.hold_command("").called_by("nice -n 19").start();
        ctx.await_live();
        let boundary = processes::await_named(processes::BOUNDARY);
        trace::freeze(boundary);
        let clients: Vec<_> = (0..20).map(|_| ctx.exec("-- true").start()).collect();
        // A client closes its stdout once the request is sent.
        await_that("the requests", || {
            clients
                .iter()
                .all(|it| !std::fs::exists(format!("/proc/{}/fd/1", it.pid())).unwrap())
        });
        processes::signal(boundary, SIGKILL);
        for client in clients {
            client.finish_client().assert_refused("not run");
        }
        assert_eq!(holder.finish().ending, Exited(125));
    });
}
