//! Tests that whatever cancels one command ends exactly that command's tree.

use boundary_tests::processes::{self, SUPERVISOR};
use boundary_tests::pty::Pty;
use boundary_tests::*;
use libc::{SIGCONT, SIGKILL, SIGSTOP, SIGTERM};

use crate::{can_detach, fixture_count};

const TREE: [&str; 3] = ["main", "session", "orphan"];
/// This script starts the workloads of `TREE`: a child in a new session, an orphan that ignores
/// TERM, and a main process that exits with 7.
const ESCAPING: &str =
    "setsid fixture --name session app & (setsid fixture --name orphan app --stubborn &)
    exec fixture --name main app --exit 7";
/// The neighbours are a command and a job, each with an orphan.
const NEIGHBOURS: [&str; 4] = ["command", "commands-orphan", "job", "jobs-orphan"];

/// Starts a command whose children try to escape, and lets `cancel` end it. Then checks that they
/// are gone and that no neighbour was signalled. `cancel` gets the command's client and the PID of
/// its supervisor.
fn cancel_among_neighbours(ctx: &TestContext, options: &str, cancel: impl FnOnce(Run, i32)) {
    let boundary = ctx.hold("--grace 1h");
    let pair = |name| {
        format!("(setsid fixture --name {name}s-orphan app &); exec fixture --name {name} app")
    };
    let neighbour = ctx.exec_sh("", &pair("command")).start();
    ctx.start_job("", &pair("job"));
    for name in NEIGHBOURS {
        ctx.await_ready(name);
    }

    let others: Vec<_> = processes::named(SUPERVISOR)
        .iter()
        .map(|supervisor| supervisor.pid)
        .collect();
    let client = ctx
        .exec_sh(&format!("--report report.json {options}"), ESCAPING)
        .start_until_ready(&TREE);
    let supervisor = processes::named(SUPERVISOR)
        .into_iter()
        .find(|it| !others.contains(&it.pid))
        .unwrap();
    cancel(client, supervisor.pid);

    assert_eq!(fixture_count(), NEIGHBOURS.len());
    assert_eq!(ctx.exec("echo still here").output(), "still here\n");
    for name in NEIGHBOURS {
        assert!(ctx.signals(name).is_empty(), "{name} was signalled");
    }
    boundary.signal(SIGTERM);
    neighbour.finish_client().success();
    assert_eq!(boundary.finish().ending, Exited(0));
    for name in NEIGHBOURS {
        assert_eq!(
            (ctx.signals(name), ctx.finished(name)),
            (vec![SIGTERM], true),
            "{name}"
        );
    }
}

/// Checks that each process of the tree got one TERM, and that KILL followed for the orphan.
#[track_caller]
fn assert_stopped_in_order(ctx: &TestContext, cause: &str) {
    for name in TREE {
        assert_eq!(ctx.signals(name), [SIGTERM], "{name}");
    }
    let report = ctx.report();
    assert_eq!(
        (report.cause.as_str(), report.exit_code, report.escalated),
        (cause, Some(7), true)
    );
}

#[test]
fn term_to_the_client_cancels_only_its_command() {
    everywhere(|ctx| {
        cancel_among_neighbours(ctx, "--grace 1", |client, _| {
            client.signal(SIGTERM);
            assert_eq!(client.finish_client().ending, Exited(7));
            assert_stopped_in_order(ctx, "signal");
        });
    });
}

#[test]
fn a_stop_file_cancels_only_its_command() {
    everywhere(|ctx| {
        cancel_among_neighbours(ctx, "--grace 1 --stop-file cancel", |client, _| {
            ctx.touch("cancel");
            assert_eq!(client.finish_client().ending, Exited(7));
            assert_stopped_in_order(ctx, "stop_file");
        });
    });
}

#[test]
fn the_death_of_a_client_cancels_only_its_command() {
    everywhere(|ctx| {
        cancel_among_neighbours(ctx, "--grace 1h", |mut client, _| {
            client.signal(SIGKILL);
            assert_eq!(client.await_exit(), Killed(SIGKILL));
            assert!(client.reaches_eof_within(LIVENESS_LIMIT));
            ctx.await_file("report.json");
            assert_eq!(ctx.report().cause, "launcher_lost");
        });
    });
}

#[test]
fn the_death_of_a_supervisor_cancels_only_its_command() {
    everywhere(|ctx| {
        cancel_among_neighbours(ctx, "--grace 1h", |client, supervisor| {
            processes::signal(supervisor, SIGKILL);
            client.finish_client().assert_refused("supervisor");
            assert_eq!(ctx.report().cause, "supervisor_lost");
        });
    });
}

#[test]
fn a_command_is_cancelled_although_its_supervisor_is_suspended() {
    everywhere(|ctx| {
        cancel_among_neighbours(ctx, "--grace 1", |client, supervisor| {
            processes::signal(supervisor, SIGSTOP);
            client.signal(SIGTERM);
            assert_eq!(client.finish_client().ending, Exited(7));
            assert_stopped_in_order(ctx, "signal");
        });
    });
}

#[test]
fn a_command_times_out_although_its_client_is_suspended() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let client = ctx
            .exec(&format!(
                "--timeout {} --report report.json sh -c",
                time_to_start()
            ))
            .args(["touch app.ready; exec sleep 999"]);
        let client = client.start_until_ready(&["app"]);
        client.signal(SIGSTOP);
        ctx.await_file("report.json");
        assert!(processes::named("sleep").is_empty());
        client.signal(SIGCONT);
        assert_eq!(client.finish_client().ending, Exited(124));
        boundary.stop();
    });
}

#[test]
fn kill_zero_reaches_no_neighbour() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let job = ctx.start_job("", "exec fixture app");
        ctx.await_ready("app");
        assert_eq!(
            ctx.exec_sh("", "kill -KILL 0").finish_client().ending,
            Killed(SIGKILL)
        );
        assert_eq!(boundary.stop().ending, Exited(0));
        assert_eq!(ctx.await_job(job).exit_code, Some(0));
    });
}

#[test]
fn a_request_that_was_given_up_is_never_run() {
    only_where(can_detach, |ctx| {
        let boundary = ctx.hold("");
        // The launcher is suspended first, because it would continue the boundary.
        let layers = [boundary.pid(), processes::await_named(processes::BOUNDARY)];
        for pid in layers {
            processes::signal(pid, SIGSTOP);
            await_that("it to stop", || {
                processes::all()
                    .iter()
                    .any(|it| it.pid == pid && it.state == 'T')
            });
        }
        // The unread request holds the client's pipes.
        let mut client = ctx
            .exec(&format!(
                "--timeout {} --grace 0 --events events.jsonl touch ran",
                time_to_start()
            ))
            .start();
        assert_eq!(client.await_exit(), Exited(125));
        assert!(client.stderr.text().contains("was not run"));
        boundary.signal(SIGCONT);
        assert!(client.reaches_eof_within(LIVENESS_LIMIT));
        boundary.stop();
        assert!(!ctx.exists("ran"));
        let events = ctx.events();
        assert!(!events.is_empty());
        assert!(events.iter().all(|event| event.layer == "launcher"));
    });
}

#[test]
fn the_terminal_gets_its_modes_back_only_from_a_command_that_was_cut_short() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let pty = Pty::open();
        let client = pty
            .attach(ctx.exec_sh("--stop-file cancel", "stty -echo; read line"))
            .start();
        await_that("the echo to be off", || !pty.is_cooked());
        ctx.touch("cancel");
        client.finish_client();
        assert!(pty.is_cooked());
        pty.attach(ctx.exec("stty -echo")).output();
        assert!(!pty.is_cooked());
        boundary.stop();
    });
}

#[test]
fn stop_reaches_a_command_by_its_id_while_it_runs() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let client = ctx.exec("fixture app").start_until_ready(&["app"]);
        let target = format!("--job {}", ctx.status()["commands"][0]["id"]);
        ctx.client("stop", &target).output();
        client.finish_client().success();
        ctx.client("stop", &target)
            .finish_client()
            .assert_refused("nothing is known");
        boundary.stop();
    });
}
