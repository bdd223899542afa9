//! Whatever ends a command ends exactly that command's tree.

use boundary_tests::processes::{self, SUPERVISOR};
use boundary_tests::*;
use libc::{SIGKILL, SIGSTOP, SIGTERM};

use crate::fixtures;

const TREE: [&str; 3] = ["main", "session", "orphan"];
const ESCAPING: &str =
    "setsid fixture --name session app & (setsid fixture --name orphan app --stubborn &)
    exec fixture --name main app --exit 7";
/// The neighbours are a command and a job, each with an orphan.
const NEIGHBOURS: [&str; 4] = ["command", "commands-orphan", "job", "jobs-orphan"];

/// Lets `cancel` end a command whose children try to escape, and checks that they are gone and the neighbours
/// noticed nothing. `cancel` gets the command's client and the PID of its supervisor.
fn among_neighbours(ctx: &TestContext, options: &str, cancel: impl FnOnce(Run, i32)) {
    let boundary = ctx.hold("--grace 1h");
    let pair = |name| {
        format!("(setsid fixture --name {name}s-orphan app &); exec fixture --name {name} app")
    };
    let neighbour = ctx.exec_sh("", &pair("command")).start();
    ctx.start_job("", &pair("job"));
    NEIGHBOURS.iter().for_each(|name| ctx.await_ready(name));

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

    assert_eq!(fixtures(), NEIGHBOURS.len());
    assert_eq!(ctx.exec("echo still here").output(), "still here\n");
    NEIGHBOURS
        .iter()
        .for_each(|name| assert!(ctx.signals(name).is_empty(), "{name} was signalled"));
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

#[track_caller]
fn assert_stopped_in_order(ctx: &TestContext, cause: &str) {
    TREE.iter()
        .for_each(|name| assert_eq!(ctx.signals(name), [SIGTERM], "{name}"));
    let report = ctx.report();
    assert_eq!(
        (report.cause.as_str(), report.exit_code, report.escalated),
        (cause, Some(7), true)
    );
}

#[test]
fn by_term_to_its_client() {
    everywhere(|ctx| {
        among_neighbours(ctx, "--grace 1", |client, _| {
            client.signal(SIGTERM);
            assert_eq!(client.finish_client().ending, Exited(7));
            assert_stopped_in_order(ctx, "signal");
        });
    });
}

#[test]
fn by_its_stop_file() {
    everywhere(|ctx| {
        among_neighbours(ctx, "--grace 1 --stop-file cancel", |client, _| {
            ctx.touch("cancel");
            assert_eq!(client.finish_client().ending, Exited(7));
            assert_stopped_in_order(ctx, "stop_file");
        });
    });
}

#[test]
fn by_the_death_of_its_client() {
    everywhere(|ctx| {
        among_neighbours(ctx, "--grace 1h", |mut client, _| {
            client.signal(SIGKILL);
            assert_eq!(client.await_exit(), Killed(SIGKILL));
            assert!(client.reaches_eof_within(LIVENESS_LIMIT));
            ctx.await_file("report.json");
            assert_eq!(ctx.report().cause, "launcher_lost");
        });
    });
}

#[test]
fn by_the_death_of_its_supervisor() {
    everywhere(|ctx| {
        among_neighbours(ctx, "--grace 1h", |client, supervisor| {
            processes::signal(supervisor, SIGKILL);
            client.finish_client().assert_refused("supervisor");
            assert_eq!(ctx.report().cause, "supervisor_lost");
        });
    });
}

#[test]
fn although_its_supervisor_is_frozen() {
    everywhere(|ctx| {
        among_neighbours(ctx, "--grace 1", |client, supervisor| {
            processes::signal(supervisor, SIGSTOP);
            client.signal(SIGTERM);
            assert_eq!(client.finish_client().ending, Exited(7));
            assert_stopped_in_order(ctx, "signal");
        });
    });
}

#[test]
fn by_its_timeout_although_its_client_is_frozen() {
    everywhere(|ctx| {
        let boundary = ctx.hold("");
        let client = ctx
            .exec("--timeout 1 --report report.json sh -c")
            .args(["touch app.ready; exec sleep 999"]);
        let client = client.start_until_ready(&["app"]);
        client.signal(SIGSTOP);
        ctx.await_file("report.json");
        assert!(processes::named("sleep").is_empty());
        client.signal(libc::SIGCONT);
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
