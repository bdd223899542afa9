//! What the manual pages, completions and schemas are generated from.

pub use boundary_supervisor::journal::Record;
use schemars::schema_for;

pub use crate::cli::definition;
pub use crate::sandbox::policy::SandboxPolicy;

/// The name and the text of each JSON Schema.
pub fn schemas() -> [(&'static str, String); 3] {
    [
        ("report.schema.json", schema_for!(crate::Report)),
        ("event.schema.json", schema_for!(Record)),
        ("policy.schema.json", schema_for!(SandboxPolicy)),
    ]
    .map(|(name, schema)| {
        (
            name,
            serde_json::to_string_pretty(&schema).unwrap_or_default() + "\n",
        )
    })
}
