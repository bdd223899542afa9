//! Parses the report and the event log as an outside program would, without the product's types.

use std::collections::BTreeMap;

use serde::{Deserialize, Deserializer};

/// The report of one run. The fields are those of the JSON, which the manual describes.
#[derive(Debug, Deserialize)]
pub struct Report {
    pub version: u32,
    pub cause: String,
    pub exit_code: Option<i32>,
    pub signal: Option<String>,
    pub exit_status: i32,
    pub escalated: bool,
    /// The containment that was used. It is empty if no boundary was set up.
    #[serde(deserialize_with = "or_empty")]
    pub containment: String,
    pub containment_reason: String,
    pub leftovers: Vec<Leftover>,
    pub leftover_count: usize,
    pub survivors: Vec<Leftover>,
    pub survivor_count: usize,
    pub wall_seconds: f64,
    pub cpu_seconds: f64,
    pub max_rss_bytes: u64,
    /// How each limit was enforced.
    #[serde(deserialize_with = "or_empty")]
    pub limits: BTreeMap<String, Option<String>>,
    pub error: Option<String>,
    /// The first release wrote none of these three.
    #[serde(default)]
    pub processes: Vec<WaitingProcess>,
    #[serde(default)]
    pub processes_truncated: bool,
    pub diagnosis: Option<String>,
}

/// A process as it was just before a stop.
#[derive(Debug, Deserialize)]
pub struct WaitingProcess {
    pub pid: i32,
    pub parent: i32,
    pub name: String,
    pub command: String,
    pub waits_for: String,
    pub detail: Option<String>,
}

/// Reads `null` as the type's empty value.
fn or_empty<'de, D: Deserializer<'de>, T: Deserialize<'de> + Default>(
    field: D,
) -> Result<T, D::Error> {
    Option::deserialize(field).map(Option::unwrap_or_default)
}

/// A process that outlived the main one.
#[derive(Debug, Deserialize)]
pub struct Leftover {
    /// The process's name.
    pub name: String,
    /// The signal that ended it, if one did.
    pub ended_by: Option<String>,
}

impl Report {
    /// Parses a report, and fails the test if it is malformed.
    #[track_caller]
    pub fn parse(text: &str) -> Self {
        serde_json::from_str(text).unwrap_or_else(|error| panic!("{error} in the report {text:?}"))
    }

    /// Returns how the limit was enforced, if it was set.
    pub fn enforcement_of(&self, limit: &str) -> Option<&str> {
        self.limits.get(limit)?.as_deref()
    }

    /// Returns the exit code of the main process and the signal that killed it.
    pub fn main_process(&self) -> (Option<i32>, Option<&str>) {
        (self.exit_code, self.signal.as_deref())
    }

    /// Returns each leftover's name and the signal that ended it.
    pub fn leftover_endings(&self) -> Vec<(&str, Option<&str>)> {
        self.leftovers
            .iter()
            .map(|leftover| (leftover.name.as_str(), leftover.ended_by.as_deref()))
            .collect()
    }
}

/// One line of the event log. The fields are those of the JSON, which the manual describes.
#[derive(Debug, Deserialize)]
pub struct Event {
    pub version: u32,
    pub time: f64,
    pub layer: String,
    pub event: String,
    pub cause: Option<String>,
    pub signal: Option<String>,
    pub exit_code: Option<i32>,
}

impl Event {
    /// Parses the complete lines of a log that may still be growing.
    pub fn parse_log(text: &str) -> Vec<Self> {
        text.split_inclusive('\n')
            .filter(|line| line.ends_with('\n'))
            .map(|line| {
                serde_json::from_str(line)
                    .unwrap_or_else(|error| panic!("{error} in the event {line:?}"))
            })
            .collect()
    }
}
