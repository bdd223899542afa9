//! The results of a run: a table for people, JSON and JUnit for programs.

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
use crate::verdict::Fault;

#[derive(Clone, Copy, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
enum Status {
    Passed,
    Failed,
    Skipped,
    /// The scenario could not be staged, or cleaned up.
    Error,
}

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

    pub fn judged(scenario: &Scenario, faults: Vec<Fault>, evidence: Evidence) -> Self {
        let (result, summary) = match (scenario.kind, faults.first()) {
            // A platform that is merely slow has not caught anything.
            (Kind::Control { breaks, .. }, _) => {
                match faults
                    .iter()
                    .find(|it| it.rule == breaks && it.layer != PLATFORM)
                {
                    Some(fault) => (Status::Passed, format!("caught: {}", fault.message)),
                    None => (
                        Status::Failed,
                        "the bad init was not caught, so no pass here can be trusted".into(),
                    ),
                }
            }
            (_, Some(fault)) => (
                Status::Failed,
                format!("{}: {}", fault.layer, fault.message),
            ),
            (_, None) => (Status::Passed, String::new()),
        };
        Self {
            faults,
            evidence,
            ..Self::new(scenario, result, summary)
        }
    }

    /// Each fault with its layer, and then the timeline.
    fn story(&self) -> String {
        let mut story = String::new();
        for Fault { layer, message, .. } in &self.faults {
            let _ = writeln!(story, "  at fault: {layer}: {message}");
        }
        for step in &self.evidence.timeline {
            let details = step.details.iter().filter(|(_, value)| !value.is_null());
            let details: String = details
                .map(|(name, value)| format!(" {name}={value}"))
                .collect();
            let _ = writeln!(
                story,
                "  {:+8.3}s  {:<15}  {}{details}",
                step.time, step.actor, step.event
            );
        }
        story
    }
}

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
        let platform_grace_seconds = PLATFORM_GRACE_SECONDS;
        Self {
            version: 1,
            driver,
            entrypoint,
            deadline_seconds,
            platform_grace_seconds,
            scenarios,
        }
    }

    fn count(&self, status: Status) -> usize {
        self.scenarios
            .iter()
            .filter(|outcome| outcome.result == status)
            .count()
    }

    pub fn exit_code(&self) -> ExitCode {
        match [Status::Error, Status::Failed, Status::Passed].map(|status| self.count(status)) {
            [0, 0, passed] if passed > 0 => ExitCode::SUCCESS,
            [0, failed, _] if failed > 0 => ExitCode::FAILURE,
            _ => ExitCode::from(2),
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
                self.scenarios
                    .iter()
                    .try_for_each(|it| write_test_case(xml, &suite, it))
            })
            .map(drop)
    }
}

fn write_test_case(xml: &mut Writer<&File>, suite: &str, outcome: &Outcome) -> io::Result<()> {
    let time = format!(
        "{:.3}",
        outcome
            .evidence
            .timeline
            .last()
            .map_or(0.0, |step| step.time)
    );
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
            .write_text_content(BytesText::new(&outcome.story()))
            .map(drop)
    };
    case.write_inner_content(explain).map(drop)
}

impl fmt::Display for Results {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        for outcome in self
            .scenarios
            .iter()
            .filter(|outcome| outcome.result == Status::Failed)
        {
            writeln!(out, "{} failed\n{}", outcome.scenario, outcome.story())?;
        }
        let mut row = |[scenario, result, gone, status, note]: [&str; 5]| {
            writeln!(
                out,
                "{}",
                format!("{scenario:<20} {result:<7} {gone:>7} {status:>6}  {note}").trim_end()
            )
        };
        row(["SCENARIO", "RESULT", "GONE IN", "STATUS", ""])?;
        for Outcome {
            scenario,
            result,
            summary,
            evidence,
            ..
        } in &self.scenarios
        {
            let result = match result {
                Status::Passed => "passed",
                Status::Failed => "FAILED",
                Status::Skipped => "skipped",
                Status::Error => "ERROR",
            };
            let gone = evidence
                .seconds
                .map_or("-".into(), |seconds| format!("{seconds:.1} s"));
            let status = evidence
                .exit_status
                .map_or("-".into(), |status| status.to_string());
            row([scenario, result, &gone, &status, summary])?;
        }
        let [passed, failed, skipped, errors] = [
            Status::Passed,
            Status::Failed,
            Status::Skipped,
            Status::Error,
        ]
        .map(|status| self.count(status));
        let (subject, driver) = (
            self.entrypoint.as_deref().unwrap_or("boundary"),
            self.driver,
        );
        writeln!(
            out,
            "\n`{subject}` on {driver}: {passed} passed, {failed} failed, {skipped} skipped, {errors} in error"
        )
    }
}

pub struct Files {
    json: File,
    junit: File,
}

impl Files {
    /// Empties both files, so that an older run's pass is never taken for this one's.
    pub fn claim(folder: &Path, driver: Platform) -> Result<Self> {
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
