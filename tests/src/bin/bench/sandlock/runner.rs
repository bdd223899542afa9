//! Calls sandlock, which is a Python library, in one interpreter that stays alive.
//!
//! Each call is timed inside that interpreter, so sandlock does not pay for Python's start.

use std::cell::RefCell;
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, ChildStdout, Command, Stdio};
use std::time::Duration;

use serde_json::{Value, json};

pub struct Runner {
    python: RefCell<Child>,
    answers: RefCell<BufReader<ChildStdout>>,
}

/// What a command that succeeded has done.
pub struct Answer {
    pub time: Duration,
    pub output: String,
    pub changed_paths: usize,
}

impl Runner {
    /// Returns whether the `python3` of our own `PATH` has sandlock.
    pub fn is_installed() -> bool {
        let mut probe = Command::new("python3");
        probe.args(["-c", "import sandlock"]).stderr(Stdio::null());
        probe.status().is_ok_and(|status| status.success())
    }

    pub fn start() -> Self {
        let mut python = Command::new("python3")
            .args(["-c", include_str!("runner.py")])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let answers = BufReader::new(python.stdout.take().unwrap());
        Self {
            python: RefCell::new(python),
            answers: RefCell::new(answers),
        }
    }

    /// Runs a command with these keywords of `sandlock.Sandbox`, and throws its changes away.
    pub fn run(&self, options: &Value, command: &[&str]) -> Answer {
        let request = json!({"options": options, "command": command});
        let mut python = self.python.borrow_mut();
        writeln!(python.stdin.as_mut().unwrap(), "{request}").unwrap();
        let mut line = String::new();
        self.answers.borrow_mut().read_line(&mut line).unwrap();
        let answer: Value = serde_json::from_str(&line).expect("sandlock failed");
        Answer {
            time: Duration::from_secs_f64(answer["seconds"].as_f64().unwrap()),
            output: answer["output"].as_str().unwrap().into(),
            changed_paths: answer["changes"].as_u64().unwrap() as usize,
        }
    }
}

impl Drop for Runner {
    fn drop(&mut self) {
        // Waiting closes the interpreter's input, which ends its loop.
        let _ = self.python.get_mut().wait();
    }
}
