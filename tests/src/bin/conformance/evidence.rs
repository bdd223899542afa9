//! Collects what a sandbox left in its folder and what the platform said of it.

use std::collections::BTreeMap;
use std::fs;

use anyhow::{Context, Result};
use boundary_tests::monotonic_seconds;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::scenario::{BOUNDARY_EXEC, MAIN, Plan};

/// The actor of the steps that the platform takes.
pub const PLATFORM: &str = "platform";

/// One line of the timeline.
#[derive(Serialize)]
pub struct Step {
    /// Seconds since just before the delete.
    pub time: f64,
    /// The platform, a layer or a workload. The layers of `boundary exec` have `exec ` in front.
    pub actor: String,
    pub event: String,
    #[serde(flatten)]
    pub details: Map<String, Value>,
}

/// Everything that was observed of one sandbox's shutdown.
#[derive(Default, Serialize)]
pub struct Evidence {
    /// The platform's record of how the entrypoint ended.
    pub exit_status: Option<i32>,
    /// The time from just before the delete until the sandbox was gone, if that met the deadline.
    pub seconds: Option<f64>,
    /// What was still awaited at the deadline.
    pub overdue: Option<String>,
    /// The processes that were alive at the deadline.
    pub alive: Vec<String>,
    pub timeline: Vec<Step>,
    /// `boundary`'s reports, by the name of their workload.
    pub reports: BTreeMap<&'static str, Value>,
    #[serde(skip)]
    began: f64,
}

impl Evidence {
    /// Starts the clock of the timeline.
    pub fn begin() -> Self {
        Self {
            began: monotonic_seconds(),
            ..Self::default()
        }
    }

    pub fn elapsed(&self) -> f64 {
        monotonic_seconds() - self.began
    }

    /// Records a step that the platform has just taken.
    pub fn record_platform_step(&mut self, event: &str) {
        self.add(monotonic_seconds(), PLATFORM.into(), event, Map::new());
    }

    fn add(&mut self, time: f64, actor: String, event: &str, details: Map<String, Value>) {
        self.timeline.push(Step {
            time: time - self.began,
            actor,
            event: event.into(),
            details,
        });
    }

    /// Reads the logs and reports in the evidence folder. A missing file is no error here, because
    /// the verdict reports what is missing.
    pub fn collect(&mut self, plan: &Plan) -> Result<()> {
        let read = |name, kind| {
            fs::read_to_string(format!("{}/{name}.{kind}", plan.sandbox.folder)).unwrap_or_default()
        };
        for &workload in &plan.workloads {
            for line in read(workload, "log").lines() {
                let (time, event) = line
                    .split_once(' ')
                    .with_context(|| format!("a fixture logged {line:?}"))?;
                self.add(time.parse()?, workload.into(), event, Map::new());
            }
        }
        for (name, prefix) in [(MAIN, ""), (BOUNDARY_EXEC, "exec ")] {
            for line in read(name, "jsonl").lines() {
                let LoggedEvent {
                    time,
                    layer,
                    event,
                    mut details,
                } = serde_json::from_str(line)
                    .with_context(|| format!("boundary logged {line:?}"))?;
                details.remove("version");
                self.add(time, format!("{prefix}{layer}"), &event, details);
            }
            if let Ok(report) = serde_json::from_str(&read(name, "json")) {
                self.reports.insert(name, report);
            }
        }
        self.timeline
            .sort_by(|one, other| one.time.total_cmp(&other.time));
        Ok(())
    }

    /// Returns each time at which the actor took this step.
    pub fn times(&self, actor: &str, event: &str) -> Vec<f64> {
        self.timeline
            .iter()
            .filter(|step| step.actor == actor && step.event == event)
            .map(|step| step.time)
            .collect()
    }

    /// Returns whether the actor took this step.
    pub fn has(&self, actor: &str, event: &str) -> bool {
        !self.times(actor, event).is_empty()
    }
}

/// One line of `boundary`'s event log.
#[derive(serde::Deserialize)]
struct LoggedEvent {
    time: f64,
    layer: String,
    event: String,
    #[serde(flatten)]
    details: Map<String, Value>,
}
