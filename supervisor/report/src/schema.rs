//! Opens the JSON Schemas of the enums that can grow, so that a later release's output fits them.
//!
//! The derived schema has one alternative for each variant, and that of `Unknown` matches only the
//! word "unknown". Here it is widened to every name that no other alternative has, so a known event
//! with a missing field is still invalid.

use schemars::Schema;
use serde_json::{Value, json};

/// Opens the schema of an enum that is written as a string.
pub(crate) fn allow_later_names(schema: &mut Schema) {
    widen_unknown(schema, "");
}

/// Opens the schema of an enum that is written as an object, with its name in the field `event`.
pub(crate) fn allow_later_events(schema: &mut Schema) {
    widen_unknown(schema, "/properties/event");
}

/// `name_pointer` is the JSON Pointer from an alternative to the schema of its name.
fn widen_unknown(schema: &mut Schema, name_pointer: &str) {
    let Some(Value::Array(alternatives)) = schema.get_mut("oneOf") else {
        return;
    };
    // Serde requires the variant for other names to be the last, so the list is whole by then.
    let mut known_names = Vec::new();
    for alternative in alternatives {
        let Some(Value::Object(name_schema)) = alternative.pointer_mut(name_pointer) else {
            continue;
        };
        match name_schema.get("const") {
            Some(name) if name == "unknown" => {
                name_schema.remove("const");
                name_schema.insert("not".to_owned(), json!({ "enum": known_names }));
            }
            Some(name) => known_names.push(name.clone()),
            None => {}
        }
    }
}
