//! Compares today's JSON with the release's. Today's may have more, and may lose or change nothing.

use serde_json::Value;

/// The ends of the paths whose values differ between runs or machines. Only their type is compared.
const VARYING: [&str; 22] = [
    "seconds",
    ".time",
    ".detail",
    "reason",
    ".error",
    ".max_rss_bytes",
    ".leftover_count",
    ".leftovers.name",
    ".limits.memory",
    ".limits.cpu_time",
    ".sandbox.layers",
    ".checks.ok",
    ".state",
    ".processes.pid",
    ".processes.parent",
    ".processes.name",
    ".processes.command",
    "events.jsonl.processes",
    ".commands.id",
    ".commands.command",
    ".jobs.command",
    "doctor.json.containment",
];

/// Parses a JSON file, or a file of JSON lines, into an array of its values.
pub(crate) fn parse(text: &str) -> Value {
    let values = serde_json::Deserializer::from_str(text).into_iter::<Value>();
    values.map(|value| value.expect("valid JSON")).collect()
}

/// Checks today's text against the stored sample with this name.
#[track_caller]
pub(crate) fn assert_superset(name: &str, today: &str, released: &str) {
    if let Err(difference) = compare(name, &parse(today), &parse(released)) {
        panic!("{difference}\ntoday: {today}");
    }
}

fn compare(path: &str, today: &Value, released: &Value) -> Result<(), String> {
    let is_compatible = match (today, released) {
        // `doctor` gives advice only for a check that fails on this machine.
        _ if path.ends_with(".checks.advice") => today.is_null() || today.is_string(),
        _ if VARYING.iter().any(|end| path.ends_with(end)) => type_of(today) == type_of(released),
        (Value::Object(today), Value::Object(released)) => {
            for (key, value) in released {
                let path = format!("{path}.{key}");
                let Some(todays_value) = today.get(key) else {
                    return Err(format!("{path} is missing"));
                };
                compare(&path, todays_value, value)?;
            }
            true
        }
        (Value::Array(today), Value::Array(released)) => {
            for element in released {
                find_match(path, today, element)?;
            }
            true
        }
        _ => today == released,
    };
    if is_compatible {
        Ok(())
    } else {
        Err(format!("{path} is {today}, and was {released}"))
    }
}

fn find_match(path: &str, candidates: &[Value], released: &Value) -> Result<(), String> {
    let mut differences = Vec::new();
    for candidate in candidates {
        match compare(path, candidate, released) {
            Ok(()) => return Ok(()),
            Err(difference) => differences.push(difference),
        }
    }
    Err(format!(
        "nothing in {path} matches {released}: {}",
        differences.join("; ")
    ))
}

fn type_of(value: &Value) -> &'static str {
    match value {
        Value::Null => "null",
        Value::Bool(_) => "boolean",
        Value::Number(number) if number.is_f64() => "float",
        Value::Number(_) => "integer",
        Value::String(_) => "string",
        Value::Array(_) => "array",
        Value::Object(_) => "object",
    }
}

#[test]
fn only_additions_and_varying_values_pass() {
    let released = parse(r#"{"cause":"exited","job":null,"wall_seconds":0.5}"#);
    let passes = |today| compare("report", &parse(today), &released).is_ok();
    assert!(passes(
        r#"{"cause":"exited","job":null,"wall_seconds":9.0,"new":1}"#
    ));
    for today in [
        r#"{"cause":"exited","wall_seconds":0.5}"#,
        r#"{"cause":"Exited","job":null,"wall_seconds":0.5}"#,
        r#"{"cause":"exited","job":null,"wall_seconds":"0.5"}"#,
        "",
    ] {
        assert!(!passes(today), "{today}");
    }
}
