//! The description of a command. It is part of the control protocol, so its names cannot change.

use std::ffi::{CStr, CString};

use boundary_sys::signal::SignalState;
use serde::{Deserialize, Serialize, Serializer};

use super::identity::Identity;

/// A command, and the state that its process starts with. A field that is `None` is inherited.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Workload {
    #[serde(serialize_with = "as_text_if_possible")]
    pub argv: Vec<CString>,
    #[serde(serialize_with = "as_text_if_possible")]
    pub env: Vec<CString>,
    /// The variables in `env` with these names are set to the command's own PID.
    pub own_pid_variables: Vec<String>,
    pub cwd: Option<CString>,
    pub umask: Option<u32>,
    /// The soft limit on open files. It is set only where ours differs from the caller's.
    pub open_files: Option<u64>,
    pub signals: SignalState,
    pub group: Group,
    pub user: Option<Identity>,
}

/// The command's process group. It normally gets a new one, so that `kill 0` spares the caller.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Group {
    /// The command leads a new group.
    #[default]
    Leader,
    /// The command is in a new group that it does not lead. Like a command in a script, it can then
    /// call `setsid`, which a leader cannot.
    Member,
    /// The command leads a new session.
    Session,
    /// The command leads a new session whose controlling terminal is its descriptor 0.
    Terminal,
    /// The command joins this existing group.
    Joining(i32),
}

impl Workload {
    /// Sets a variable, replacing any of that name. `entry` is the whole of `NAME=VALUE`.
    pub fn set_variable(&mut self, name: &[u8], entry: CString) {
        self.remove_variable(name);
        self.env.push(entry);
    }

    /// Removes every variable with this name.
    pub fn remove_variable(&mut self, name: &[u8]) {
        self.env
            .retain(|existing| value_of(existing, name).is_none());
        self.own_pid_variables
            .retain(|variable| variable.as_bytes() != name);
    }

    /// Returns the value of the first variable with this name.
    pub fn variable(&self, name: &str) -> Option<&[u8]> {
        self.env
            .iter()
            .find_map(|entry| value_of(entry, name.as_bytes()))
    }
}

/// Returns the value in an entry of the environment, if the entry has this name.
pub fn value_of<'a>(entry: &'a CStr, name: &[u8]) -> Option<&'a [u8]> {
    entry.to_bytes().strip_prefix(name)?.strip_prefix(b"=")
}

/// Writes UTF-8 as a string, which is far quicker to write and read than a list of numbers. Every
/// release reads a `CString` from either form.
fn as_text_if_possible<S: Serializer>(items: &[CString], serializer: S) -> Result<S::Ok, S::Error> {
    #[derive(Serialize)]
    #[serde(untagged)]
    enum Item<'a> {
        Text(&'a str),
        Bytes(&'a CStr),
    }

    serializer.collect_seq(items.iter().map(|item| match item.to_str() {
        Ok(text) => Item::Text(text),
        Err(_) => Item::Bytes(item),
    }))
}
