//! Tests that the library's reports say why a command hung, and what it was denied.

use std::time::Duration;

use boundary::{Cause, Command, DenialKind, WaitsFor};

fn cat() -> Command {
    let mut command = Command::new("cat");
    // No passing test waits this long. The limit only keeps a failing test from hanging.
    command
        .timeout(Duration::from_secs(60))
        .runtime(env!("CARGO_BIN_EXE_boundary"));
    command
}

#[test]
fn a_command_that_waits_for_input_is_stopped_and_diagnosed() {
    let (input, _held_open) = std::io::pipe().unwrap();
    let report = cat()
        .stdin(input)
        .input_timeout(Duration::from_millis(100))
        .option("--diagnosis-time", "1s")
        .run()
        .unwrap();
    assert_eq!(report.cause, Cause::InputTimeout);
    assert_eq!(report.processes[0].waits_for, WaitsFor::Input);
    assert!(report.diagnosis.unwrap().starts_with("cat "));
}

#[test]
fn a_hidden_file_is_listed_with_its_flag() {
    let folder = tempfile::tempdir().unwrap();
    let hidden = tempfile::NamedTempFile::new_in("/tmp").unwrap();
    let path = hidden.path().to_str().unwrap();
    let mut command = cat();
    command.args([path]).current_dir(folder.path());
    // Cargo points this into the checkout, which the sandbox may hide.
    command.env_remove("LD_LIBRARY_PATH");
    let report = command.sandbox().explain().output().unwrap().report;
    let [denial] = &report.denied[..] else {
        panic!("{report:?}");
    };
    assert_eq!((denial.kind, &*denial.target), (DenialKind::Read, path));
    assert_eq!(denial.allow, Some(format!("--read {path}")));
}
