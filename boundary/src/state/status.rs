//! Defines what `boundary status` tells of a boundary. The field names are those of its JSON.

use boundary_report::{Containment, Report};
use serde::{Deserialize, Serialize};

const MAX_TITLE_CHARS: usize = 200;

#[derive(Serialize)]
pub(crate) struct Status {
    pub(super) version: u32,
    /// This is the absolute path of the state folder.
    pub(super) state: String,
    pub(crate) name: Option<String>,
    pub(crate) live: bool,
    #[serde(flatten)]
    pub(super) activity: LiveStatus,
    /// The final report is present once the boundary has ended.
    pub(super) report: Option<Report>,
    /// Only the latest of the ended jobs are kept.
    pub(super) ended_jobs: Vec<EndedJob>,
}

/// Holds the part of the status that only the live boundary knows.
#[derive(Default, Serialize, Deserialize)]
pub(crate) struct LiveStatus {
    /// It is `None` if no boundary answered.
    pub(crate) containment: Option<Containment>,
    pub(crate) stopping: bool,
    /// The boundary has been live for this long.
    pub(crate) seconds: f64,
    /// A caller waits for each of these. The boundary's own command, if it has one, has the id 0.
    pub(crate) commands: Vec<CommandStatus>,
    /// These commands were detached from their callers.
    pub(crate) jobs: Vec<CommandStatus>,
}

/// Describes a command or a job that is running.
#[derive(Serialize, Deserialize)]
pub(crate) struct CommandStatus {
    pub(crate) id: u64,
    pub(crate) command: String,
    /// It has been running for this long.
    pub(crate) seconds: f64,
    /// Parents come before their children.
    pub(crate) processes: Vec<ProcessStatus>,
}

/// Describes one process in the tree of a running command.
#[derive(Serialize, Deserialize)]
pub(crate) struct ProcessStatus {
    /// This is the PID that the boundary's commands see.
    pub(crate) pid: i32,
    pub(crate) parent: i32,
    /// This is the letter from `/proc/PID/stat`.
    pub(crate) state: char,
    pub(crate) name: String,
    pub(crate) command: String,
}

#[derive(Serialize)]
pub(super) struct EndedJob {
    pub(super) id: u64,
    pub(super) report: Report,
}

/// Returns the start of a command line, short enough to show.
pub(crate) fn title<'a>(words: impl Iterator<Item = &'a [u8]>) -> String {
    // The input is cut early so that a huge command line costs little. A character has at most four
    // bytes.
    const MAX_WORD_BYTES: usize = 4 * MAX_TITLE_CHARS;

    let mut title = String::new();
    for word in words.take(MAX_TITLE_CHARS) {
        let word = String::from_utf8_lossy(&word[..word.len().min(MAX_WORD_BYTES)]);
        if !title.is_empty() {
            title.push(' ');
        }
        if word.is_empty() || word.contains(char::is_whitespace) {
            title.extend(["'", &word, "'"]);
        } else {
            title.push_str(&word);
        }
    }
    if let Some((end, _)) = title.char_indices().nth(MAX_TITLE_CHARS) {
        title.truncate(end);
        title.push_str("...");
    }
    title
}
