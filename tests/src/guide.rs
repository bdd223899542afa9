//! Turns a guide of the manual into one shell script, and checks what that script printed.
//!
//! A guide's `sh` blocks must succeed, and may print anything. In its `console` blocks, each line
//! that starts with `$ ` is a command that must print the lines below it.

use crate::manual::fenced_blocks;

/// The script prints this line before each step.
const SEPARATOR: &str = "==== next step ====\n";

/// In the output that a guide shows, this stands for any text within a line.
const WILDCARD: &str = "...";

/// The commands of one guide, in the order in which a reader types them.
pub struct Guide {
    steps: Vec<Step>,
}

struct Step {
    commands: &'static str,
    /// The lines that the guide shows, or `None` for an `sh` block.
    shown: Option<Vec<&'static str>>,
}

impl Guide {
    /// Collects the steps from the text of a page.
    pub fn parse(page: &'static str) -> Self {
        let mut steps = Vec::new();
        for (language, text) in fenced_blocks(page) {
            if language == "sh" {
                steps.push(Step {
                    commands: text,
                    shown: None,
                });
                continue;
            }
            assert_eq!(language, "console", "this block would not run:\n{text}");
            for line in text.lines() {
                if let Some(commands) = line.strip_prefix("$ ") {
                    let shown = Some(Vec::new());
                    steps.push(Step { commands, shown });
                } else {
                    let shown = steps.last_mut().and_then(|step| step.shown.as_mut());
                    shown.expect("a transcript starts with `$ `").push(line);
                }
            }
        }
        assert!(
            steps.iter().any(|step| step.shown.is_some()),
            "the guide shows no result"
        );
        Self { steps }
    }

    /// Returns a script for `sh` that takes every step, with its stderr joined to its stdout.
    pub fn script(&self) -> String {
        let mut script = String::from("exec 2>&1\n");
        for Step { commands, shown } in &self.steps {
            // The separator must leave `$?` as it was, because a guide may print that.
            script += &format!("status=$?; printf %s '{SEPARATOR}'; (exit $status)\n");
            script += &match shown {
                Some(_) => format!("{commands}\n"),
                None => format!("set -e\n{commands}set +e\n"),
            };
        }
        script + &format!("printf %s '{SEPARATOR}'\n")
    }

    /// Checks that the script reached its end, and that each step printed what the guide shows.
    #[track_caller]
    pub fn assert_printed(&self, output: &str) {
        let parts: Vec<_> = output.split(SEPARATOR).skip(1).collect();
        assert_eq!(
            parts.len(),
            self.steps.len() + 1,
            "a step failed:\n{output}"
        );
        for (step, printed) in self.steps.iter().zip(parts) {
            let Some(shown) = &step.shown else { continue };
            let lines: Vec<_> = printed.lines().collect();
            assert!(
                lines.len() == shown.len()
                    && lines
                        .iter()
                        .zip(shown)
                        .all(|(line, shown)| matches(line, shown)),
                "`{}` printed:\n{printed}\nbut the guide shows:\n{}",
                step.commands,
                shown.join("\n")
            );
        }
    }
}

fn matches(line: &str, shown: &str) -> bool {
    let Some((start, shown_rest)) = shown.split_once(WILDCARD) else {
        return line == shown;
    };
    let Some(rest) = line.strip_prefix(start) else {
        return false;
    };
    (0..=rest.len())
        .filter_map(|skipped| rest.get(skipped..))
        .any(|end| matches(end, shown_rest))
}
