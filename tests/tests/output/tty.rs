//! Tests `--tty`, both between pipes and at a real terminal.

use boundary_tests::pty::{CTRL_C, CTRL_D, Pty};
use boundary_tests::*;

use crate::numbers;
use crate::runner::{Runner, under_run_and_exec};

/// Runs the script under `--tty`, with a file that holds `input` as the stdin of `boundary`.
fn run_with_input(runner: &Runner, input: &str, script: &str) -> Outcome {
    runner.ctx.write("in", input);
    runner.finish(runner.sh("--tty", script).redirect("<in").start())
}

#[test]
fn the_command_gets_a_controlling_terminal_whose_output_is_stdout() {
    under_run_and_exec(|runner| {
        let script = "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && stty size
                      echo err >&2; echo tty >/dev/tty; exit 3";
        let outcome = runner.run("--tty", script);
        assert_eq!(
            (outcome.ending, outcome.stdout.as_str()),
            (Exited(3), "24 80\r\nerr\r\ntty\r\n")
        );
        assert_eq!(
            (outcome.stderr.as_str(), runner.counts().stdout_bytes),
            ("", Some(outcome.stdout.len()))
        );
    });
}

#[test]
fn no_output_is_lost_at_the_exit_and_a_cap_applies() {
    under_run_and_exec(|runner| {
        assert!(
            runner.run("--tty", "exec seq 20000").stdout == numbers(20_000).replace('\n', "\r\n")
        );
        assert_eq!(
            runner.run("--tty --max-output 4", "printf abcdefg").stdout,
            "ab\n[boundary: 3 bytes cut]\nfg"
        );
    });
}

#[test]
fn piped_input_arrives_whole_and_ends() {
    under_run_and_exec(|runner| {
        for input in ["", "one\ntwo\n", "no newline", &numbers(5000)] {
            assert_eq!(run_with_input(runner, input, "cat >got").ending, Exited(0));
            assert!(runner.ctx.read("got") == input, "with {input:.20?}");
        }
    });
}

#[test]
fn the_end_of_input_is_there_for_every_read() {
    under_run_and_exec(|runner| {
        assert_eq!(
            run_with_input(runner, "", "cat; cat; read line || exit 4").ending,
            Exited(4)
        )
    });
}

#[test]
fn the_end_of_input_reaches_a_line_editor() {
    under_run_and_exec(|runner| {
        if !runner.ctx.has_program("bash") {
            return skip("it needs bash");
        }
        let outcome = run_with_input(runner, "echo $((6 * 7))\n", "HISTFILE= exec bash --norc");
        assert_eq!(
            (outcome.ending, outcome.stdout.contains("42\r\n")),
            (Exited(0), true)
        );
        let nested_shell = run_with_input(runner, "bash --norc\n", "HISTFILE= exec bash --norc");
        assert_eq!(nested_shell.ending, Exited(0));
    });
}

#[test]
fn the_end_of_input_passes_through_two_terminals() {
    under_run_and_exec(|runner| {
        assert_eq!(
            run_with_input(runner, "", "exec boundary run --tty -- cat").ending,
            Exited(0)
        )
    });
}

/// Runs Python code at a raw terminal whose input is empty, and checks its exit status.
fn assert_raw_reader_exits(code: &str, status: i32) {
    under_run_and_exec(|runner| {
        if !runner.ctx.has_program("python3") {
            return skip("it needs python3");
        }
        let preamble =
            "import fcntl, os, select, termios, tty; cooked = termios.tcgetattr(0); tty.setraw(0)";
        runner
            .ctx
            .write("reader.py", &format!("{preamble}\n{code}"));
        assert_eq!(
            run_with_input(runner, "", "exec python3 reader.py").ending,
            Exited(status)
        );
    });
}

#[test]
fn a_raw_reader_that_loses_the_end_of_input_gets_it_again() {
    // The reader discards the first end of input, as a change of modes does.
    let reader = "select.select([0], [], [])
termios.tcflush(0, termios.TCIFLUSH)
exit(os.read(0, 1)[0])";
    assert_raw_reader_exits(reader, CTRL_D.as_bytes()[0].into());
}

#[test]
fn a_raw_reader_that_never_sleeps_gets_the_end_of_input() {
    let reader = "while not select.select([0], [], [], 0)[0]: pass
exit(os.read(0, 1)[0])";
    assert_raw_reader_exits(reader, CTRL_D.as_bytes()[0].into());
}

#[test]
fn an_end_of_input_that_a_raw_reader_left_does_not_become_data() {
    let reader = "select.select([0], [], [])
termios.tcsetattr(0, termios.TCSANOW, cooked)
while any(fcntl.ioctl(0, termios.FIONREAD, bytes(4))): pass
exit(40 + len(os.read(0, 9)))";
    assert_raw_reader_exits(reader, 40);
}

/// Starts the script at a terminal of 30 rows and 100 columns, and waits until it runs.
fn start_at_a_terminal<'ctx>(
    runner: &Runner<'ctx>,
    options: &str,
    script: &str,
) -> (Pty, Run<'ctx>) {
    let mut pty = Pty::open();
    pty.resize(30, 100);
    let run = pty
        .attach(runner.sh(&format!("--tty {options}"), script))
        .start();
    pty.expect("ready\r\n");
    assert!(!pty.is_cooked(), "the caller's terminal is not raw");
    (pty, run)
}

#[test]
fn keys_are_edited_and_echoed_once_by_the_new_terminal() {
    under_run_and_exec(|runner| {
        let (mut pty, run) = start_at_a_terminal(runner, "", "echo ready; cat >got; echo over");
        pty.press(&format!("once\rab\x7fc\r{CTRL_D}"));
        assert_eq!(pty.expect("over").matches("once").count(), 1);
        assert_eq!(
            (runner.finish(run).ending, runner.ctx.read("got").as_str()),
            (Exited(0), "once\nac\n")
        );
        assert!(pty.is_cooked());
    });
}

#[test]
fn a_ctrl_d_that_was_typed_ahead_ends_the_input() {
    under_run_and_exec(|runner| {
        let mut pty = Pty::open();
        pty.press(&format!("line\rpart{CTRL_D}{CTRL_D}"));
        pty.expect("part");
        let run = pty.attach(runner.sh("--tty", "cat >got")).start();
        assert_eq!(
            (runner.finish(run).ending, runner.ctx.read("got").as_str()),
            (Exited(0), "line\npart")
        );
    });
}

#[test]
fn the_size_follows_the_callers_terminal() {
    under_run_and_exec(|runner| {
        let script =
            "trap 'stty size; exit' WINCH; echo ready; stty size; while :; do sleep 0.01; done";
        let (mut pty, run) = start_at_a_terminal(runner, "", script);
        pty.expect("30 100");
        pty.resize(41, 132);
        pty.expect("41 132");
        assert_eq!(runner.finish(run).ending, Exited(0));
    });
}

#[test]
fn ctrl_c_is_one_int_and_begins_no_stop() {
    under_run_and_exec(|runner| {
        runner.clear();
        let (pty, run) = start_at_a_terminal(
            runner,
            "",
            "echo ready; exec fixture app --stop-signal 2 --cleanup-ms 100",
        );
        runner.ctx.await_ready("app");
        pty.press(CTRL_C);
        assert_eq!(
            (
                runner.finish(run).ending,
                runner.ctx.report().cause.as_str()
            ),
            (Exited(0), "exited")
        );
        assert_eq!(runner.ctx.signals("app"), [libc::SIGINT]);
    });
}

#[test]
fn the_terminal_modes_are_restored_after_a_stop_or_a_killed_layer() {
    under_run_and_exec(|runner| {
        let start = || {
            start_at_a_terminal(
                runner,
                "",
                "stty raw -echo opost; echo ready; exec sleep 3600",
            )
        };
        let (pty, run) = start();
        run.signal(libc::SIGTERM);
        runner.finish(run);
        assert!(pty.is_cooked(), "after a stop");

        await_that("the supervisor to go", || {
            processes::named(processes::SUPERVISOR).is_empty()
        });
        let (pty, run) = start();
        processes::signal(processes::await_named(processes::SUPERVISOR), libc::SIGKILL);
        assert_eq!(runner.finish(run).ending, Exited(125));
        assert!(pty.is_cooked(), "after the supervisor was killed");

        // No layer outlives a PID 1.
        if !runner.ctx.is_init() {
            let (pty, mut run) = start();
            run.signal(libc::SIGKILL);
            run.await_exit();
            await_that(
                "the modes to be restored after the launcher was killed",
                || pty.is_cooked(),
            );
            runner.await_orphans();
        }
    });
}
