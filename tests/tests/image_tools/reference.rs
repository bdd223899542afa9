//! Builds an image with Docker, records what `docker run` finds in it, and compares us with that.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};

use crate::caller::Caller;
use crate::docker::{LABEL, LoadedImage, checked_stdout, docker};

/// The folder of the archives and of Docker's answers, as a caller sees it.
pub(crate) const FOLDER: &str = "archives";

/// Something that both runtimes are asked about the image.
struct Question {
    /// Docker's answer is kept in a file of this name.
    name: &'static str,
    /// These options mean the same to both.
    options: &'static str,
    script: &'static str,
}

const TREE: Question = Question {
    name: "tree",
    options: "--user 0:0",
    script: include_str!("files/list-tree.sh"),
};
/// Docker names each container's host after the container.
const VARIABLES: Question = Question {
    name: "variables",
    options: "",
    script: "env | sed 's/^HOSTNAME=..*/HOSTNAME=some/' | sort",
};
const GROUPS: Question = Question {
    name: "groups",
    options: "",
    script: "id -G",
};
/// The file with the output of the image's own command, which shows its user and its directory.
const OWN_COMMAND: &str = "own-command";

/// Builds the image on a root's tar file. It leaves `docker.tar` and Docker's answers in the folder.
pub(crate) fn build_and_record(root: &Path, folder: &Path) {
    let context = tempfile::tempdir().unwrap();
    let dockerfile = context.path().join("Dockerfile");
    fs::write(&dockerfile, include_str!("files/Dockerfile")).unwrap();
    fs::copy(root, context.path().join("root.tar")).unwrap();
    let image = LoadedImage::build(&dockerfile, context.path());

    let (run, name) = (format!("run --rm --network none {LABEL}"), &image.name);
    for question in [TREE, VARIABLES, GROUPS] {
        let words = format!("{run} {} --entrypoint sh {name} -ec", question.options);
        let answer = checked_stdout(docker(&words).arg(question.script));
        fs::write(folder.join(question.name), answer).unwrap();
    }
    let output = checked_stdout(&mut docker(&format!("{run} {name}")));
    assert_eq!(output, "first second argument\n1234\n2345\n/srv/web/app\n");
    fs::write(folder.join(OWN_COMMAND), output).unwrap();
    checked_stdout(docker(&format!("save {name} --output")).arg(folder.join("docker.tar")));
}

/// Checks that the image in our store is the one that Docker ran.
pub(crate) fn assert_same_as_in_docker(caller: &Caller, image: &str) {
    let ours = |question: &Question| {
        let options = format!("--image {image} {}", question.options);
        caller.run_sh(&options, question.script).output()
    };
    let dockers = |name| fs::read_to_string(answer_path(caller, name)).unwrap();

    let own_command = caller.boundary(&format!("run --quiet --image {image}"));
    assert_eq!(own_command.output(), dockers(OWN_COMMAND));
    assert_eq!(ours(&VARIABLES), dockers(VARIABLES.name));
    caller.assert_ids_are_reported();
    let mut expected_tree = dockers(TREE.name);
    assert!(expected_tree.contains("65534:65534 "), "{expected_tree}");
    if caller.has_range {
        assert_eq!(ours(&GROUPS), dockers(GROUPS.name));
    } else {
        expected_tree = give_all_to_root(&expected_tree);
    }
    assert_same_lines(&ours(&TREE), &expected_tree);
}

fn answer_path(caller: &Caller, name: &str) -> PathBuf {
    caller.ctx.path(FOLDER).join(name)
}

/// With a single id, the user that the boundary starts with owns every file.
fn give_all_to_root(tree: &str) -> String {
    let mut changed = String::new();
    for line in tree.lines() {
        match line.split_once(' ') {
            Some((owner, rest)) if owner.contains(':') => changed += &format!("0:0 {rest}\n"),
            _ => changed += &format!("{line}\n"),
        }
    }
    changed
}

/// A tree has thousands of lines, so a failure shows only those that differ.
fn assert_same_lines(ours: &str, dockers: &str) {
    let ours: BTreeSet<_> = ours.lines().collect();
    let dockers: BTreeSet<_> = dockers.lines().collect();
    let extra: Vec<_> = ours.difference(&dockers).take(20).collect();
    let missing: Vec<_> = dockers.difference(&ours).take(20).collect();
    assert!(
        extra.is_empty() && missing.is_empty(),
        "only we have {extra:#?}\nonly Docker has {missing:#?}"
    );
}
