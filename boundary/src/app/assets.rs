//! Exposes what the manual pages, completions and schemas are generated from.

pub use boundary_report::event::EventRecord;
use schemars::schema_for;

pub use crate::app::cli::definition;
pub use crate::spec::sandbox_policy::SandboxPolicy;

/// Returns the file name and the text of each JSON Schema.
pub fn schemas() -> [(&'static str, String); 3] {
    [
        ("report.schema.json", schema_for!(crate::Report)),
        ("event.schema.json", schema_for!(EventRecord)),
        ("policy.schema.json", schema_for!(SandboxPolicy)),
    ]
    .map(|(name, schema)| {
        let text = serde_json::to_string_pretty(&schema).unwrap_or_default();
        (name, text + "\n")
    })
}
