//! Describes what each process of a tree was waiting for.

use serde::{Deserialize, Serialize};

/// One process of a tree, at the moment that it was examined.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct WaitingProcess {
    /// Its PID as the command saw it.
    pub pid: i32,
    /// Its parent's PID.
    pub parent: i32,
    /// The kernel's name for it, at most 15 bytes.
    pub name: String,
    /// The first 200 characters of its command line; empty if that could not be read.
    pub command: String,
    /// The kind of thing that it waited for.
    pub waits_for: WaitsFor,
    /// The other end of the wait, such as a process, an address or a file; null if none is known.
    pub detail: Option<String>,
}

impl WaitingProcess {
    /// Returns about how long its texts are in JSON, where a control character takes six bytes.
    pub(crate) fn text_bytes(&self) -> usize {
        let detail = self.detail.as_deref().unwrap_or_default();
        let mut bytes = 0;
        for text in [self.name.as_str(), self.command.as_str(), detail] {
            bytes += text.len() + 5 * text.matches(char::is_control).count();
        }
        bytes
    }
}

/// The kind of thing that a process waits for.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum WaitsFor {
    /// The command's standard input, or a terminal.
    Input,
    /// The end of a child.
    Child,
    /// Data from a pipe, or room in one.
    Pipe,
    /// A lock on a file, or a semaphore.
    Lock,
    /// A client, a connection or an answer.
    Socket,
    /// Another thread of the same process.
    Thread,
    /// The end of a sleep.
    Timer,
    /// A disk or a file system.
    Disk,
    /// A signal or a debugger has suspended it.
    Suspended,
    /// It is running.
    Nothing,
    /// The kernel does not show it, or a later release wrote a kind that this one does not know.
    #[default]
    #[serde(other)]
    Unknown,
}

impl WaitsFor {
    /// Returns the words that follow "it is" for a process with this wait and this detail.
    pub fn describe(self, detail: Option<&str>) -> String {
        let (alone, before_detail) = match self {
            Self::Input => ("waiting for input", "waiting for input from"),
            Self::Child => ("waiting for a child", "waiting for its child"),
            Self::Pipe => ("waiting for a pipe", "waiting for"),
            Self::Lock => ("waiting for a lock", "waiting for a lock on"),
            Self::Socket => ("waiting for a socket", "waiting for"),
            Self::Thread => ("waiting for another thread", "waiting for another thread;"),
            Self::Timer => ("sleeping", "sleeping"),
            Self::Disk => (
                "waiting for the file system",
                "waiting for the file system of",
            ),
            Self::Suspended => ("suspended", "suspended"),
            Self::Nothing => ("running", "running"),
            Self::Unknown => ("waiting for something unknown", "waiting for"),
        };
        match detail {
            Some(detail) => format!("{before_detail} {detail}"),
            None => alone.to_owned(),
        }
    }
}
