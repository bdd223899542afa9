//! Checks that the published schemas match the types, and that both accept what the released
//! version wrote and what a later one may write.

use std::fs;
use std::path::Path;

use boundary::assets::{EventRecord, schemas};
use boundary::{Cause, Enforcement, Report, SandboxLayer};
use boundary_report::event::{Layer, LogEvent};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn read_released(name: &str) -> String {
    read(&format!("../tests/compatibility/0.1.0/{name}"))
}

fn validate(value: &Value, format: &str) -> Result<(), String> {
    const URL: &str = "file:///schema.json";
    let schema = serde_json::from_str(&read(&format!("schemas/{format}.schema.json"))).unwrap();
    let mut compiler = boon::Compiler::new();
    compiler.add_resource(URL, schema).unwrap();
    let mut compiled = boon::Schemas::new();
    let index = compiler.compile(URL, &mut compiled).unwrap();
    compiled
        .validate(value, index)
        .map_err(|error| format!("{error:#}"))
}

/// Checks that the document fits the schema, and returns it as a `T`.
fn parse_valid<T: DeserializeOwned>(document: &Value, format: &str) -> T {
    validate(document, format).unwrap();
    serde_json::from_str(&document.to_string()).unwrap()
}

fn released_report() -> Value {
    serde_json::from_str(&read_released("samples/state/report.json")).unwrap()
}

/// Later versions may add fields, and may lose or change none.
fn assert_contains(whole: &Value, part: &Value) {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => {
            for (key, value) in part {
                assert_contains(&whole[key], value);
            }
        }
        (Value::Array(whole), Value::Array(part)) => {
            assert_eq!(whole.len(), part.len());
            for (element, value) in whole.iter().zip(part) {
                assert_contains(element, value);
            }
        }
        _ => assert_eq!(whole, part),
    }
}

/// Checks that each line of the sample fits the schema, and loses nothing on its way through `T`.
fn assert_opens_whole<T: Serialize + DeserializeOwned>(sample: &str, format: &str) {
    let text = read_released(sample);
    assert!(!text.is_empty());
    for line in text.lines() {
        let stored: Value = serde_json::from_str(line).unwrap();
        let typed: T = serde_json::from_str(line).unwrap();
        assert_contains(&serde_json::to_value(&typed).unwrap(), &stored);
        validate(&stored, format).unwrap();
    }
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    let cure = "cargo run -p boundary-runtime --example assets -- schemas boundary/schemas";
    for (name, schema) in schemas() {
        let published = read(&format!("schemas/{name}"));
        assert!(published == schema, "{name} is out of date; run: {cure}");
    }
}

#[test]
fn the_released_reports_open_whole() {
    assert_opens_whole::<Report>("samples/reports.jsonl", "report");
    assert_opens_whole::<Report>("samples/state/report.json", "report");
    assert_opens_whole::<Report>("samples/state/jobs/1.json", "report");
}

#[test]
fn the_released_event_logs_open_whole() {
    assert_opens_whole::<EventRecord>("samples/events.jsonl", "event");
    assert_opens_whole::<EventRecord>("samples/state/events.jsonl", "event");
}

/// The `compatibility` suite checks what each key does.
#[test]
fn the_released_policy_fits_the_schema() {
    let policy = toml::from_str(&read_released("policy.toml")).unwrap();
    validate(&policy, "policy").unwrap();
}

#[test]
fn a_later_report_opens_with_its_new_names_as_unknown() {
    let mut later = released_report();
    later["cause"] = json!("later_cause");
    later["exit_status"] = json!(124);
    later["later_field"] = json!({"list": [1]});
    later["limits"] = json!({"memory": "later_means", "pids": "cgroup", "later_limit": "cgroup"});
    later["sandbox"] = json!({
        "mode": "strict",
        "layers": ["later_layer", "files"],
        "missing": [{"layer": "another_layer", "reason": "refused", "later_field": 1}],
    });

    let report: Report = parse_valid(&later, "report");
    assert_eq!((report.cause, report.exit_status), (Cause::Unknown, 124));
    assert!(!report.success() && !report.timed_out());
    assert_eq!(report.cause.to_string(), "unknown");
    let limits = report.limits.unwrap();
    assert_eq!(limits.memory, Some(Enforcement::Unknown));
    assert_eq!(limits.pids, Some(Enforcement::Cgroup));
    let sandbox = report.sandbox.as_ref().unwrap();
    assert_eq!(sandbox.layers, [SandboxLayer::Unknown, SandboxLayer::Files]);
    assert_eq!(sandbox.missing[0].layer, SandboxLayer::Unknown);

    // A client writes out again the report that a later boundary sent it.
    let rewritten = serde_json::to_value(&report).unwrap();
    assert_eq!(parse_valid::<Report>(&rewritten, "report"), report);
}

#[test]
fn a_later_event_opens_with_its_new_names_as_unknown() {
    let mut line = json!({"version": 1, "time": 1.5, "layer": "later_layer"});
    line["event"] = json!("later_event");
    line["cause"] = json!("later_cause");
    line["later_field"] = json!({"list": [1]});
    let record: EventRecord = parse_valid(&line, "event");
    assert_eq!(
        (record.layer, record.entry),
        (Layer::Unknown, LogEvent::Unknown)
    );

    line["event"] = json!("stop_requested");
    let record: EventRecord = parse_valid(&line, "event");
    let cause = Cause::Unknown;
    assert_eq!(record.entry, LogEvent::StopRequested { cause });
}

#[test]
fn a_malformed_document_does_not_pass_for_a_later_one() {
    for (field, value) in [("cause", json!(7)), ("containment", json!("later_kind"))] {
        let mut report = released_report();
        report[field] = value;
        assert!(validate(&report, "report").is_err(), "{field}");
        assert!(serde_json::from_value::<Report>(report).is_err(), "{field}");
    }

    let mut no_cause = json!({"version": 1, "time": 1.5, "layer": "boundary"});
    no_cause["event"] = json!("stop_requested");
    assert!(validate(&no_cause, "event").is_err());
    assert!(serde_json::from_value::<EventRecord>(no_cause).is_err());
}
