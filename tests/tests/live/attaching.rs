//! Tests `attach`, `signal` and `resize`, which reach a job that is running.

use boundary_tests::pty::{CTRL_C, CTRL_D, Pty};
use boundary_tests::*;
use libc::{SIGTERM, SIGUSR1};

/// The key that leaves a job running.
const CTRL_BRACKET: &str = "\x1d";
/// This answers each line with other text than the terminal's echo of it.
const ANSWER_LINES: &str = r#"while read -r line; do echo "got $line"; done; exit 7"#;

fn attach_at<'ctx>(pty: &Pty, ctx: &'ctx TestContext, job: u64) -> Run<'ctx> {
    let client = pty.attach(ctx.client("attach", &format!("--job {job}")));
    let client = client.start();
    await_that("the terminal to be raw", || !pty.is_cooked());
    client
}

/// Returns a script that says when its terminal has each of these sizes in turn.
fn await_sizes(sizes: &[&str]) -> String {
    let mut script = String::new();
    for size in sizes {
        script += &format!(r#"until [ "$(stty size)" = "{size}" ]; do sleep 0.01; done; "#);
        script += &format!("echo is {size}; ");
    }
    script
}

#[test]
fn a_job_on_a_terminal_outlasts_its_attachments_and_gives_the_last_its_status() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let job = ctx.start_job("--tty", ANSWER_LINES);
        let mut pty = Pty::open();
        let client = attach_at(&pty, ctx, job);
        pty.enter("one");
        pty.expect("got one");
        pty.press(CTRL_BRACKET);
        assert_eq!(client.finish_client().ending, Exited(0));
        assert!(pty.is_cooked());

        let client = attach_at(&pty, ctx, job);
        pty.expect("got one");
        client.signal(SIGTERM);
        assert_eq!(client.finish_client().ending, Killed(SIGTERM));
        assert!(pty.is_cooked());

        let client = attach_at(&pty, ctx, job);
        pty.press(CTRL_D);
        assert_eq!(client.finish_client().ending, Exited(7));
        assert!(pty.is_cooked());
        boundary.stop();
    });
}

#[test]
fn two_attachments_see_what_either_types_and_ctrl_c_reaches_the_job() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let job = ctx.start_job("--tty", ANSWER_LINES);
        let (mut first, mut second) = (Pty::open(), Pty::open());
        let clients = [attach_at(&first, ctx, job), attach_at(&second, ctx, job)];
        first.enter("one");
        second.expect("got one");
        second.enter("two");
        first.expect("got two");
        first.press(CTRL_C);
        for client in clients {
            assert_eq!(client.finish_client().ending, Exited(130));
        }
        boundary.stop();
    });
}

#[test]
fn a_detached_python_stays_up_for_input_from_a_file() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let job = ctx.start_job("--tty", "exec python3 -S -q");
        await_that("the prompt", || ctx.job_log(job).contains(">>>"));
        ctx.write("keys", "raise SystemExit(6 * 7)\n");
        let attach = || ctx.client("attach", &format!("--job {job}"));
        assert_eq!(
            attach().redirect("<keys").finish_client().ending,
            Exited(42)
        );

        let late = attach().finish_client();
        assert_eq!((late.ending, late.stdout), (Exited(42), ctx.job_log(job)));
        boundary.stop();
    });
}

#[test]
fn the_size_comes_from_resize_and_from_an_attached_terminal() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let job = ctx.start_job("--tty", &await_sizes(&["50 132", "24 80", "30 100"]));
        ctx.client("resize", &format!("--job {job} 50 132"))
            .output();
        await_that("the first size", || ctx.job_log(job).contains("is 50 132"));
        let mut pty = Pty::open();
        let client = attach_at(&pty, ctx, job);
        pty.expect("is 24 80");
        pty.resize(30, 100);
        pty.expect("is 30 100");
        assert_eq!(client.finish_client().ending, Exited(0));
        boundary.stop();
    });
}

#[test]
fn a_terminal_that_nobody_reads_does_not_keep_the_user_from_leaving() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let job = ctx.start_job("--tty", "seq 50000; touch printed; exec sleep 999");
        ctx.await_file("printed");
        let pty = Pty::open();
        let client = attach_at(&pty, ctx, job);
        pty.press(CTRL_BRACKET);
        assert_eq!(client.finish_client().ending, Exited(0));
        boundary.stop();
    });
}

#[test]
fn a_signal_reaches_a_command_by_its_id_and_begins_no_stop() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        let client = ctx
            .exec("--id-file id --report report -- fixture app --exit 7")
            .start_until_ready(&["app"]);
        await_that("the id", || ctx.read("id") == "1\n");
        ctx.client("signal", "--job 1 USR1").output();
        ctx.await_signal("app", SIGUSR1);
        ctx.client("signal", "--job 1 TERM").output();
        assert_eq!(client.finish_client().ending, Exited(7));
        assert_eq!(ctx.report_in("report").cause, "exited");

        for (subcommand, words) in [("signal", "TERM"), ("resize", "1 1"), ("attach", "")] {
            let client = ctx.client(subcommand, &format!("--job 1 {words}"));
            client.finish_client().assert_refused("job 1");
        }
        boundary.stop();
    });
}

#[test]
fn an_id_file_that_cannot_be_made_leaves_no_older_report() {
    only_where(one_containment, |ctx| {
        let boundary = ctx.hold("");
        ctx.exec("--report report true").output();
        let refused = ctx.exec("--report report --id-file missing/id true");
        refused.finish_client().assert_refused("missing/id");
        assert!(!ctx.exists("report"));
        boundary.stop();
    });
}
