//! `--tty`, between pipes and at a real terminal.

use boundary_tests::pty::{CTRL_C, CTRL_D, Pty};
use boundary_tests::*;

use crate::door::{Door, through_both};
use crate::numbers;

fn with_input(door: &Door, input: &str, script: &str) -> Outcome {
    door.ctx.write("in", input);
    door.finish(door.sh("--tty", script).redirect("<in").start())
}

#[test]
fn the_command_gets_a_controlling_terminal_whose_output_is_stdout() {
    through_both(|door| {
        let script = "[ -t 0 ] && [ -t 1 ] && [ -t 2 ] && stty size; echo err >&2; echo tty >/dev/tty; exit 3";
        let outcome = door.run("--tty", script);
        assert_eq!(
            (outcome.ending, outcome.stdout.as_str()),
            (Exited(3), "24 80\r\nerr\r\ntty\r\n")
        );
        assert_eq!(
            (outcome.stderr.as_str(), door.counts().stdout_bytes),
            ("", Some(outcome.stdout.len()))
        );
    });
}

#[test]
fn no_output_is_lost_at_the_exit_and_a_cap_applies() {
    through_both(|door| {
        assert!(
            door.run("--tty", "exec seq 20000").stdout == numbers(20_000).replace('\n', "\r\n")
        );
        assert_eq!(
            door.run("--tty --max-output 4", "printf abcdefg").stdout,
            "ab\n[boundary: 3 bytes cut]\nfg"
        );
    });
}

#[test]
fn piped_input_arrives_whole_and_ends() {
    through_both(|door| {
        for input in ["", "one\ntwo\n", "no newline", &numbers(5000)] {
            assert_eq!(with_input(door, input, "cat >got").ending, Exited(0));
            assert!(door.ctx.read("got") == input, "with {input:.20?}");
        }
    });
}

#[test]
fn the_end_of_input_is_there_for_every_read() {
    through_both(|door| {
        assert_eq!(
            with_input(door, "", "cat; cat; read line || exit 4").ending,
            Exited(4)
        )
    });
}

#[test]
fn the_end_of_input_reaches_a_line_editor() {
    through_both(|door| {
        if !door.ctx.has_program("bash") {
            return skip("it needs bash");
        }
        let outcome = with_input(door, "echo $((6 * 7))\n", "HISTFILE= exec bash --norc");
        assert_eq!(
            (outcome.ending, outcome.stdout.contains("42\r\n")),
            (Exited(0), true)
        );
        let handed_over = with_input(door, "bash --norc\n", "HISTFILE= exec bash --norc");
        assert_eq!(handed_over.ending, Exited(0));
    });
}

#[test]
fn the_end_of_input_passes_through_two_terminals() {
    through_both(|door| {
        assert_eq!(
            with_input(door, "", "exec boundary run --tty -- cat").ending,
            Exited(0)
        )
    });
}

/// Runs Python code that has made its terminal raw, and whose input is empty.
fn assert_raw_reader_exits(code: &str, status: i32) {
    through_both(|door| {
        if !door.ctx.has_program("python3") {
            return skip("it needs python3");
        }
        let opening =
            "import fcntl, os, select, termios, tty; cooked = termios.tcgetattr(0); tty.setraw(0)";
        door.ctx.write("reader.py", &format!("{opening}\n{code}"));
        assert_eq!(
            with_input(door, "", "exec python3 reader.py").ending,
            Exited(status)
        );
    });
}

#[test]
fn a_raw_reader_that_loses_the_end_of_input_gets_it_again() {
    // It throws the first away, as a change of modes does.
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
fn at_a_terminal<'ctx>(door: &Door<'ctx>, options: &str, script: &str) -> (Pty, Run<'ctx>) {
    let mut pty = Pty::open();
    pty.resize(30, 100);
    let run = pty
        .attach(door.sh(&format!("--tty {options}"), script))
        .start();
    pty.expect("ready\r\n");
    assert!(!pty.is_cooked(), "the caller's terminal is not raw");
    (pty, run)
}

#[test]
fn keys_are_edited_and_echoed_once_by_the_new_terminal() {
    through_both(|door| {
        let (mut pty, run) = at_a_terminal(door, "", "echo ready; cat >got; echo over");
        pty.press(&format!("once\rab\x7fc\r{CTRL_D}"));
        assert_eq!(pty.expect("over").matches("once").count(), 1);
        assert_eq!(
            (door.finish(run).ending, door.ctx.read("got").as_str()),
            (Exited(0), "once\nac\n")
        );
        assert!(pty.is_cooked());
    });
}

#[test]
fn the_size_follows_the_callers_terminal() {
    through_both(|door| {
        let script =
            "trap 'stty size; exit' WINCH; echo ready; stty size; while :; do sleep 0.01; done";
        let (mut pty, run) = at_a_terminal(door, "", script);
        pty.expect("30 100");
        pty.resize(41, 132);
        pty.expect("41 132");
        assert_eq!(door.finish(run).ending, Exited(0));
    });
}

#[test]
fn ctrl_c_is_one_int_and_begins_no_stop() {
    through_both(|door| {
        door.clear();
        let (pty, run) = at_a_terminal(
            door,
            "",
            "echo ready; exec fixture app --stop-signal 2 --cleanup-ms 100",
        );
        door.ctx.await_ready("app");
        pty.press(CTRL_C);
        assert_eq!(
            (door.finish(run).ending, door.ctx.report().cause.as_str()),
            (Exited(0), "exited")
        );
        assert_eq!(door.ctx.signals("app"), [libc::SIGINT]);
    });
}

#[test]
fn the_modes_are_restored_whoever_is_stopped_or_killed() {
    through_both(|door| {
        let start = || {
            at_a_terminal(
                door,
                "",
                "stty raw -echo opost; echo ready; exec sleep 3600",
            )
        };
        let (pty, run) = start();
        run.signal(libc::SIGTERM);
        door.finish(run);
        assert!(pty.is_cooked(), "after a stop");

        await_that("the supervisor to go", || {
            processes::named(processes::SUPERVISOR).is_empty()
        });
        let (pty, run) = start();
        processes::signal(processes::await_named(processes::SUPERVISOR), libc::SIGKILL);
        assert_eq!(door.finish(run).ending, Exited(125));
        assert!(pty.is_cooked(), "after the supervisor was killed");

        // No layer outlives a PID 1.
        if !door.ctx.is_init() {
            let (pty, mut run) = start();
            run.signal(libc::SIGKILL);
            run.await_exit();
            await_that(
                "the modes to be restored after the launcher was killed",
                || pty.is_cooked(),
            );
            door.await_orphans();
        }
    });
}
