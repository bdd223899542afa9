//! Checks that the published schemas match the types, and that both accept the released samples.

use std::fs;
use std::path::Path;

use boundary::Report;
use boundary::assets::{EventRecord, schemas};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::Value;

fn read(path: &str) -> String {
    fs::read_to_string(Path::new(env!("CARGO_MANIFEST_DIR")).join(path)).unwrap()
}

fn read_released(name: &str) -> String {
    read(&format!("../tests/compatibility/0.1.0/{name}"))
}

fn assert_valid(value: &Value, format: &str) {
    const URL: &str = "file:///schema.json";
    let schema = serde_json::from_str(&read(&format!("schemas/{format}.schema.json"))).unwrap();
    let mut compiler = boon::Compiler::new();
    compiler.add_resource(URL, schema).unwrap();
    let mut compiled = boon::Schemas::new();
    let index = compiler.compile(URL, &mut compiled).unwrap();
    if let Err(error) = compiled.validate(value, index) {
        panic!("{error:#}");
    }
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
        assert_valid(&stored, format);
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
    assert_valid(&policy, "policy");
}
