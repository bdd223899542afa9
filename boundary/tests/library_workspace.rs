//! Tests the library's workspaces against the real program.

use std::ffi::OsStr;
use std::io::{BufRead, BufReader, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{env, fs};

use boundary::{
    ApplyError, ApplyOptions, ChangeKind, Command, FileKind, Selection, Summary, Workspace,
};
use tempfile::{TempDir, tempdir};

const PROGRAM: &str = env!("CARGO_BIN_EXE_boundary");
/// No passing test waits this long. The limit only keeps a failing test from hanging.
const LIVENESS_LIMIT: Duration = Duration::from_secs(60);

/// The tests take turns, because they share the working directory of one process.
static TURN: Mutex<()> = Mutex::new(());

/// A temporary working directory, with a temporary place for the named workspaces beside it.
struct Project {
    folder: TempDir,
    /// This script sets `XDG_STATE_HOME` for the program, because a test cannot safely set its own.
    program: PathBuf,
    _turn: MutexGuard<'static, ()>,
}

impl Project {
    fn enter() -> Self {
        let turn = TURN.lock().unwrap_or_else(PoisonError::into_inner);
        let folder = tempdir().unwrap();
        let project = folder.path().join("project");
        fs::create_dir(&project).unwrap();
        env::set_current_dir(project).unwrap();

        let program = folder.path().join("boundary");
        let state = folder.path().join("state");
        let script = format!("#!/bin/sh\nXDG_STATE_HOME={state:?} exec {PROGRAM:?} \"$@\"\n");
        fs::write(&program, script).unwrap();
        fs::set_permissions(&program, PermissionsExt::from_mode(0o700)).unwrap();
        Self {
            folder,
            program,
            _turn: turn,
        }
    }

    fn workspace(&self, name: impl AsRef<OsStr>) -> Workspace {
        Workspace::new(name).unwrap().with_runtime(&self.program)
    }

    fn shell(&self, workspace: &Workspace, script: &str) -> Command {
        let mut command = Command::new("sh");
        command
            .args(["-ec", script])
            .workspace(workspace)
            .timeout(LIVENESS_LIMIT)
            .runtime(&self.program);
        command
    }

    fn run_in(&self, workspace: &Workspace, script: &str) -> String {
        let output = self.shell(workspace, script).output().unwrap();
        assert_eq!(output.report.exit_status, 0, "{output:?}");
        String::from_utf8(output.stdout).unwrap()
    }

    fn workspace_after(&self, name: impl AsRef<OsStr>, script: &str) -> Workspace {
        let workspace = self.workspace(name);
        self.run_in(&workspace, script);
        workspace
    }
}

fn changed_paths(summary: &Summary) -> Vec<&str> {
    summary.changes.iter().map(|it| it.path.as_str()).collect()
}

fn labels(workspace: &Workspace) -> Vec<String> {
    let snapshots = workspace.describe().unwrap().snapshots;
    snapshots.into_iter().map(|it| it.label).collect()
}

#[test]
fn changes_reach_the_host_only_when_they_are_applied() {
    let project = Project::enter();
    let workspace = project.workspace_after("try", "echo new > note");
    let everything = Selection::new();

    let summary = workspace.changes(&everything).unwrap();
    assert_eq!(changed_paths(&summary), ["note"]);
    assert_eq!(summary.changes[0].change, ChangeKind::Added);
    assert_eq!(summary.changes[0].kind, FileKind::File);
    assert!(workspace.diff(&everything).unwrap().ends_with(b"\n+new\n"));

    let dry_run = ApplyOptions::new().dry_run(true);
    assert_eq!(workspace.apply(&everything, dry_run).unwrap(), summary);
    assert!(!Path::new("note").exists());

    let applied = workspace.apply(&everything, ApplyOptions::new()).unwrap();
    assert!(applied.applied);
    assert_eq!(fs::read_to_string("note").unwrap(), "new\n");
}

#[test]
fn a_conflict_names_its_paths_and_changes_nothing_unless_forced() {
    let project = Project::enter();
    fs::write("note", "old").unwrap();
    let workspace = project.workspace_after("try", "echo inside > note; touch other");
    fs::write("note", "from the host").unwrap();

    for options in [ApplyOptions::new(), ApplyOptions::new().dry_run(true)] {
        match workspace.apply(&Selection::new(), options) {
            Err(ApplyError::Conflicts(summary)) => assert_eq!(summary.conflicts, ["note"]),
            other => panic!("{other:?} is no conflict"),
        }
    }
    assert!(!Path::new("other").exists());

    let force = ApplyOptions::new().force(true);
    workspace.apply(&Selection::new(), force).unwrap();
    assert_eq!(fs::read_to_string("note").unwrap(), "inside\n");
}

#[test]
fn ignored_files_are_selected_only_with_all() {
    let project = Project::enter();
    let git = std::process::Command::new("git").arg("init").output();
    assert!(git.unwrap().status.success());
    fs::write(".gitignore", "built\n").unwrap();
    let workspace = project.workspace_after("try", "touch built");

    let summary = workspace.changes(&Selection::new()).unwrap();
    assert_eq!((summary.changes.len(), summary.ignored_count), (0, 1));
    let summary = workspace.changes(&Selection::new().all(true)).unwrap();
    assert_eq!(changed_paths(&summary), ["built"]);
}

#[test]
fn the_paths_of_a_summary_select_their_files_from_any_directory() {
    let project = Project::enter();
    fs::create_dir("below").unwrap();
    let workspace =
        project.workspace_after("try", r#"touch ./--force "$(printf '\377')" unwanted"#);
    env::set_current_dir("below").unwrap();

    let mut changes = workspace.changes(&Selection::new()).unwrap().changes;
    changes.retain(|changed| changed.path != "unwanted");
    let selection = Selection::paths(changes.iter().map(|changed| changed.exact_path()));
    workspace.apply(&selection, ApplyOptions::new()).unwrap();

    env::set_current_dir("..").unwrap();
    assert!(Path::new("--force").exists());
    assert!(Path::new(OsStr::from_bytes(b"\xff")).exists());
    assert!(!Path::new("unwanted").exists());
}

#[test]
fn snapshots_and_forks_keep_their_own_files() {
    let project = Project::enter();
    let workspace = project.workspace_after("try", "echo first > note");
    workspace.snapshot("good").unwrap();
    project.run_in(&workspace, "echo second > note");
    let earlier = workspace.fork_snapshot("good", "earlier").unwrap();
    let later = workspace.fork("later").unwrap();

    workspace.restore("good").unwrap();
    assert_eq!(project.run_in(&workspace, "cat note"), "first\n");
    assert_eq!(labels(&workspace), ["good"]);
    workspace.remove_snapshot("good").unwrap();
    assert!(labels(&workspace).is_empty());
    workspace.remove().unwrap();

    assert_eq!(project.run_in(&earlier, "cat note"), "first\n");
    assert_eq!(project.run_in(&later, "cat note"), "second\n");
    let listed = Workspace::list_with_runtime(&project.program).unwrap();
    let names = Vec::from_iter(listed.into_iter().map(|it| it.name));
    assert_eq!(names, ["earlier", "later"]);
}

#[test]
fn an_oddly_named_folder_stays_the_same_after_a_change_of_directory() {
    let project = Project::enter();
    let workspace = project.workspace_after(OsStr::from_bytes(b"../-\xff@home"), "touch note");
    let folder = project.folder.path().join(OsStr::from_bytes(b"-\xff@home"));
    assert!(folder.exists());
    env::set_current_dir(project.folder.path()).unwrap();

    workspace.snapshot("good").unwrap();
    let fork = workspace.fork("-fork@home/").unwrap();
    workspace.remove_snapshot("good").unwrap();
    workspace.remove().unwrap();
    assert!(!folder.exists());
    let summary = fork.changes(&Selection::new()).unwrap();
    assert_eq!(changed_paths(&summary), ["note"]);
}

#[test]
fn a_workspace_in_use_can_be_saved_forked_and_applied() {
    let project = Project::enter();
    let workspace = project.workspace("try");
    let mut command = project.shell(&workspace, "touch note; echo ready; exec cat");
    command.stdin(Stdio::piped()).stdout(Stdio::piped());
    let mut child = command.spawn().unwrap();
    let mut lines = BufReader::new(child.stdout.as_mut().unwrap()).lines();
    assert_eq!(lines.next().unwrap().unwrap(), "ready");

    assert!(workspace.describe().unwrap().in_use);
    workspace.snapshot("live").unwrap();
    assert_eq!(
        project.run_in(&workspace.fork("fork").unwrap(), "ls"),
        "note\n"
    );
    let applied = workspace.apply(&Selection::new(), ApplyOptions::new());
    assert_eq!(changed_paths(&applied.unwrap()), ["note"]);
    assert!(workspace.remove().is_err());
}

#[test]
fn what_would_reach_something_else_is_refused() {
    let project = Project::enter();
    let workspace = project.workspace("try");
    let no_paths = Selection::paths(Vec::<PathBuf>::new());
    let applied = workspace.apply(&no_paths, ApplyOptions::new());
    for error in [
        Workspace::new("try@good").unwrap_err(),
        workspace.remove_snapshot("a/b").unwrap_err(),
        workspace.fork_snapshot("a@b", "new").unwrap_err(),
        applied.unwrap_err().into(),
    ] {
        assert_eq!(error.kind(), ErrorKind::InvalidInput, "{error}");
    }
}

#[test]
fn a_failure_has_the_reason_that_the_program_gave() {
    let project = Project::enter();
    let missing = project.workspace("missing");
    match missing.apply(&Selection::new(), ApplyOptions::new()) {
        Err(ApplyError::Failed(error)) => assert!(error.to_string().contains("\"missing\"")),
        other => panic!("{other:?} is no failure"),
    }
    let error = project.workspace("--help").remove().unwrap_err();
    assert!(error.to_string().contains("cannot name a workspace"));
}

#[test]
fn the_chosen_program_is_used_even_by_a_relative_path() {
    let project = Project::enter();
    std::os::unix::fs::symlink(&project.program, "program").unwrap();
    assert_eq!(Workspace::list_with_runtime("./program").unwrap(), []);

    let workspace = project
        .workspace_after("try", "true")
        .with_runtime("./program");
    let fork = workspace.fork("fork").unwrap();
    fs::remove_file("program").unwrap();
    assert_eq!(fork.describe().unwrap_err().kind(), ErrorKind::NotFound);
}
