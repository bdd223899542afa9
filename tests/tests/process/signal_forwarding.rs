//! Tests where signals other than TERM go, and which of them begin a stop.

use boundary_tests::*;
use libc::{SIGALRM, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGWINCH};

/// Starts a main process, a child in its process group, and a daemon outside that group.
fn start_tree<'ctx>(ctx: &'ctx TestContext, options: &str) -> Run<'ctx> {
    let script = "fixture app --name child &
                  fixture app --name daemon --new-session &
                  exec fixture app --name main";
    ctx.run_sh(options, script)
        .start_until_ready(&["main", "child", "daemon"])
}

#[test]
fn most_signals_go_to_the_main_process_alone() {
    everywhere(|ctx| {
        let run = start_tree(ctx, "--grace 1h");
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
            ctx.await_signal("main", signal);
        }
        assert_eq!(run.finish().ending, Exited(0));
        assert_eq!(ctx.signals("main"), signals);
        assert_eq!(
            [ctx.signals("child"), ctx.signals("daemon")],
            [[SIGTERM]; 2]
        );
    });
}

#[test]
fn int_and_quit_go_to_the_process_group() {
    everywhere(|ctx| {
        let run = start_tree(ctx, "--grace 1h");
        for signal in [SIGINT, SIGQUIT] {
            run.signal(signal);
            ctx.await_signal("main", signal);
            ctx.await_signal("child", signal);
        }
        assert_eq!(run.stop().ending, Exited(0));
        assert_eq!(
            [ctx.signals("main"), ctx.signals("child")],
            [[SIGINT, SIGQUIT, SIGTERM]; 2]
        );
        assert_eq!(ctx.signals("daemon"), [SIGTERM]);
    });
}

#[test]
fn a_forwarded_signal_starts_no_timer() {
    everywhere(|ctx| {
        let launch = ctx.run(&format!(
            "--grace 0 -- fixture app --stop-signal {SIGINT} --cleanup-ms 800 --exit 3"
        ));
        let run = launch.start_until_ready(&["app"]);
        run.signal(SIGINT);
        assert_eq!(run.finish().ending, Exited(3));
        assert_eq!(ctx.report().cause, "exited");
    });
}

#[test]
fn a_forwarded_signal_that_kills_the_command_is_mirrored() {
    everywhere(|ctx| {
        let run = ctx.run("-- sleep 3600").start();
        processes::await_named("sleep");
        run.signal(SIGHUP);
        assert_eq!(run.finish().ending, ctx.death_by(SIGHUP));
    });
}

#[test]
fn stop_on_makes_more_signals_begin_a_stop() {
    everywhere(|ctx| {
        for signal in [SIGHUP, SIGINT, SIGTERM] {
            ctx.clear();
            let run = start_tree(ctx, "--grace 1h --stop-on HUP,INT");
            run.signal(signal);
            assert_eq!(run.finish().ending, Exited(0));
            assert_eq!(
                ["main", "child", "daemon"].map(|workload| ctx.signals(workload)),
                [[SIGTERM]; 3]
            );
            assert_eq!(ctx.report().cause, "signal");
        }
    });
}

#[test]
fn as_timeout_keeps_its_deadline_after_a_forwarded_int() {
    only_where(one_containment, |ctx| {
        let run = ctx
            .boundary("as timeout 3 fixture app")
            .start_until_ready(&["app"]);
        run.signal(SIGINT);
        assert_eq!(run.finish().ending, Exited(124));
        assert_eq!(ctx.signals("app"), [SIGINT, SIGTERM]);
    });
}
