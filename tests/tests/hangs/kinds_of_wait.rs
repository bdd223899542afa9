//! Checks the diagnosis of each kind of wait, and that only a prompt runs into `--input-timeout`.

use boundary_tests::hang::*;
use boundary_tests::*;

/// Each line has a script, the kind of its wait, and the diagnosis.
const SHELL_WAITS: &str = "
    sleep 999; :                         => timer     => sleep is sleeping
    while :; do :; done                  => nothing   => sh is running
    sh -c 'kill -STOP $$'; :             => suspended => sh is suspended
    flock a flock a true                 => lock      => flock is waiting for a lock on */a, held by flock
    x=$(sleep 999 &)                     => pipe      => sh is waiting for data from a pipe that is held open by sleep
    sleep 999 | cat                      => pipe      => cat is waiting for data from a pipe that is held open by sleep
    yes | sleep 999                      => pipe      => yes is waiting for room in a full pipe to sleep
    mkfifo fifo; cat fifo                => pipe      => cat is waiting for another process to open the pipe fifo";

/// Each line has a function of `waits.py` in place of the script.
const PYTHON_WAITS: &str = "
    deadlock            => thread => * another thread; each of its 2 threads waits for another
    timer_beside_prompt => input  => python3 is waiting for input from stdin
    server_with_console => socket => python3 is waiting for clients on 127.0.0.1:*
    no_reply            => socket => python3 is waiting for data from 127.0.0.1:*
    no_connection       => socket => python3 is waiting for a connection to 127.0.0.1:*
    no_local_reply      => socket => python3 is waiting for data from a Unix socket
    command_pipe        => pipe   => python3 is waiting for a pipe
    child_with_timeout  => lock   => flock is waiting for a lock on */a, held by flock
    record_lock         => lock   => python3 is waiting for a lock on */records, held by python3
    database            => lock   => python3 is waiting for a lock on */db, held by python3
    lease               => timer  => python3 is sleeping";

fn check_table(ctx: &TestContext, prefix: &str, table: &str) {
    for line in table.trim().lines() {
        let [script, waits_for, pattern] = Vec::from_iter(line.split("=>").map(str::trim))[..]
        else {
            panic!("{line}")
        };
        assert_waits(ctx, &format!("{prefix}{script}"), waits_for, pattern);
    }
}

#[test]
fn the_waits_of_a_shell_script_are_told_apart() {
    only_where(one_setting, |ctx| check_table(ctx, "", SHELL_WAITS));
}

#[test]
fn the_waits_of_a_python_program_are_told_apart() {
    only_where(one_setting, |ctx| {
        if !ctx.has_program("python3") {
            return skip("python3 is not installed");
        }
        ctx.write("waits.py", include_str!("waits.py"));
        check_table(ctx, "exec python3 waits.py ", PYTHON_WAITS);
        let expected = "python3 is waiting for input from *";
        for options in ["", "--tty"] {
            assert_prompts(ctx, options, "python3 -c 'input()'", expected);
        }
    });
}

#[test]
fn a_prompt_is_found_behind_children_and_pipes() {
    only_where(one_setting, |ctx| {
        for (options, script, expected) in [
            ("", "read x", "sh is waiting for input from stdin"),
            (
                "",
                "x=$(head -1 | sort)",
                "head is waiting for input from stdin",
            ),
            (
                "--tty",
                "yes | head -1 /dev/tty",
                "head is * from the terminal /dev/tty",
            ),
        ] {
            assert_prompts(ctx, options, script, expected);
        }
    });
}
