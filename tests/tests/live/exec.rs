//! Tests that `exec` has the options, the report, the event log and the exit statuses of `run`.

use boundary_tests::*;
use libc::{SIGINT, SIGTERM, SIGUSR1};

use crate::fixture_count;

#[test]
fn the_exit_status_is_that_of_run() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.touch("plain");
        let preserving = format!("--timeout {} --preserve-status", time_to_start());
        for (options, script, ending, cause) in [
            ("", "exit 124", Exited(124), "exited"),
            ("", "kill -USR1 $$", Killed(SIGUSR1), "exited"),
            ("--timeout 50ms", "exec sleep 999", Exited(124), "timeout"),
            (&preserving, "exec sleep 999", Killed(SIGTERM), "timeout"),
            ("--stop-file plain", "touch ran", Exited(143), "stop_file"),
            ("--cwd missing", "touch ran", Exited(125), "start_failed"),
        ] {
            // The report of an earlier case must not pass for that of this one.
            ctx.write("report.json", "");
            let reply = ctx
                .exec_sh(&format!("--report report.json {options}"), script)
                .finish_client();
            assert_eq!(
                (reply.ending, ctx.report().cause.as_str()),
                (ending, cause),
                "{options} {script}"
            );
        }
        for (program, status) in [("./plain", 126), ("no-such-program", 127)] {
            for options in ["", "--detach"] {
                let reply = ctx.exec(&format!("{options} {program}")).finish_client();
                assert_eq!((reply.ending, reply.stdout.as_str()), (Exited(status), ""));
                assert!(reply.stderr.contains(program), "{reply:?}");
            }
        }
        assert!(!ctx.exists("ran"));
        assert_eq!(ctx.status()["ended_jobs"], serde_json::json!([]));
        boundary.stop();
    });
}

#[test]
fn exec_timeout_is_only_a_default() {
    everywhere(|ctx| {
        let boundary = ctx.hold("--exec-timeout 0.1");
        let with_own_timeout = ["none", "1h"].map(|timeout| {
            let script = format!("touch {timeout}.ready; {}", until_exists("gate"));
            ctx.exec_sh(&format!("--timeout {timeout}"), &script)
                .start_until_ready(&[timeout])
        });
        assert_eq!(ctx.exec("sleep 999").finish_client().ending, Exited(124));
        assert_eq!(
            ctx.await_job(ctx.start_job("", "exec sleep 999")).cause,
            "timeout"
        );
        ctx.touch("gate");
        assert_eq!(
            with_own_timeout.map(|client| client.finish_client().ending),
            [Exited(0); 2]
        );
        boundary.stop();
    });
}

#[test]
fn leftovers_are_stopped_by_default() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        ctx.exec_sh(
            "--report report.json",
            &format!("setsid fixture app & {}", until_exists("app.ready")),
        )
        .output();
        assert_eq!((fixture_count(), ctx.report().leftover_count), (0, 1));
        boundary.stop();
    });
}

#[test]
fn signals_are_forwarded_and_every_layer_logs_the_stop() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let client = ctx
            .exec("--events events.jsonl --grace 1h fixture app")
            .start_until_ready(&["app"]);
        for signal in [SIGUSR1, SIGINT, SIGTERM] {
            client.signal(signal);
            ctx.await_signal("app", signal);
        }
        client.finish_client().success();
        assert_eq!(ctx.signals("app"), [SIGUSR1, SIGINT, SIGTERM]);
        let stops = ctx
            .events()
            .into_iter()
            .filter(|it| it.event == "stop_requested")
            .map(|it| it.layer);
        assert_eq!(
            stops.collect::<Vec<_>>(),
            ["launcher", "boundary", "supervisor"]
        );
        boundary.stop();
    });
}

#[test]
fn the_command_is_in_the_boundarys_namespaces() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let inside = processes::await_named(processes::BOUNDARY);
        for kind in ["pid", "mnt", "user"] {
            let expected = std::fs::read_link(format!("/proc/{inside}/ns/{kind}")).unwrap();
            assert_eq!(
                ctx.exec(&format!("readlink /proc/self/ns/{kind}"))
                    .output()
                    .trim(),
                expected.as_os_str()
            );
        }
        boundary.stop();
    });
}

#[test]
fn the_options_of_exec_go_on_top_of_those_of_hold() {
    everywhere(|ctx| {
        ctx.touch("outer/inner/file");
        let boundary = ctx.hold("--env A=hold --env B=hold --cwd outer");
        let show = |options| {
            let launch = ctx.exec_sh(options, r#"echo $A $B $C "$(basename "$(pwd -P)")""#);
            launch.env("A", "caller").env("C", "caller").output()
        };
        assert_eq!(show(""), "hold hold caller outer\n");
        assert_eq!(show("--env B=exec --cwd inner"), "hold exec caller inner\n");
        boundary.stop();
    });
}

#[test]
fn root_can_run_a_command_as_another_user() {
    only_where(
        |setting| setting.user == User::Root,
        |ctx| {
            let boundary = ctx.hold("");
            assert_eq!(
                ctx.exec_sh("--user 4242:4343", "id -u; id -g").output(),
                "4242\n4343\n"
            );
            assert_eq!(ctx.exec("id -u").output(), "0\n");
            boundary.stop();
        },
    );
}

#[test]
fn bad_usage_is_refused_with_its_cure() {
    everywhere(|ctx| {
        for (words, expected) in [
            ("exec true", "--state DIR or --name NAME"),
            ("exec --state state true", "boundary hold"),
            ("wait --state state", "no boundary"),
            ("logs --state state", "no boundary"),
            ("status --state state --name both", "--name"),
            ("hold --name ../up", "letters"),
            ("hold --exec-timeout 1", "--state"),
            ("run --leftovers keep true", "exec --leftovers keep"),
        ] {
            ctx.boundary(words).finish_client().assert_refused(expected);
        }
        assert_eq!(ctx.files(), [""; 0]);
    });
}

#[test]
fn exec_from_a_deleted_directory_needs_an_absolute_cwd() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let exec = |options: &str| {
            let words = format!(
                "boundary exec --state {} {options} pwd",
                ctx.path("state").display()
            );
            ctx.unwrapped(&words)
                .called_by_sh(r#"mkdir gone; cd gone; rmdir ../gone; exec "$@""#)
                .finish_client()
        };
        exec("").assert_refused("has been deleted");
        exec("--cwd .").assert_refused("has been deleted");
        assert_eq!(exec("--cwd /").success(), "/\n");
        boundary.stop();
    });
}
