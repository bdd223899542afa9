//! Writes the results of a run as a table for people, and as JSON and JUnit for programs.

use std::fmt::{self, Write as _};
use std::fs::File;
use std::path::Path;
use std::process::ExitCode;
use std::{fs, io};

use anyhow::{Context, Result};
use quick_xml::Writer;
use quick_xml::events::{BytesDecl, BytesText, Event};
use serde::Serialize;

use crate::driver::{PLATFORM_GRACE_SECONDS, Platform};
use crate::evidence::{Evidence, PLATFORM};
use crate::scenario::{Kind, Scenario};
use crate::verdict::{Fault, Rule};

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Passed,
    Failed,
    Skipped,
    /// The scenario could not be set up or cleaned up.
    Error,
}

/// The result of one scenario, with its evidence.
#[derive(Serialize)]
pub struct Outcome {
    scenario: &'static str,
    result: Status,
    summary: String,
    faults: Vec<Fault>,
    #[serde(flatten)]
    evidence: Evidence,
}

impl Outcome {
    fn new(scenario: &Scenario, result: Status, summary: String) -> Self {
        // An engine's error may hold colours, which XML cannot.
        let summary = summary.replace(char::is_control, " ");
        Self {
            scenario: scenario.name,
            result,
            summary,
            faults: Vec::new(),
            evidence: Evidence::default(),
        }
    }

    pub fn skipped(scenario: &Scenario, reason: &str) -> Self {
        Self::new(scenario, Status::Skipped, reason.into())
    }

    pub fn error(scenario: &Scenario, error: &anyhow::Error) -> Self {
        Self::new(scenario, Status::Error, format!("{error:#}"))
    }

    /// Returns the outcome of a scenario that ran. A control passes only if its fault was found.
    pub fn judged(scenario: &Scenario, faults: Vec<Fault>, evidence: Evidence) -> Self {
        let (result, summary) = if let Kind::Control { breaks, .. } = scenario.kind {
            judge_control(breaks, &faults)
        } else if let Some(fault) = faults.first() {
            (
                Status::Failed,
                format!("{}: {}", fault.layer, fault.message),
            )
        } else {
            (Status::Passed, String::new())
        };
        Self {
            faults,
            evidence,
            ..Self::new(scenario, result, summary)
        }
    }

    /// Lists each fault with its layer, and then the timeline.
    fn explanation(&self) -> String {
        let mut text = String::new();
        for Fault { layer, message, .. } in &self.faults {
            let _ = writeln!(text, "  at fault: {layer}: {message}");
        }
        for step in &self.evidence.timeline {
            let _ = write!(
                text,
                "  {:+8.3}s  {:<15}  {}",
                step.time, step.actor, step.event
            );
            for (name, value) in &step.details {
                if !value.is_null() {
                    let _ = write!(text, " {name}={value}");
                }
            }
            text.push('\n');
        }
        text
    }
}

/// Decides whether a control's bad init was caught breaking the rule.
fn judge_control(rule: Rule, faults: &[Fault]) -> (Status, String) {
    for fault in faults {
        // A platform that is merely slow has not caught anything.
        if fault.rule == rule && fault.layer != PLATFORM {
            return (Status::Passed, format!("caught: {}", fault.message));
        }
    }
    let summary = "the bad init was not caught, so no pass here can be trusted";
    (Status::Failed, summary.into())
}

/// The results of a whole run, as the JSON file holds them.
#[derive(Serialize)]
pub struct Results {
    version: u32,
    driver: Platform,
    entrypoint: Option<String>,
    deadline_seconds: u64,
    platform_grace_seconds: u64,
    scenarios: Vec<Outcome>,
}

impl Results {
    pub fn new(
        driver: Platform,
        entrypoint: Option<String>,
        deadline_seconds: u64,
        scenarios: Vec<Outcome>,
    ) -> Self {
        Self {
            version: 1,
            driver,
            entrypoint,
            deadline_seconds,
            platform_grace_seconds: PLATFORM_GRACE_SECONDS,
            scenarios,
        }
    }

    fn count(&self, status: Status) -> usize {
        self.scenarios
            .iter()
            .filter(|outcome| outcome.result == status)
            .count()
    }

    /// Returns 0 for a pass, 1 for a failure, and 2 if there was an error or nothing was tested.
    pub fn exit_code(&self) -> ExitCode {
        if self.count(Status::Error) > 0 {
            ExitCode::from(2)
        } else if self.count(Status::Failed) > 0 {
            ExitCode::FAILURE
        } else if self.count(Status::Passed) > 0 {
            ExitCode::SUCCESS
        } else {
            ExitCode::from(2)
        }
    }

    fn write_junit(&self, file: &File) -> io::Result<()> {
        let suite = format!("conformance.{}", self.driver);
        let counts = [
            ("failures", Status::Failed),
            ("errors", Status::Error),
            ("skipped", Status::Skipped),
        ];
        let counts = counts.map(|(name, status)| (name, self.count(status).to_string()));
        let mut xml = Writer::new_with_indent(file, b' ', 2);
        xml.write_event(Event::Decl(BytesDecl::new("1.0", Some("UTF-8"), None)))?;
        xml.create_element("testsuite")
            .with_attributes([
                ("name", &*suite),
                ("tests", &self.scenarios.len().to_string()),
            ])
            .with_attributes(counts.iter().map(|(name, count)| (*name, count.as_str())))
            .write_inner_content(|xml| {
                for outcome in &self.scenarios {
                    write_test_case(xml, &suite, outcome)?;
                }
                Ok(())
            })
            .map(drop)
    }
}

fn write_test_case(xml: &mut Writer<&File>, suite: &str, outcome: &Outcome) -> io::Result<()> {
    let seconds = match outcome.evidence.timeline.last() {
        Some(step) => step.time,
        None => 0.0,
    };
    let time = format!("{seconds:.3}");
    let attributes = [
        ("classname", suite),
        ("name", outcome.scenario),
        ("time", &time),
    ];
    let case = xml.create_element("testcase").with_attributes(attributes);
    let tag = match outcome.result {
        Status::Passed => return case.write_empty().map(drop),
        Status::Failed => "failure",
        Status::Skipped => "skipped",
        Status::Error => "error",
    };
    let explain = |xml: &mut Writer<&File>| {
        let element = xml
            .create_element(tag)
            .with_attribute(("message", outcome.summary.as_str()));
        element
            .write_text_content(BytesText::new(&outcome.explanation()))
            .map(drop)
    };
    case.write_inner_content(explain).map(drop)
}

impl fmt::Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for outcome in &self.scenarios {
            if outcome.result == Status::Failed {
                writeln!(
                    out,
                    "{} failed\n{}",
                    outcome.scenario,
                    outcome.explanation()
                )?;
            }
        }
        let mut row = |[scenario, result, gone, status, note]: [&str; 5]| {
            let line = format!("{scenario:<20} {result:<7} {gone:>7} {status:>6}  {note}");
            writeln!(out, "{}", line.trim_end())
        };
        row(["SCENARIO", "RESULT", "GONE IN", "STATUS", ""])?;
        for outcome in &self.scenarios {
            let result = match outcome.result {
                Status::Passed => "passed",
                Status::Failed => "FAILED",
                Status::Skipped => "skipped",
                Status::Error => "ERROR",
            };
            let gone = match outcome.evidence.seconds {
                Some(seconds) => format!("{seconds:.1} s"),
                None => "-".into(),
            };
            let status = match outcome.evidence.exit_status {
                Some(status) => status.to_string(),
                None => "-".into(),
            };
            row([outcome.scenario, result, &gone, &status, &outcome.summary])?;
        }
        writeln!(
            out,
            "\n`{}` on {}: {} passed, {} failed, {} skipped, {} in error",
            self.entrypoint.as_deref().unwrap_or("boundary"),
            self.driver,
            self.count(Status::Passed),
            self.count(Status::Failed),
            self.count(Status::Skipped),
            self.count(Status::Error)
        )
    }
}

/// The open JSON and JUnit files of a run.
pub struct Files {
    json: File,
    junit: File,
}

impl Files {
    /// Creates or empties both files, so that an older run's pass is never taken for this one's.
    pub fn create(folder: &Path, driver: Platform) -> Result<Self> {
        let create = |extension| {
            let path = folder.join(format!("{driver}.{extension}"));
            let file = fs::create_dir_all(folder).and_then(|()| File::create(&path));
            file.with_context(|| {
                format!(
                    "cannot write {}; name another folder with --output",
                    path.display()
                )
            })
        };
        Ok(Self {
            json: create("json")?,
            junit: create("xml")?,
        })
    }

    pub fn write(self, results: &Results) -> Result<()> {
        serde_json::to_writer_pretty(&self.json, results)
            .context("cannot write the JSON results")?;
        results
            .write_junit(&self.junit)
            .context("cannot write the JUnit results")
    }
}
