//! Tests the library's builder against the real program.

use std::io::{BufRead, BufReader, ErrorKind, Read, Write};
use std::os::fd::AsRawFd;
use std::process::Stdio;
use std::time::Duration;

use boundary::{Cause, Child, Command, HoldOptions, LiveBoundary, Signal};

fn shell(script: &str) -> Command {
    let mut command = Command::new("sh");
    command
        .args(["-c", script])
        .runtime(env!("CARGO_BIN_EXE_boundary"));
    command
}

/// This script starts a process in another session. Every process of its tree holds stdout.
const TREE: &str = "setsid sleep 600 & echo ready; wait";

fn start_until_ready(script: &str) -> (Child, impl Read + use<>) {
    let mut child = shell(script).stdout(Stdio::piped()).spawn().unwrap();
    let mut stdout = BufReader::new(child.stdout.take().unwrap());
    assert_eq!(
        stdout.read_line(&mut String::new()).unwrap(),
        "ready\n".len()
    );
    (child, stdout)
}

#[test]
fn a_timeout_keeps_the_output_so_far() {
    let output = shell("echo out; echo err >&2; sleep 600")
        .timeout(Duration::from_secs(2))
        .output()
        .unwrap();
    assert_eq!(
        (output.report.cause, output.report.exit_status),
        (Cause::Timeout, 124)
    );
    assert!(output.report.timed_out() && !output.report.success());
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"out\n"[..], &b"err\n"[..])
    );
}

#[test]
fn exit_124_is_no_timeout() {
    let report = shell("exit 124")
        .timeout(Duration::from_secs(600))
        .run()
        .unwrap();
    assert_eq!((report.exit_code, report.timed_out()), (Some(124), false));
}

#[test]
fn input_directory_and_variables_arrive() {
    let mut command = shell("read line; echo $line $PWD $KEPT ${HOME-none}");
    command
        .env_clear()
        .env("KEPT", "a=b")
        .current_dir("/usr")
        .stdin(Stdio::piped())
        .stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    child.stdin.as_mut().unwrap().write_all(b"typed\n").unwrap();
    assert_eq!(
        child.wait_with_output().unwrap().stdout,
        b"typed /usr a=b none\n"
    );
}

#[test]
fn a_sandbox_passes_only_the_variables_that_were_set() {
    let folder = tempfile::tempdir().unwrap();
    let mut command = shell("echo $GIVEN ${CARGO_PKG_NAME-none} >file; cat file");
    // Cargo points this into the checkout, which the sandbox may hide.
    command.env_remove("LD_LIBRARY_PATH");
    let output = command
        .sandbox()
        .current_dir(&folder)
        .env("GIVEN", "yes")
        .output()
        .unwrap();
    assert_eq!(
        (&output.stdout[..], &output.stderr[..]),
        (&b"yes none\n"[..], &b""[..])
    );
    assert!(output.report.sandbox.is_some());
}

#[test]
fn a_missing_command_is_a_report_and_a_refused_option_is_an_error() {
    let output = Command::new("no-such-command")
        .runtime(env!("CARGO_BIN_EXE_boundary"))
        .output()
        .unwrap();
    assert_eq!(
        (output.report.cause, output.report.exit_status),
        (Cause::StartFailed, 127)
    );
    let error = shell("true").timeout(Duration::ZERO).output().unwrap_err();
    assert!(
        error.to_string().contains("must be more than zero"),
        "{error}"
    );
}

#[test]
fn a_stop_is_reported_however_early_it_comes() {
    for _ in 0..50 {
        let mut child = shell("exec sleep 600").spawn().unwrap();
        child.stop().unwrap();
        assert_eq!(child.wait().unwrap().cause, Cause::StopFile);
    }
}

#[test]
fn dropping_the_handle_ends_the_tree() {
    let (child, mut stdout) =
        start_until_ready("trap 'echo stopped; exit' TERM; setsid sleep 600 & echo ready; wait");
    drop(child);
    assert_eq!(std::io::read_to_string(&mut stdout).unwrap(), "stopped\n");
}

#[test]
fn a_handler_may_print_after_the_handle_is_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let mut command =
        shell("trap 'seq 100000 && touch cleaned; exit' TERM; sleep 600 & echo; wait");
    let mut child = command
        .current_dir(&folder)
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
    drop(child);
    assert!(folder.path().join("cleaned").exists());
}

#[test]
fn a_variable_for_the_command_does_not_shape_its_sandbox() {
    let (folder, other) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    std::fs::write(other.path().join("note"), "").unwrap();
    let report = shell("test -e $CARGO_HOME/note")
        .sandbox()
        .current_dir(&folder)
        .env("CARGO_HOME", other.path())
        .run();
    assert_eq!(report.unwrap().exit_code, Some(1));
}

#[test]
fn a_variable_for_the_command_does_not_configure_the_launcher() {
    let output = shell("echo $BOUNDARY_GRACE")
        .env("BOUNDARY_GRACE", "no duration")
        .output()
        .unwrap();
    assert_eq!(output.stdout, b"no duration\n");
}

#[test]
fn no_value_is_on_a_command_line() {
    let folder = tempfile::tempdir().unwrap();
    let output = shell("cat /proc/1/cmdline")
        .sandbox()
        .current_dir(&folder)
        .env("TOKEN", "secret")
        .output()
        .unwrap();
    let command_line = String::from_utf8(output.stdout).unwrap();
    assert!(command_line.contains("--sandbox") && !command_line.contains("TOKEN"));
}

#[test]
fn removed_variables_reach_neither_a_sandbox_nor_a_live_boundary() {
    let (folder, state) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let mut holder = shell("echo ${HOME-none}; exec sleep 600");
    holder.sandbox().current_dir(&folder).env_remove("HOME");
    holder.option("--state", state.path());
    let mut holder = holder.stdout(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(holder.stdout.take().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "none");
    let mut command = Command::new("env");
    command.runtime(env!("CARGO_BIN_EXE_boundary"));
    command.in_boundary(&state).env_clear().env("ONLY", "1");
    assert_eq!(command.output().unwrap().stdout, b"ONLY=1\n");
}

/// Opens a second writing end of the pipe, as a process outside the tree could hold.
fn hold_open(pipe: &impl AsRawFd) -> std::fs::File {
    let path = format!("/proc/self/fd/{}", pipe.as_raw_fd());
    std::fs::File::options().write(true).open(path).unwrap()
}

/// Fails if `work` hangs.
fn finishes<T: Send + 'static>(work: impl FnOnce() -> T + Send + 'static) -> T {
    let (sender, receiver) = std::sync::mpsc::channel();
    std::thread::spawn(move || sender.send(work()));
    receiver.recv_timeout(Duration::from_secs(60)).unwrap()
}

#[test]
fn an_outsider_that_holds_stdout_blocks_neither_a_drop_nor_the_output() {
    let child = shell(TREE).stdout(Stdio::piped()).spawn().unwrap();
    let _outsider = hold_open(child.stdout.as_ref().unwrap());
    finishes(|| drop(child));

    let child = shell("seq 100000").stdout(Stdio::piped()).spawn().unwrap();
    let _outsider = hold_open(child.stdout.as_ref().unwrap());
    let output = finishes(|| child.wait_with_output().unwrap());
    assert_eq!(output.stdout.len(), 588_895);
}

#[test]
fn an_outsider_that_holds_stdout_does_not_block_a_task() {
    let task = async {
        let mut command = shell("seq 100000");
        let child = command.stdout(Stdio::piped()).spawn_async().unwrap();
        let _outsider = hold_open(child.stdout.as_ref().unwrap());
        child.wait_with_output().await.unwrap()
    };
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_io()
        .build()
        .unwrap();
    let output = finishes(move || runtime.block_on(task));
    assert_eq!(output.stdout.len(), 588_895);
}

#[test]
fn the_thread_that_spawned_it_may_end() {
    let (mut child, _stdout) = std::thread::spawn(|| start_until_ready(TREE))
        .join()
        .unwrap();
    assert_eq!(child.try_wait().unwrap(), None);
    child.stop().unwrap();
    let report = child.wait().unwrap();
    assert_eq!(
        (report.cause, report.signal),
        (Cause::StopFile, Some(Signal::TERM))
    );
}

#[test]
fn a_command_runs_in_a_live_boundary() {
    let folder = tempfile::tempdir().unwrap();
    let mut holder = shell("echo ready; exec sleep 600");
    let mut holder = holder
        .option("--state", folder.path())
        .option("--env", "A=1")
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    BufReader::new(holder.stdout.take().unwrap())
        .read_line(&mut String::new())
        .unwrap();
    assert_eq!(
        shell("echo $A $B")
            .env("B", "2")
            .in_boundary(&folder)
            .output()
            .unwrap()
            .stdout,
        b"1 2\n"
    );
}

#[test]
fn a_live_boundary_shares_files_with_its_commands_and_stops_when_dropped() {
    let folder = tempfile::tempdir().unwrap();
    let path = |name| folder.path().join(name);
    let mut options = HoldOptions::new();
    options.runtime(env!("CARGO_BIN_EXE_boundary"));
    let live = options.hold().unwrap();

    live.write_file(path("new/file"), &b"content"[..]).unwrap();
    let output = live.command("cat").arg(path("new/file")).output().unwrap();
    assert_eq!(output.stdout, b"content");
    live.download(path("new"), path("out")).unwrap();
    live.upload(path("out"), path("in")).unwrap();
    let mut content = Vec::new();
    assert_eq!(live.read_file(path("in/file"), &mut content).unwrap(), 7);
    assert_eq!(content, b"content");
    let missing = live.read_file(path("missing"), &mut content).unwrap_err();
    assert_eq!(missing.kind(), ErrorKind::NotFound);
    assert_eq!(live.workspace().unwrap_err().kind(), ErrorKind::NotFound);
    assert_eq!(live.stop().unwrap().cause, Cause::StopFile);

    let live = options.hold().unwrap();
    let mut command = live.command("sh");
    command.args(["-c", TREE]).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut stdout = child.stdout.take().unwrap();
    stdout.read_exact(&mut [0; "ready\n".len()]).unwrap();
    drop(live);
    assert_eq!(stdout.read(&mut [0]).unwrap(), 0);
}

#[test]
fn a_named_boundary_is_attached_to_and_its_handle_never_reaches_a_successor() {
    let name = format!("library-test-{}", std::process::id());
    let mut options = HoldOptions::new();
    options.runtime(env!("CARGO_BIN_EXE_boundary")).name(&name);
    // The timeout ends a detached boundary that a failure of this test leaves behind.
    drop(
        options
            .clone()
            .detach()
            .option("--timeout", "5m")
            .hold()
            .unwrap(),
    );
    let mut first = LiveBoundary::attach(&name).unwrap();
    first.runtime(env!("CARGO_BIN_EXE_boundary"));
    let folder = tempfile::tempdir().unwrap();
    let too_large = first.download_at_most("/etc/passwd", &folder, 1);
    assert_eq!(too_large.unwrap_err().kind(), ErrorKind::FileTooLarge);
    let (mut command, network) = (first.command("true"), first.network());
    first.stop().unwrap();
    let ended = network.status().unwrap_err().to_string();
    assert!(ended.contains("cause: stop_file"), "{ended}");

    let second = options.hold().unwrap();
    let mut other_handle = LiveBoundary::attach(&name).unwrap();
    other_handle.runtime(env!("CARGO_BIN_EXE_boundary"));
    other_handle.stop().unwrap();
    let third = options.hold().unwrap();
    for error in [command.run().unwrap_err(), network.status().unwrap_err()] {
        assert!(error.to_string().contains("taken its place"), "{error}");
    }
    drop(second);
    assert_eq!(third.command("true").run().unwrap().exit_code, Some(0));
    let state = third.state().to_owned();
    drop(third);
    std::fs::remove_dir_all(state).unwrap();
}

#[tokio::test]
async fn cancelling_a_task_ends_the_tree() {
    use tokio::io::{AsyncBufReadExt, BufReader};
    let mut child = shell(TREE).stdout(Stdio::piped()).spawn_async().unwrap();
    let mut lines = BufReader::new(child.stdout.take().unwrap()).lines();
    assert_eq!(lines.next_line().await.unwrap().as_deref(), Some("ready"));
    let task = tokio::spawn(async move { child.wait().await });
    task.abort();
    assert!(task.await.unwrap_err().is_cancelled());
    assert_eq!(lines.next_line().await.unwrap(), None);
}

#[tokio::test]
async fn both_streams_are_read_at_once() {
    let output = shell("seq 100000 >&2; seq 100000; exit 3")
        .output_async()
        .await
        .unwrap();
    assert_eq!(
        (output.report.exit_code, output.stdout.len()),
        (Some(3), 588_895)
    );
    assert_eq!(output.stdout, output.stderr);
}

#[test]
fn the_manuals_example_is_the_one_that_runs_as_a_documentation_test() {
    let example = include_str!("../../docs/reference/rust.md")
        .split("```")
        .nth(1)
        .unwrap()
        .strip_prefix("rust\n")
        .unwrap();
    let mut documentation = String::new();
    for line in include_str!("../src/lib.rs").lines() {
        if let Some(text) = line.strip_prefix("//!") {
            documentation += text.strip_prefix(' ').unwrap_or(text);
            documentation.push('\n');
        }
    }
    assert!(documentation.contains(example));
}

/// The environment belongs to the whole process, so the checks run in a second one.
#[test]
fn the_callers_environment_picks_neither_the_program_nor_the_commands_variables() {
    if std::env::var_os("BOUNDARY_COMMAND_ENV_STRAY").is_some() {
        let mut command = Command::new("/usr/bin/env");
        let output = command.env_clear().env("ONLY", "1").output();
        assert_eq!(output.unwrap().stdout, b"ONLY=1\n");
        return;
    }
    let folder = tempfile::tempdir().unwrap();
    std::os::unix::fs::symlink("/bin/false", folder.path().join("boundary")).unwrap();
    let programs = std::path::Path::new(env!("CARGO_BIN_EXE_boundary")).parent();
    let output = std::process::Command::new(std::env::current_exe().unwrap())
        .arg("the_callers_environment_picks")
        .current_dir(&folder)
        .env_remove("BOUNDARY_BIN")
        .env("PATH", format!(".:{}", programs.unwrap().display()))
        .env("BOUNDARY_COMMAND_ENV_STRAY", "1")
        .output()
        .unwrap();
    let printed = String::from_utf8_lossy(&output.stdout);
    assert!(printed.contains("ok. 1 passed"), "{printed}");
}
