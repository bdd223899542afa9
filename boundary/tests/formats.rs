//! The published formats: the schemas match the types, and the files of every released version still open whole.

use std::path::{Path, PathBuf};

use boundary::assets::{EventRecord, SandboxPolicy, schemas};
use boundary::{Cause, Report};
use serde_json::Value;

fn sample(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/formats")
        .join(name)
}

/// Later versions may add fields, and may lose or change none.
fn assert_holds(whole: &Value, part: &Value) {
    match (whole, part) {
        (Value::Object(whole), Value::Object(part)) => part
            .iter()
            .for_each(|(key, value)| assert_holds(&whole[key], value)),
        _ => assert_eq!(whole, part),
    }
}

fn assert_opens_whole<T: serde::Serialize + serde::de::DeserializeOwned>(
    json: &str,
    schema: &str,
) -> T {
    let (typed, stored): (T, Value) = (
        serde_json::from_str(json).unwrap(),
        serde_json::from_str(json).unwrap(),
    );
    assert_holds(&serde_json::to_value(&typed).unwrap(), &stored);
    assert_valid(&stored, schema);
    typed
}

fn assert_valid(value: &Value, name: &str) {
    let (_, schema) = schemas()
        .into_iter()
        .find(|(file, _)| file.starts_with(name))
        .unwrap();
    let (mut compiler, mut compiled) = (boon::Compiler::new(), boon::Schemas::new());
    compiler
        .add_resource(
            "file:///schema.json",
            serde_json::from_str(&schema).unwrap(),
        )
        .unwrap();
    let index = compiler
        .compile("file:///schema.json", &mut compiled)
        .unwrap();
    compiled
        .validate(value, index)
        .unwrap_or_else(|fault| panic!("{fault:#}"));
}

#[test]
fn the_published_schemas_are_those_of_the_types() {
    for (name, schema) in schemas() {
        let published = Path::new(env!("CARGO_MANIFEST_DIR"))
            .join("schemas")
            .join(name);
        let cure =
            "run: cargo run -p boundary-runtime --example assets -- schemas boundary/schemas";
        assert!(
            std::fs::read_to_string(published).unwrap() == schema,
            "{name} is out of date; {cure}"
        );
    }
}

#[test]
fn a_version_1_report_opens_whole() {
    let report: Report = assert_opens_whole(
        &std::fs::read_to_string(sample("report-1.json")).unwrap(),
        "report",
    );
    assert_eq!(
        (report.cause, report.escalated, report.leftovers.len()),
        (Cause::Timeout, true, 1)
    );
}

#[test]
fn a_version_1_event_log_opens_whole() {
    let log = std::fs::read_to_string(sample("events-1.jsonl")).unwrap();
    let records: Vec<EventRecord> = log
        .lines()
        .map(|line| assert_opens_whole(line, "event"))
        .collect();
    assert_eq!(records.len(), 11);
}

#[test]
fn a_version_1_policy_opens_whole() {
    let text = std::fs::read_to_string(sample("policy-1.toml")).unwrap();
    assert_valid(&toml::from_str(&text).unwrap(), "policy");
    let policy = SandboxPolicy::parse(&text).unwrap();
    let paths = [&policy.write, &policy.read, &policy.hide, &policy.overlay]
        .map(|paths| paths[0].to_str().unwrap());
    assert_eq!(paths, ["out", "~/data", ".env", "/var/cache"]);
    assert_eq!(
        format!("{:?} {:?} {:?}", policy.sandbox, policy.net, policy.root),
        r#"Some(BestEffort) Some(Host) Some("rootfs")"#
    );
    assert_eq!(
        (
            policy.env["MODE"].as_str(),
            policy.keep_env[0].as_str(),
            policy.keep_fd[0]
        ),
        ("test", "https_proxy", 3)
    );
}

#[test]
fn a_version_1_state_folder_opens_whole() {
    let state = tempfile::tempdir().unwrap();
    std::fs::create_dir(state.path().join("jobs")).unwrap();
    let files = [
        ("report-1.json", "report.json"),
        ("events-1.jsonl", "events.jsonl"),
        ("report-1.json", "jobs/7.json"),
    ];
    files
        .into_iter()
        .for_each(|(from, to)| _ = std::fs::copy(sample(from), state.path().join(to)).unwrap());
    [
        ("lock", ""),
        ("jobs/7.log.1", "older\n"),
        ("jobs/7.log", "newer\n"),
    ]
    .into_iter()
    .for_each(|(name, text)| std::fs::write(state.path().join(name), text).unwrap());
    let ask = |words: &[&str]| {
        let mut command = std::process::Command::new(env!("CARGO_BIN_EXE_boundary"));
        let output = command
            .args(words)
            .arg("--state")
            .arg(state.path())
            .output()
            .unwrap();
        (
            output.status.code().unwrap(),
            String::from_utf8(output.stdout).unwrap(),
        )
    };
    assert_eq!(
        [
            ask(&["wait"]).0,
            ask(&["wait", "--job", "7"]).0,
            ask(&["status"]).0
        ],
        [124, 124, 3]
    );
    assert_eq!(ask(&["logs", "--job", "7"]).1, "older\nnewer\n");
    assert_eq!(ask(&["logs"]).1.lines().count(), 11);
}
