//! Checks who gets which signals while a stopped command is still cleaning up.

use boundary_tests::*;
use libc::{SIGCONT, SIGKILL, SIGTERM, SIGUSR1};

use crate::comparison::{TREE_WORKLOADS, below_pid_1, compare, signal_and_await};

const TREE: &str = "fixture app --name child --stubborn & \
    fixture app --name daemon --new-session --stubborn & \
    exec fixture app --name main --stubborn";

#[test]
fn the_rest_get_no_signal_while_the_command_lives() {
    compare(
        &["tini", "dumb-init", "timeout"],
        below_pid_1,
        |ctx, pair| {
            let name = pair.name();
            let (for_command, for_group) = match name {
                "tini" => ("-s --", "-s -g --"),
                "dumb-init" => ("-c", ""),
                _ => ("-s USR1 --foreground 1h", "-s USR1 1h"),
            };
            for (words, reached) in [(for_command, 1), (for_group, 2)] {
                let seen = pair.assert_same(|tool| {
                    let run = tool.sh(words, TREE).start_until_ready(&TREE_WORKLOADS);
                    // GNU timeout abandons its command if a signal comes before it has begun to wait.
                    await_that("the tool to wait", || {
                        processes::named(name).iter().all(|real| real.state == 'S')
                    });
                    // The second signal shows that the first has gone wherever it was to go.
                    for signal in [SIGTERM, SIGUSR1] {
                        signal_and_await(ctx, &run, signal, &TREE_WORKLOADS[..reached]);
                    }
                    let seen = TREE_WORKLOADS.map(|name| ctx.signals(name).contains(&SIGTERM));
                    // GNU timeout alone follows its signals with CONT.
                    if !(tool.is_real && name == "timeout") {
                        assert!(!ctx.log("main").contains(&format!("signal {SIGCONT}")));
                    }
                    processes::signal_all("fixture", SIGKILL);
                    run.finish_without_parent();
                    seen
                });
                assert_eq!(seen, [true, reached == 2, false], "{name} {words}");
            }
        },
    );
}

/// The main process outlives the start of its child's clean-up. The child has also started a daemon.
const CLEANING_UP: &str = r#"
    sh -c 'trap "fixture app --name helper --stubborn" TERM
           fixture app --name daemon --new-session &
           : >child.ready; wait' &
    exec fixture app --name main --cleanup-until go"#;

#[test]
fn the_end_of_the_command_stops_the_rest_but_spares_a_helper_of_the_clean_up() {
    only_where(below_pid_1, |ctx| {
        for tool in ["tini -s -g --", "dumb-init", "timeout -k 1h 1h"] {
            ctx.clear();
            let launch = ctx.boundary(&format!("as {tool}"));
            let launch = launch.args(["sh", "-c", CLEANING_UP]);
            let run = launch.start_until_ready(&TREE_WORKLOADS);
            run.signal(SIGTERM);
            ctx.await_ready("helper");
            ctx.touch("go");
            await_that("the daemon to be stopped", || ctx.finished("daemon"));
            // The helper logs this signal after any that the same sweep has sent it.
            processes::signal_all("fixture", libc::SIGWINCH);
            ctx.await_signal("helper", libc::SIGWINCH);
            assert!(!ctx.signals("helper").contains(&SIGTERM), "{tool}");
            processes::signal_all("fixture", SIGKILL);
            run.finish();
        }
    });
}
