//! Has the workload edit a project in a workspace, and checks that `apply` brings exactly those
//! edits to the host.

use std::collections::BTreeMap;
use std::fs;
use std::ops::RangeInclusive;

use boundary_tests::await_later_file_times;
use fastrand::Rng;

use crate::host::{HOME, Host, PROJECT, files_below};
use crate::plan::{Operation, Plan};
use crate::store_command::complete;

pub const NAME: &str = "try";
/// This is the label of the snapshot that is taken while the command runs.
pub const LIVE_SNAPSHOT: &str = "live";

/// The helper renames a folder by moving its files through a folder whose name starts with this.
const UNFINISHED_RENAME: &str = ".boundary-rename-";

/// Each path, with its file's text or its link's target.
type Files = BTreeMap<String, String>;

/// One step of the workload. No two steps touch the same path.
#[derive(Clone, Copy)]
struct Edit {
    /// These are the words of `fixture edit`.
    words: &'static str,
    before: &'static [(&'static str, &'static str)],
    after: &'static [(&'static str, &'static str)],
}

const EDITS: [Edit; 7] = [
    Edit {
        words: "write new 1",
        before: &[],
        after: &[("new", "1")],
    },
    Edit {
        words: "append longer +",
        before: &[("longer", "2")],
        after: &[("longer", "2+")],
    },
    Edit {
        words: "unlink deleted -",
        before: &[("deleted", "3")],
        after: &[],
    },
    Edit {
        words: "rename file renamed",
        before: &[("file", "4")],
        after: &[("renamed", "4")],
    },
    Edit {
        words: "rename folder moved",
        before: &[("folder/a", "5"), ("folder/deep/b", "6")],
        after: &[("moved/a", "5"), ("moved/deep/b", "6")],
    },
    Edit {
        words: "symlink link nowhere",
        before: &[],
        after: &[("link", "nowhere")],
    },
    Edit {
        words: "remove-all gone -",
        before: &[("gone/a", "7"), ("gone/deep/b", "8")],
        after: &[],
    },
];

/// Returns the edits in the order in which this round's workload makes them.
fn edits_of(plan: &Plan) -> [Edit; 7] {
    let mut edits = EDITS;
    Rng::with_seed(plan.seed).shuffle(&mut edits);
    edits
}

pub fn workload_options(plan: &Plan) -> String {
    let options = edits_of(plan).map(|edit| format!("--edit {}", edit.words));
    options.join(" ")
}

/// Returns how many edits the workload has logged as made.
pub fn count_edits(host: &Host) -> usize {
    let log = host.workload_log();
    log.iter().filter(|line| *line == "edited").count()
}

pub fn write_project(host: &Host) {
    for (path, text) in first_files() {
        host.ctx.write(&format!("{PROJECT}/{path}"), &text);
    }
    // A file from the present tick of the kernel's clock counts as changed during the run.
    await_later_file_times();
}

fn first_files() -> Files {
    let entries = EDITS.iter().flat_map(|edit| edit.before);
    entries.map(|&(a, b)| (a.into(), b.into())).collect()
}

fn read_project(host: &Host) -> Files {
    let project = host.ctx.path(PROJECT);
    let mut files = Files::new();
    for name in files_below(&project) {
        let path = project.join(&name);
        let text = match fs::read_link(&path) {
            Ok(target) => target.display().to_string(),
            Err(_) => fs::read_to_string(&path).expect("read a file of the project"),
        };
        files.insert(name.display().to_string(), text);
    }
    files
}

/// Applies and removes the workspace of a boundary that has ended.
///
/// If the live snapshot succeeded, it is applied instead. `edits_during_snapshot` then holds the
/// count of edits as it began and as it ended.
pub fn apply_and_remove(
    host: &Host,
    plan: &Plan,
    edits_during_snapshot: Option<RangeInclusive<usize>>,
    may_tear_rename: bool,
) {
    assert_eq!(read_project(host), first_files(), "the host has changed");
    let made = count_edits(host);
    let store = host.ctx.path(HOME).join(".local/state/boundary/workspaces");
    let mut names = vec![NAME];
    if store.join(NAME).join("workspace.json").exists() {
        if edits_during_snapshot.is_some() {
            let words = format!("workspace restore {NAME} {LIVE_SNAPSHOT}");
            host.client(&words).output();
        }
        names = make_copies(host, plan);
        apply(host, plan, names[0]);
    }
    let in_doubt = edits_during_snapshot.unwrap_or(made..=made);
    check_edits(plan, read_project(host), in_doubt, may_tear_rename);
    for name in names {
        remove(
            host,
            plan,
            name,
            store.join(name).join("workspace.json").exists(),
        );
    }
}

/// Takes the snapshot or makes the fork that the plan interrupts. Returns the names of all the
/// workspaces, of which the first is the one to apply.
fn make_copies(host: &Host, plan: &Plan) -> Vec<&'static str> {
    match plan.interruption.map(|it| it.operation) {
        Some(operation @ Operation::Snapshot) => {
            let words = format!("workspace snapshot {NAME} end");
            complete(host, plan, operation, &words, || {});
            let words = format!("workspace restore {NAME} end");
            host.client(&words).output();
            vec![NAME]
        }
        Some(operation @ Operation::Fork) => {
            let words = format!("workspace fork {NAME} copy");
            complete(host, plan, operation, &words, || {});
            vec!["copy", NAME]
        }
        _ => vec![NAME],
    }
}

fn apply(host: &Host, plan: &Plan, name: &str) {
    let mut midway = Files::new();
    let words = format!("workspace apply {name}");
    complete(host, plan, Operation::Apply, &words, || {
        midway = read_project(host);
    });
    let (old, new) = (first_files(), read_project(host));
    for (path, text) in &midway {
        let is_known = old.get(path) == Some(text) || new.get(path) == Some(text);
        assert!(is_known, "an interrupted apply left {text:?} in {path}");
    }
}

fn remove(host: &Host, plan: &Plan, name: &str, exists: bool) {
    let words = format!("workspace remove {name}");
    if exists {
        complete(host, plan, Operation::RemoveWorkspace, &words, || {});
    } else {
        // A run that ended during its set-up may have made a part of the workspace, or none.
        host.client(&words).finish();
    }
}

/// Checks that the edits before `in_doubt` are whole, and that those after it are absent.
fn check_edits(plan: &Plan, mut found: Files, in_doubt: RangeInclusive<usize>, may_tear: bool) {
    let summary = format!("edits {in_doubt:?} are in doubt, and the project has {found:?}");
    let texts: Vec<String> = found.values().cloned().collect();
    let mut expected = Files::new();
    for (index, edit) in edits_of(plan).iter().enumerate() {
        if !in_doubt.contains(&index) {
            let is_made = index < *in_doubt.start();
            for &(path, text) in if is_made { edit.after } else { edit.before } {
                expected.insert(path.into(), text.into());
            }
            continue;
        }
        // However far the edit has got, a text that it was to keep must be somewhere.
        for (_, text) in edit.before {
            let is_kept = edit.after.iter().any(|(_, new)| new.starts_with(text));
            let is_found = texts.iter().any(|found| found.starts_with(text));
            assert!(is_found || !is_kept, "a file is lost: {summary}");
        }
        for (path, _) in edit.before.iter().chain(edit.after) {
            found.remove(*path);
        }
    }
    if may_tear {
        found.retain(|path, _| !path.contains(UNFINISHED_RENAME));
    }
    assert_eq!(found, expected, "a change is lost or invented: {summary}");
}
