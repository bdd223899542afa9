//! Signals other than TERM.

use boundary_tests::*;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

/// A main process, a child in its process group, and a daemon outside it.
fn start_family<'lab>(lab: &'lab Lab, options: &str) -> Run<'lab> {
    let script = "fixture app --name child & fixture app --name daemon --new-session & exec fixture app --name main";
    lab.run_sh(options, script)
        .start_until_ready(&["main", "child", "daemon"])
}

#[test]
fn most_signals_go_to_the_main_process_alone() {
    everywhere(|lab| {
        let run = start_family(lab, "--grace 1h");
        let signals = [
            SIGHUP,
            SIGUSR1,
            SIGUSR2,
            SIGALRM,
            SIGWINCH,
            libc::SIGRTMIN() + 3,
            SIGTERM,
        ];
        for signal in signals {
            run.signal(signal);
            lab.await_signal("main", signal);
        }
        assert_eq!(run.finish().ending, Exited(0));
        assert_eq!(lab.signals("main"), signals);
        assert_eq!(
            [lab.signals("child"), lab.signals("daemon")],
            [[SIGTERM]; 2]
        );
    });
}

#[test]
fn int_and_quit_go_to_the_process_group() {
    everywhere(|lab| {
        let run = start_family(lab, "--grace 1h");
        for signal in [SIGINT, SIGQUIT] {
            run.signal(signal);
            lab.await_signal("main", signal);
            lab.await_signal("child", signal);
        }
        assert_eq!(run.stop().ending, Exited(0));
        assert_eq!(
            [lab.signals("main"), lab.signals("child")],
            [[SIGINT, SIGQUIT, SIGTERM]; 2]
        );
        assert_eq!(lab.signals("daemon"), [SIGTERM]);
    });
}

#[test]
fn a_forwarded_signal_starts_no_timer() {
    everywhere(|lab| {
        let launch = lab.run(&format!(
            "--grace 0 -- fixture app --stop-signal {SIGINT} --cleanup-ms 800 --exit 3"
        ));
        let run = launch.start_until_ready(&["app"]);
        run.signal(SIGINT);
        assert_eq!(run.finish().ending, Exited(3));
        assert_eq!(lab.report().cause, "exited");
    });
}

#[test]
fn a_forwarded_signal_that_kills_the_command_is_mirrored() {
    everywhere(|lab| {
        let run = lab.run("-- sleep 3600").start();
        processes::await_named("sleep");
        run.signal(SIGHUP);
        assert_eq!(run.finish().ending, lab.death_by(SIGHUP));
    });
}

#[test]
fn stop_on_makes_more_signals_begin_a_stop() {
    everywhere(|lab| {
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            lab.clear();
            let run = start_family(lab, "--grace 1h --stop-on HUP,INT");
            run.signal(signal);
            assert_eq!(run.finish().ending, Exited(0));
            assert_eq!(
                ["main", "child", "daemon"].map(|workload| lab.signals(workload)),
                [[SIGTERM]; 3]
            );
            assert_eq!(lab.report().cause, "signal");
        }
    });
}
