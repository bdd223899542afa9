//! Checks `boundary` under `docker run -it`, by typing at a pseudo-terminal.

use std::process::Child;

use boundary_tests::pty::{CTRL_C, CTRL_Z, Pty};
use boundary_tests::{await_that, await_value};

use crate::container::Container;
use crate::docker::busybox_image;

struct Session {
    container: Container,
    client: Child,
    pty: Pty,
}

impl Session {
    /// Starts the container. The script must print something before the first key is typed, because
    /// only then is the client's terminal raw.
    fn start(wrapper: &str, script: &str) -> Self {
        let container = Container::prepare(busybox_image());
        let pty = Pty::open();
        let mut run = container.run("--interactive --tty", wrapper);
        run.args(["sh", "-c", script])
            .stdin(pty.open_slave())
            .stdout(pty.open_slave())
            .stderr(pty.open_slave());
        Self {
            container,
            client: run.spawn().unwrap(),
            pty,
        }
    }

    #[track_caller]
    fn await_exit(&mut self) -> Option<i32> {
        await_value("the client to exit", || self.client.try_wait().unwrap()).code()
    }
}

impl Drop for Session {
    fn drop(&mut self) {
        if self.client.kill().is_ok() {
            let _ = self.client.wait();
        }
    }
}

#[test]
fn ctrl_c_ends_a_command_with_130() {
    let mut session = Session::start("boundary --", "exec cat /etc/group -");
    session.pty.expect("webmasters");
    session.pty.press(CTRL_C);
    assert_eq!(session.await_exit(), Some(130));
}

#[test]
fn ctrl_c_is_one_int_and_its_handler_finishes() {
    let app = format!(
        "echo attached; exec fixture app --stop-signal {} --cleanup-ms 500 --exit 7",
        libc::SIGINT
    );
    let mut session = Session::start("boundary run --grace 0 --", &app);
    session.pty.expect("attached");
    session.container.await_ready("app");
    session.pty.press(CTRL_C);
    assert_eq!(session.await_exit(), Some(7));
    assert_eq!(session.container.log("app"), ["signal 2", "finished"]);
}

#[test]
fn ctrl_z_does_not_hang_a_container_that_has_no_shell_to_return_to() {
    let mut session = Session::start(
        "boundary --",
        r#"echo attached; read word; echo "got $word"; exit 7"#,
    );
    session.pty.expect("attached");
    session.pty.press(CTRL_Z);
    session.pty.expect("^Z");
    session.pty.press("more\n");
    session.pty.expect("got more");
    assert_eq!(session.await_exit(), Some(7));
}

#[test]
fn a_command_of_another_user_can_prompt_on_dev_tty_and_open_dev_stdout() {
    let script = r#"echo attached; read word </dev/tty; echo "got $word" >/dev/stdout"#;
    let mut session = Session::start("boundary run --user web --", script);
    session.pty.expect("attached");
    session.pty.press("secret\n");
    assert_eq!(session.await_exit(), Some(0));
    session.pty.expect("got secret");
}

#[test]
fn an_interactive_shell_has_job_control() {
    let mut session = Session::start("boundary --", "PS1='prompt> ' exec sh -i");
    session.pty.expect("prompt> ");
    session.pty.press("cat -n\n");
    await_that("cat to start", || {
        session.container.processes().contains(&"cat".into())
    });
    session.pty.press("ping\n");
    session.pty.expect("1\tping");

    session.pty.press(CTRL_Z);
    session.pty.expect("Stopped");
    session.pty.expect("prompt> ");
    session.pty.press("fg\n");
    session.pty.expect("cat -n");
    session.pty.press("ping again\n");
    session.pty.expect("2\tping again");

    session.pty.press(CTRL_C);
    session.pty.expect("prompt> ");
    session.pty.press("exit $(($? - 123))\n");
    assert_eq!(session.await_exit(), Some(7));
}
