//! Generates a tree of files, and runs commands in it.

use std::fs;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use crate::subject::Bench;

pub const CHANGED_FILES: usize = 1000;
/// This pattern matches the files that get changed. They are the same in a tree of any size, so
/// that only the size differs.
pub const CHANGED_PATTERN: &str = "src/*/text*.txt";
/// The generated text never has this line, so counting it counts the edits.
pub const ADDED_LINE: &str = "edited";

const FILES_PER_FOLDER: usize = 100;
const CHANGED_PER_FOLDER: usize = 10;

/// A folder of source files on the disk.
pub struct Tree<'a> {
    pub bench: &'a Bench,
    pub path: PathBuf,
}

impl<'a> Tree<'a> {
    pub fn generate(bench: &'a Bench, files: usize) -> Self {
        let path = bench.folder.path().join(format!("tree{files}"));
        let mut random = fastrand::Rng::with_seed(1);
        for folder_number in 0..files / FILES_PER_FOLDER {
            let folder = path.join(format!("src/{folder_number}"));
            fs::create_dir_all(&folder).unwrap();
            let has_changes = folder_number < CHANGED_FILES / CHANGED_PER_FOLDER;
            for number in 0..FILES_PER_FOLDER {
                // The files that never change are short, so that the tree is quick to make.
                let (name, lines) = if has_changes && number < CHANGED_PER_FOLDER {
                    ("text", 200)
                } else {
                    ("other", 2)
                };
                let text = random_text(&mut random, lines);
                fs::write(folder.join(format!("{name}{number}.txt")), text).unwrap();
            }
        }
        Self { bench, path }
    }

    /// Builds a command as [`Bench::command`] does, but to run in the tree.
    pub fn command(&self, words: &str) -> Command {
        let mut command = self.bench.command(words);
        command
            .current_dir(&self.path)
            .env("XDG_STATE_HOME", self.bench.folder.path().join("xdg-state"));
        command
    }

    pub fn run(&self, words: &str) -> Finished {
        run(&mut self.command(words))
    }

    pub fn run_script(&self, wrapper: &str, script: &str) -> Finished {
        run(self.command(wrapper).args(["sh", "-ec", script]))
    }
}

/// Returns lines of 50 bytes each.
fn random_text(random: &mut fastrand::Rng, lines: usize) -> String {
    let mut text = String::new();
    for _ in 0..lines {
        for _ in 0..49 {
            text.push(random.alphanumeric());
        }
        text.push('\n');
    }
    text
}

/// Returns a script that adds a line to each file that matches the pattern.
pub fn edit_script(pattern: &str) -> String {
    format!("for file in {pattern}; do echo {ADDED_LINE} >> $file; done")
}

/// A command that has succeeded.
pub struct Finished {
    pub time: Duration,
    pub output: String,
}

/// Times a command from its spawn until it is reaped, and keeps its output for the caller to check.
pub fn run(command: &mut Command) -> Finished {
    command.stdout(Stdio::piped()).stderr(Stdio::inherit());
    let began = Instant::now();
    let result = command.output().unwrap();
    let time = began.elapsed();
    assert!(result.status.success(), "{command:?} failed");
    let output = String::from_utf8(result.stdout).unwrap();
    Finished { time, output }
}
