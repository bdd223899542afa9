//! Checks that any work, done in a workspace and applied, gives the same tree as when done directly.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_tests::*;
use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::project::*;
use crate::tree::{Entry, Tree, read_tree};

/// With so few names, the operations keep meeting each other's files.
const NAMES: [&[u8]; 3] = [b"a", b"b c", b"\"\n\xff"];
const TEXTS: [&str; 8] = [
    "",
    "one\n",
    "two\n",
    "no end",
    "1\n2\n3\n4\n5\n6\n7\n8\n9\n",
    "1\n2\n3\n4\nfive\n6\n7\n8\n9\r\n",
    "bin~ary\n",
    "\x1b[2J\n",
];
const MODES_OF_GIT: &[&str] = &["755"];
const ANY_MODES: &[&str] = &["755", "700", "644", "555", "444", "0", "1777"];

/// The three words that `fixture edit` takes.
type Operation = [OsString; 3];

#[derive(Clone, Debug)]
enum Step {
    Edit(Vec<Operation>),
    Snapshot,
    Restore(Index),
    /// Work goes on in a fork, and its source is removed.
    Fork,
    Apply(Option<PathBuf>),
}

#[derive(Clone, Copy, PartialEq)]
enum Variant {
    /// The patch is checked too, so the modes are those that it can hold.
    WithPatch,
    AnyModes,
    /// One boundary stays live through the edits, the snapshots and the applies.
    Live,
}

fn path() -> impl Strategy<Value = PathBuf> {
    let names = prop::collection::vec(select(&NAMES[..]), 1..=3);
    names.prop_map(|names| names.into_iter().map(OsStr::from_bytes).collect())
}

fn operation(variant: Variant) -> impl Strategy<Value = Operation> {
    let with = |verbs: &'static [&str], value: BoxedStrategy<OsString>| {
        (select(verbs), path(), value)
            .prop_map(|(verb, path, value)| [verb.into(), path.into(), value])
    };
    let one_of = |values: &'static [&str]| select(values).prop_map_into().boxed();
    let modes = if variant == Variant::WithPatch {
        MODES_OF_GIT
    } else {
        ANY_MODES
    };
    prop_oneof![
        5 => with(&["write", "write", "append"], one_of(&TEXTS)),
        6 => with(&["mkdir", "mkdir", "unlink", "rmdir", "remove-all", "touch"], one_of(&["-"])),
        4 => with(&["rename", "rename", "exchange"], path().prop_map_into().boxed()),
        1 => with(&["symlink"], one_of(&["nowhere/else", "x y/\n"])),
        1 => with(&["chmod"], one_of(modes)),
    ]
}

fn steps(variant: Variant) -> impl Strategy<Value = Vec<Step>> {
    let step = prop_oneof![
        5 => prop::collection::vec(operation(variant), 1..25).prop_map(Step::Edit),
        2 => Just(Step::Snapshot),
        1 => any::<Index>().prop_map(Step::Restore),
        1 => Just(Step::Fork),
        2 => prop::option::of(path()).prop_map(Step::Apply),
    ];
    prop::collection::vec(step, 1..9)
}

/// The host starts with a folder at the first two names, down to files at the third level.
fn first_operations() -> Vec<Operation> {
    let mut operations = Vec::new();
    let mut folders = vec![PathBuf::new()];
    for depth in 0..3 {
        for folder in std::mem::take(&mut folders) {
            for (number, name) in NAMES.iter().enumerate() {
                let path = folder.join(OsStr::from_bytes(name));
                if number < 2 && depth < 2 {
                    operations.push(["mkdir".into(), path.clone().into(), "-".into()]);
                    folders.push(path);
                } else if number > 0 {
                    let text = TEXTS[operations.len() % TEXTS.len()];
                    operations.push(["write".into(), path.into(), text.into()]);
                }
            }
        }
    }
    operations
}

struct Case<'a> {
    project: &'a Project<'a>,
    variant: Variant,
    boundary: Option<Run<'a>>,
    /// The operations that lead to the workspace's present state, with what each of them printed.
    history: Vec<(Operation, String)>,
    snapshots: Vec<(String, Vec<(Operation, String)>)>,
}

impl Case<'_> {
    /// Runs `fixture edit`, and adds the operations to the history.
    fn edit(&mut self, wrapper: &str, operations: &[Operation]) {
        let launch = self.project.command(&format!("{wrapper} fixture edit"));
        let printed = launch.args(operations.concat()).output();
        assert_eq!(printed.lines().count(), operations.len());
        let results = printed.lines().map(String::from);
        self.history.extend(operations.iter().cloned().zip(results));
    }

    fn take(&mut self, number: usize, step: &Step) {
        let project = self.project;
        match step {
            Step::Edit(operations) if self.variant == Variant::Live => {
                self.boundary.get_or_insert_with(|| project.hold());
                self.edit("boundary exec --state ../state --", operations);
            }
            Step::Edit(operations) => {
                self.edit("boundary run --quiet --workspace try --", operations)
            }
            Step::Snapshot => {
                project.workspace(&format!("snapshot try s{number}"));
                self.snapshots
                    .push((format!("s{number}"), self.history.clone()));
            }
            Step::Restore(_) if self.snapshots.is_empty() => {}
            Step::Restore(index) => {
                self.stop();
                let (label, history) = index.get(&self.snapshots);
                project.workspace(&format!("restore try {label}"));
                self.history.clone_from(history);
            }
            Step::Fork => {
                project.workspace("fork try ../elsewhere");
                self.stop();
                project.workspace("remove try");
                project.workspace("fork ../elsewhere try");
                project.workspace("remove ../elsewhere");
                self.snapshots.clear();
            }
            Step::Apply(path) => self.apply(path.as_deref()),
        }
    }

    fn stop(&mut self) {
        if let Some(boundary) = self.boundary.take() {
            assert_eq!(boundary.stop().ending, Exited(0));
        }
    }

    fn apply(&mut self, path: Option<&Path>) {
        let expected = self.tree_made_directly();
        if path.is_none() && self.variant == Variant::WithPatch {
            assert_eq!(
                without_folders(self.tree_made_by_patch()),
                without_folders(expected.clone())
            );
        }
        let outcome = self
            .project
            .command("boundary workspace apply try")
            .args(path)
            .finish_client();
        let complaints = outcome
            .stderr
            .replace("boundary: there is nothing to apply at those paths\n", "");
        assert_eq!((outcome.ending, &*complaints), (Exited(0), ""));
        // An older snapshot would now conflict with the host.
        self.snapshots.clear();
        let below = |mut tree: Tree| {
            tree.retain(|name, _| name.starts_with(path.unwrap_or(Path::new(""))));
            tree
        };
        assert_eq!(below(read_tree(&self.project.path(""))), below(expected));
        if path.is_none() {
            assert_eq!(self.project.workspace("diff try"), "");
        }
    }

    /// Replays the history in a plain folder, where each operation must have the same result.
    fn tree_made_directly(&self) -> Tree {
        self.project
            .check("chmod -R u+rwx ~/direct || :; rm -rf ~/direct; mkdir ~/direct");
        let words = self.history.iter().flat_map(|(operation, _)| operation);
        // A sandbox takes root's capabilities away, as the workspace's does.
        let launch = self
            .project
            .command("boundary run --quiet --sandbox --cwd ../direct -- fixture edit");
        for (directly, (operation, result)) in
            launch.args(words).output().lines().zip(&self.history)
        {
            // An overlay may name another of the reasons for which an operation must fail.
            assert_eq!(
                directly == "ok",
                result == "ok",
                "{operation:?}: {result}, not {directly}"
            );
        }
        read_tree(&self.project.path("../direct"))
    }

    fn tree_made_by_patch(&self) -> Tree {
        // Git knows no empty folders, and would refuse to replace one.
        self.project.check(
            "rm -rf ~/patched; cp -a . ~/patched; cd ~/patched
            find . -mindepth 1 -type d -empty -delete
            boundary workspace diff try >~/patch
            git apply --allow-empty --whitespace=nowarn ~/patch || fail $(cat ~/patch)",
        );
        read_tree(&self.project.path("../patched"))
    }
}

fn without_folders(mut tree: Tree) -> Tree {
    tree.retain(|_, entry| !matches!(entry, Entry::Folder { .. }));
    tree
}

fn check_cases(variant: Variant, storage: Storage) {
    with_project(storage, |project| {
        if variant == Variant::WithPatch && !project.has("/usr/bin/git") {
            return;
        }
        let number = |name| Some(std::env::var(name).ok()?.parse::<u32>().unwrap());
        let seed = number("BOUNDARY_TEST_SEED").unwrap_or(0) * 2 + project.ctx.setting.user as u32;
        let mut runner = TestRunner::new(Config {
            cases: number("PROPTEST_CASES").unwrap_or(if is_emulated() { 1 } else { 8 }),
            rng_seed: RngSeed::Fixed(seed.into()),
            max_shrink_iters: 300,
            failure_persistence: None,
            ..Config::default()
        });
        let result = runner.run(&steps(variant), |steps| {
            project.check(
                "boundary stop --state ../state; boundary workspace remove try || :
                boundary workspace remove ../elsewhere || :; chmod -R u+rwx .",
            );
            // A case that failed may have left its boundary.
            processes::await_none();
            fs::remove_dir_all(project.path("")).unwrap();
            fs::create_dir(project.path("")).unwrap();
            let mut case = Case {
                project,
                variant,
                boundary: None,
                history: Vec::new(),
                snapshots: Vec::new(),
            };
            case.edit("", &first_operations());
            await_later_file_times();
            case.take(0, &Step::Edit(Vec::new()));
            for (number, step) in steps.iter().enumerate() {
                case.take(number, step);
            }
            case.stop();
            case.apply(None);
            Ok(())
        });
        if let Err(failure) = result {
            panic!("{}", failure.to_string().replace(['\n', ' '], " "));
        }
    });
}

#[test]
fn applying_and_the_patch_give_what_direct_work_gives() {
    check_cases(Variant::WithPatch, Storage::Memory);
}

#[test]
fn applying_any_modes_on_a_disk_gives_what_direct_work_gives() {
    check_cases(Variant::AnyModes, Storage::Disk);
}

#[test]
fn applying_while_live_gives_what_direct_work_gives() {
    check_cases(Variant::Live, Storage::Memory);
}
