//! Checks the control protocol, with the released program at one end and today's at the other.
//!
//! An upgrade replaces the program while boundaries are live, so both directions must work. These
//! tests need the released program, which `tests/compatibility/run` builds and names.

use std::env;

use boundary_tests::*;
use rustix::mount::mount_bind;

use crate::superset::{assert_superset, parse};

const RELEASED: &str = "released/boundary";
const TODAYS: &str = "boundary";

#[test]
#[ignore = "tests/compatibility/run runs it, with the released program"]
fn todays_client_works_with_a_released_boundary() {
    everywhere(|ctx| exercise(ctx, RELEASED, TODAYS));
}

#[test]
#[ignore = "tests/compatibility/run runs it, with the released program"]
fn the_released_client_works_with_todays_boundary() {
    everywhere(|ctx| exercise(ctx, TODAYS, RELEASED));
}

/// One version of the program, as a client of the boundary in the folder `state`.
struct Client<'ctx> {
    ctx: &'ctx TestContext,
    program: &'static str,
}

impl Client<'_> {
    fn call(&self, subcommand: &str, words: &str) -> Launch<'_> {
        let program = self.program;
        self.ctx
            .unwrapped(&format!("{program} {subcommand} --state state {words}"))
    }

    fn exec(&self, options: &str, script: &str) -> Launch<'_> {
        self.call("exec", options).args(["--", "sh", "-c", script])
    }
}

fn exercise(ctx: &TestContext, server: &str, client: &'static str) {
    let released = env::var_os("RELEASED_BOUNDARY_BIN").expect("RELEASED_BOUNDARY_BIN is set");
    ctx.touch(RELEASED);
    mount_bind(released, ctx.path(RELEASED)).unwrap();

    // The shell replaces the harness's `boundary` with the chosen one, and keeps its PID.
    let mut boundary = ctx
        .hold_command("")
        .called_by_sh(&format!(r#"shift; exec {server} "$@""#))
        .start();
    let client = Client {
        ctx,
        program: client,
    };
    await_that("the boundary to be live", || {
        client.call("status", "").finish_client().ending == Exited(0)
    });

    check_jobs(&client);
    check_surroundings(&client);
    check_evidence(&client);
    check_cancellation(&client);
    check_kept_leftovers(&client);
    if server == RELEASED {
        check_newer_requests_are_refused(&client);
    }

    client.call("stop", "").output();
    assert_eq!(boundary.await_exit(), Exited(0));
    let report = parse(&client.call("wait", "--json").output());
    assert_eq!(report[0]["cause"], "stop_file");
    assert_ne!(client.call("logs", "").output(), "");
    assert_eq!(client.call("status", "").finish_client().ending, Exited(3));
}

fn check_jobs(client: &Client) {
    let ctx = client.ctx;
    let id = client.exec("--detach", "echo first; exit 4").output();
    assert_eq!(id, "1\n");
    let ended = client.call("wait", "--job 1 --json").finish_client();
    assert_eq!(ended.ending, Exited(4));
    if one_containment(ctx.setting) {
        assert_superset("wait", &ended.stdout, stored!("samples/wait-job.json"));
    }
    assert_eq!(client.call("logs", "--job 1").output(), "first\n");

    let script = "touch job.ready; exec sleep 600";
    client.exec("--detach --report job.json", script).output();
    ctx.await_ready("job");
    let status = &parse(&client.call("status", "--json").output())[0];
    assert_eq!(status["containment"], ctx.setting.containment.name());
    assert_eq!(status["jobs"][0]["id"], 2);
    assert!(status["jobs"][0]["processes"][0]["pid"].is_u64());
    assert_eq!(status["ended_jobs"][0]["report"]["exit_code"], 4);

    client.call("stop", "--job 2").output();
    let stopped = client.call("wait", "--job 2").finish_client();
    assert_eq!(stopped.ending, Exited(143));
    await_that("the job's report", || ctx.read("job.json").ends_with('\n'));
    let unknown = client.call("stop", "--job 99").finish_client();
    assert_eq!(unknown.ending, Exited(125));
}

fn check_surroundings(client: &Client) {
    client.ctx.write("below/input", "input\n");
    let script = r#"echo "$INHERITED $ADDED ${PWD##*/}"; cat; echo error >&2; exit 3"#;
    let outcome = client
        .exec("--env ADDED=b --cwd below", script)
        .env("INHERITED", "a")
        .redirect("<below/input")
        .finish_client();
    assert_eq!(outcome.ending, Exited(3));
    assert_eq!(outcome.stdout, "a b below\ninput\n");
    assert_eq!(outcome.stderr, "error\n");

    let on_terminal = client.exec("--tty", "test -t 1 && echo terminal").output();
    assert_eq!(on_terminal.trim_end(), "terminal");
    let missing = client.call("exec", "-- no-such-program").finish_client();
    assert_eq!(missing.ending, Exited(127));
}

fn check_evidence(client: &Client) {
    let ctx = client.ctx;
    let options = "--report report.json --events events.jsonl --max-output 16 --timeout 10m \
                   --idle-timeout 10m --stop-order main-first --leftover-grace 0.01";
    let script = "trap '' TERM; sleep 600 & seq 1000";
    client.exec(options, script).output();
    let report = &parse(&ctx.read("report.json"))[0];
    assert_eq!(report["stdout_bytes"], 3893);
    assert_eq!(report["truncated"], true);
    assert_eq!(report["leftovers"][0]["ended_by"], "KILL");
    ctx.await_event("workload_exited");

    let late = client.exec("--timeout 0.01", "exec sleep 600");
    assert_eq!(late.finish_client().ending, Exited(124));
}

fn check_cancellation(client: &Client) {
    let script = "trap 'touch usr1' USR1; trap 'exit 7' INT; touch command.ready; \
                  while :; do sleep 0.01; done 2>/dev/null";
    let command = client
        .exec("--signal INT --grace 1h --report cancelled.json", script)
        .start_until_ready(&["command"]);
    command.signal(libc::SIGUSR1);
    client.ctx.await_file("usr1");
    command.signal(libc::SIGTERM);
    assert_eq!(command.finish_client().ending, Exited(7));
    assert_eq!(client.ctx.report_in("cancelled.json").cause, "signal");
}

fn check_kept_leftovers(client: &Client) {
    let ctx = client.ctx;
    let script = "(until [ -e go ]; do sleep 0.01; done; echo later) & echo now";
    let output = client.exec("--leftovers keep --report kept.json", script);
    assert_eq!(output.output(), "now\n");
    let job = format!("--job {}", parse(&ctx.read("kept.json"))[0]["job"]);
    ctx.touch("go");
    client.call("wait", &job).output();
    assert_eq!(client.call("logs", &job).output(), "later\n");
}

/// A limit that the released boundary ignored would leave the command to run without it.
fn check_newer_requests_are_refused(client: &Client) {
    for option in [
        "--memory 1G",
        "--cpu-time 1h",
        "--id-file id",
        "--input-timeout 1h",
    ] {
        let refused = client.exec(option, "touch ran").finish_client();
        refused.assert_refused("use the program that started it");
    }
    assert!(!client.ctx.exists("ran"));
    let copy = client.call("cp", "--raw :go -").finish_client();
    copy.assert_refused("use the program that started it");
    let signal = client.call("signal", "--job 1 TERM").finish_client();
    signal.assert_refused("older release");
}
