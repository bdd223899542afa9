//! Checks that a stop sends CONT to suspended processes, and to no others.

use boundary_tests::*;
use libc::{SIGCONT, SIGSTOP, SIGTERM};

use crate::runner::under_run_and_exec;

const WORKLOADS: [&str; 3] = ["main", "child", "orphan"];
const TREE: &str = "(fixture app --name orphan --new-session --cleanup-until go &)
                    fixture app --name child --new-session --cleanup-until go &
                    exec fixture app --name main --cleanup-until go";

fn count_conts(ctx: &TestContext, workload: &str) -> usize {
    let line = format!("signal {SIGCONT}");
    ctx.log(workload).iter().filter(|it| **it == line).count()
}

#[test]
fn a_running_process_gets_no_cont() {
    under_run_and_exec(|runner| {
        let ctx = runner.ctx;
        for order in ["all", "main-first"] {
            runner.clear();
            let options = format!("--grace 1h --heartbeat 50ms --stop-order {order}");
            let mut run = runner.sh(&options, TREE).start_until_ready(&WORKLOADS);
            run.signal(SIGTERM);
            ctx.await_signal("main", SIGTERM);
            run.await_more_stderr_lines(3);
            ctx.touch("go");
            assert_eq!(runner.finish(run).ending, Exited(0));
            assert_eq!(WORKLOADS.map(|name| count_conts(ctx, name)), [0; 3]);
        }
    });
}

#[test]
fn a_process_that_is_suspended_during_the_grace_is_continued_each_time() {
    under_run_and_exec(|runner| {
        let ctx = runner.ctx;
        for order in ["all", "main-first"] {
            runner.clear();
            let options = format!("--grace 1h --stop-order {order}");
            let run = runner.sh(&options, TREE).start_until_ready(&WORKLOADS);
            run.signal(SIGTERM);
            ctx.await_signal("main", SIGTERM);
            for round in 1..=2 {
                for app in processes::named("fixture") {
                    processes::signal(app.pid, SIGSTOP);
                }
                await_that("every app to be continued", || {
                    WORKLOADS.iter().all(|name| count_conts(ctx, name) == round)
                });
            }
            ctx.touch("go");
            assert_eq!(runner.finish(run).ending, Exited(0));
            assert_eq!(WORKLOADS.map(|name| ctx.signals(name)), [[SIGTERM]; 3]);
        }
    });
}
