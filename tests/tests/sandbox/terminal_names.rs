//! Checks that the command's terminal has a name, and that no other terminal of the host shows.

use boundary_tests::pty::Pty;
use boundary_tests::*;
use rustix::mount::{MountFlags, mount};

use crate::fake_host::*;

const ASK: &str = r#"name=$(tty); [ "$name" -ef /dev/stdin ]; fixture attempt pty
                     echo "<$name>" >"$name"; echo "[$(echo /dev/pts/*)]""#;

/// Runs [`ASK`] on the terminal, and returns the name that it found and what `/dev/pts` holds.
fn ask(terminal: &mut Pty, launch: Launch) -> (String, String) {
    let run = terminal.attach(launch).start();
    terminal.expect("pty ok");
    terminal.expect("<");
    let name = terminal.expect(">");
    terminal.expect("[");
    let listed = terminal.expect("]");
    assert_eq!(run.finish().ending, Exited(0));
    (name, listed)
}

/// Makes the test's terminals count from 0, however many the machine has open.
fn use_own_terminals() {
    let options = c"newinstance,ptmxmode=0666";
    mount("devpts", "/dev/pts", "devpts", MountFlags::empty(), options).unwrap();
}

#[test]
fn the_callers_terminal_keeps_its_name_and_the_others_stay_hidden() {
    with_fake_host(|host| {
        use_own_terminals();
        let _other = Pty::open();
        let mut terminal = Pty::open();
        let (name, _) = ask(&mut terminal, host.sh("", ASK));
        let listed = format!("{name} /dev/pts/ptmx");
        assert_eq!(
            ask(&mut terminal, host.sh("--sandbox", ASK)),
            (name, listed)
        );
    });
}

#[test]
fn a_terminal_with_a_high_number_is_the_console() {
    with_fake_host(|host| {
        use_own_terminals();
        let _others: Vec<_> = (0..16).map(|_| Pty::open()).collect();
        let expected = ("/dev/console".into(), "/dev/pts/ptmx".into());
        assert_eq!(ask(&mut Pty::open(), host.sh("--sandbox", ASK)), expected);
    });
}

#[test]
fn a_terminal_of_its_own_has_a_name_and_hides_the_callers() {
    with_fake_host(|host| {
        let mut terminal = Pty::open();
        let expected = ("/dev/pts/0".into(), "/dev/pts/0 /dev/pts/ptmx".into());
        assert_eq!(
            ask(&mut terminal, host.sh("--sandbox --tty", ASK)),
            expected
        );

        let holder = host
            .command("boundary hold --sandbox --state state")
            .start();
        host.ctx.await_live();
        let exec = host
            .command("boundary exec --state state --tty -- sh -ec")
            .args([ASK]);
        let client = terminal.attach(exec).start();
        terminal.expect("</dev/pts/0>");
        assert_eq!(client.finish_client().ending, Exited(0));
        holder.stop();
    });
}
