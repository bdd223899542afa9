//! Makes every filter a required one. Git would otherwise commit the unfiltered file if the filter
//! failed for want of something that is hidden.

use std::collections::HashMap;
use std::ffi::OsStr;

use super::carried::means_false;
use crate::git::config::{ConfigFile, Setting};

/// A filter with this command changes nothing, like one that has no command.
const NO_CHANGE: &str = "cat";

/// This holds the last setting for each pair of a filter's name and one of its keys.
pub(super) struct Filters<'a>(HashMap<(&'a [u8], &'a str), &'a Setting>);

impl<'a> Filters<'a> {
    pub(super) fn of(configs: &'a [ConfigFile]) -> Self {
        let mut settings = HashMap::new();
        for setting in configs.iter().flat_map(ConfigFile::possible_settings) {
            if let ("filter", Some(name)) = (setting.section.as_str(), &setting.subsection) {
                settings.insert((name.as_slice(), setting.key.as_str()), setting);
            }
        }
        Self(settings)
    }

    fn is_required(&self, name: &[u8]) -> bool {
        let Some(required) = self.0.get(&(name, "required")) else {
            return false;
        };
        !required.value.as_deref().is_some_and(means_false)
    }

    /// Appends to the text of a file what stands in for one setting of a filter.
    pub(super) fn write(&self, setting: &Setting, text: &mut Vec<u8>) {
        let name = setting.subsection.as_deref().unwrap_or_default();
        let has = |key| self.0.contains_key(&(name, key));
        let with = |key: &str, value: &str| Setting {
            key: key.into(),
            value: Some(value.into()),
            ..setting.clone()
        };
        let is_empty = setting.value.as_deref().is_some_and(OsStr::is_empty);
        match setting.key.as_str() {
            // Each command says for itself whether the filter is required.
            "required" if has("clean") || has("smudge") || has("process") => {}
            // This switches the whole filter off, so only the user can make that an error.
            "process" if is_empty => {
                with("required", &self.is_required(name).to_string()).write_to(text);
                setting.write_to(text);
            }
            // This switches off one direction, and the other must stay required.
            "clean" | "smudge" if is_empty && !self.is_required(name) => {
                with(&setting.key, NO_CHANGE).write_to(text);
            }
            "clean" | "smudge" | "process" => {
                with("required", "true").write_to(text);
                // A required filter needs a command for both directions.
                for direction in ["clean", "smudge"] {
                    if !has(direction) && !has("process") {
                        with(direction, NO_CHANGE).write_to(text);
                    }
                }
                setting.write_to(text);
            }
            _ => setting.write_to(text),
        }
    }
}
