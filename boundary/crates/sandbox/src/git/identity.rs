//! Copies the user's git identity into the sandbox's home.

use std::path::Path;

use super::config::ConfigFile;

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
    let mut identity = Vec::new();
    for file in CONFIG_FILES {
        for setting in ConfigFile::read(&home.join(file), home).own_settings() {
            let (section, key) = (setting.section.as_str(), setting.key.as_str());
            if COPIED_SETTINGS.contains(&(section, key)) {
                setting.write_to(&mut identity);
            }
        }
    }
    String::from_utf8_lossy(&identity).into()
}
