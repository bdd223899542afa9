//! Checks how dumb-init suspends its command and itself.

use boundary_tests::*;
use libc::{SIGCONT, SIGTSTP, SIGTTIN, SIGTTOU, SIGUSR1, SIGUSR2};

use crate::comparison::{as_or_below_pid_1, below_pid_1, compare, signal_and_await};

const TREE: &str = "fixture app --name child & exec fixture app --name main";
const WORKLOADS: [&str; 2] = ["main", "child"];

#[track_caller]
fn await_init_suspended(run: &Run) {
    await_that("the init to be suspended", || {
        let all = processes::all();
        all.iter().any(|it| it.pid == run.pid() && it.state == 'T')
    });
}

#[track_caller]
fn await_apps_in(state: char) {
    await_that(&format!("the apps to be in state {state}"), || {
        processes::named("fixture")
            .iter()
            .all(|app| app.state == state)
    });
}

#[test]
fn job_control_signals_become_stop_for_the_group() {
    compare(&["dumb-init"], as_or_below_pid_1, |ctx, pair| {
        let seen = pair.assert_same(|tool| {
            let run = tool.sh("", TREE).start_until_ready(&WORKLOADS);
            for signal in [SIGTSTP, SIGTTIN, SIGTTOU] {
                run.signal(signal);
                await_apps_in('T');
                if !ctx.is_init() {
                    await_init_suspended(&run);
                }
                run.signal(SIGCONT);
                await_apps_in('S');
            }
            signal_and_await(ctx, &run, SIGUSR1, &WORKLOADS);
            let seen = WORKLOADS.map(|name| ctx.signals(name));
            run.signal(libc::SIGTERM);
            run.finish_without_parent();
            seen
        });
        assert_eq!(seen, [[SIGUSR1]; 2]);
    });
}

#[test]
fn pid_1_passes_on_a_cont_that_comes_just_after_it_has_suspended_the_group() {
    only_where(
        |setting| setting.containment == Containment::Init,
        |ctx| {
            let launch = ctx.boundary("as dumb-init sh -c").args([TREE]);
            let run = launch.start_until_ready(&WORKLOADS);
            let has_begun_sending = std::cell::Cell::new(false);
            let has_sent_order = || {
                let is_sending = trace::current_call(run.pid()) == Some(libc::SYS_sendto);
                // The call is seen as it begins and as it ends, and only then has the order gone.
                is_sending && has_begun_sending.replace(true)
            };
            let starved =
                trace::Starved::after_call(run.pid(), || run.signal(SIGTSTP), has_sent_order);
            await_apps_in('T');
            run.signal(SIGCONT);
            drop(starved);
            await_apps_in('S');
            run.signal(libc::SIGTERM);
            run.finish_without_parent();
        },
    );
}

#[test]
fn it_suspends_itself_whatever_the_command_is_sent() {
    compare(&["dumb-init"], below_pid_1, |ctx, pair| {
        for (flags, sent) in [
            ("-c", Some(SIGTSTP)),
            ("-r 20:20", Some(SIGTSTP)),
            ("-r 20:12", Some(SIGUSR2)),
            ("-r 20:0", None),
        ] {
            let seen = pair.assert_same(|tool| {
                let run = tool
                    .command(flags)
                    .args(["fixture", "app"])
                    .start_until_ready(&["app"]);
                run.signal(SIGTSTP);
                await_init_suspended(&run);
                if let Some(signal) = sent {
                    ctx.await_signal("app", signal);
                }
                let seen = ctx.signals("app");
                run.signal(SIGCONT);
                (seen, run.stop().ending)
            });
            assert_eq!(seen, (Vec::from_iter(sent), Exited(0)), "{flags}");
        }
    });
}
