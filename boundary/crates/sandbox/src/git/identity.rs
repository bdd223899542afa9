//! Copies the user's git identity into the sandbox's home.

use std::path::Path;

use super::config::{Setting, settings};

/// The user's configuration files, relative to the home, in the order in which git reads them.
const CONFIG_FILES: [&str; 2] = [".config/git/config", ".gitconfig"];

/// The sections and keys that a commit needs. The rest of a configuration can hold tokens.
const COPIED_SETTINGS: [(&str, &str); 4] = [
    ("user", "name"),
    ("user", "email"),
    ("init", "defaultbranch"),
    ("safe", "directory"),
];

/// Returns the text of the `.gitconfig` for the sandbox, given the real home.
pub(crate) fn identity_config(home: &Path) -> String {
    let mut identity = String::new();
    for file in CONFIG_FILES {
        let config = std::fs::read_to_string(home.join(file)).unwrap_or_default();
        for Setting {
            section,
            key,
            value,
        } in settings(&config)
        {
            if COPIED_SETTINGS.contains(&(section.as_str(), key.as_str())) {
                identity += &format!("[{section}]\n\t{key} = {value}\n");
            }
        }
    }
    identity
}
