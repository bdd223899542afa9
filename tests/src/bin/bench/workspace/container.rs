//! Changes a tree's files in a Docker container, and times Docker's operations on those changes.

use std::cell::Cell;
use std::process::Stdio;
use std::time::Duration;

use super::tree::{ADDED_LINE, CHANGED_FILES, CHANGED_PATTERN, Tree, edit_script};

/// A running container whose image holds the tree. Both have the same name.
pub struct Container<'a> {
    tree: &'a Tree<'a>,
    name: String,
    added_lines: Cell<usize>,
}

impl<'a> Container<'a> {
    /// Returns `None` if Docker is not installed, or its engine does not answer.
    pub fn start(tree: &'a Tree<'a>) -> Option<Self> {
        let mut info = tree.command("env PATH=/usr/bin:/usr/local/bin docker info --format");
        let info = info
            .arg("{{.Driver}}")
            .stdout(Stdio::piped())
            .output()
            .unwrap();
        let driver = String::from_utf8_lossy(&info.stdout);
        // Some clients report success even when they cannot reach the engine.
        if !info.status.success() || driver.trim().is_empty() {
            return None;
        }
        // The driver decides whether Docker has to read the whole tree to find the changes.
        println!("Docker's storage driver is {}.", driver.trim());

        let unique = tree.bench.folder.path().file_name().unwrap().display();
        let name = format!("boundary-bench-workspace{unique}").to_lowercase();
        tree.run("tar -cf @/tree.tar . -C /bin busybox");
        tree.run(&format!("docker import @/tree.tar {name}"));
        tree.run("rm @/tree.tar");
        // The container ends by itself if the benchmark is interrupted.
        tree.run(&format!(
            "docker run --detach --rm --network none --name {name} {name} /busybox sleep 600"
        ));
        Some(Self {
            tree,
            name,
            added_lines: Cell::new(0),
        })
    }

    pub fn time_diff(&self) -> Duration {
        self.edit_all();
        let diff = self.tree.run(&format!("docker diff {}", self.name));
        let files = diff.output.lines().filter(|line| line.ends_with(".txt"));
        assert_eq!(files.count(), CHANGED_FILES, "docker diff missed changes");
        diff.time
    }

    pub fn time_commit(&self) -> Duration {
        self.edit_all();
        let name = &self.name;
        let commit = self.tree.run(&format!("docker commit {name} {name}:new"));
        let count = self.tree.run_script(
            &format!("docker run --rm --network none {name}:new /busybox"),
            &format!("/busybox cat {CHANGED_PATTERN} | /busybox grep -cx {ADDED_LINE}"),
        );
        assert_eq!(count.output.trim(), self.added_lines.get().to_string());
        self.tree.run(&format!("docker rmi {name}:new"));
        commit.time
    }

    pub fn remove(self) {
        self.tree.run(&format!("docker rm --force {}", self.name));
        self.tree.run(&format!("docker rmi --force {}", self.name));
    }

    fn edit_all(&self) {
        let wrapper = format!("docker exec {} /busybox", self.name);
        self.tree
            .run_script(&wrapper, &edit_script(CHANGED_PATTERN));
        self.added_lines.update(|lines| lines + CHANGED_FILES);
    }
}
