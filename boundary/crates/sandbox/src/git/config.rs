//! Reads the simple settings of a git configuration file.

/// One `key = value` line. Git ignores the case of sections and keys, so they are in lower case.
pub(super) struct Setting<'a> {
    pub(super) section: String,
    pub(super) key: String,
    /// The value as it is written, with any quotes and trailing comment.
    pub(super) value: &'a str,
}

impl Setting<'_> {
    pub(super) fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.key == key
    }
}

/// Returns the settings that fit on one line. It does not follow includes.
pub(super) fn settings(config: &str) -> Vec<Setting<'_>> {
    let mut settings = Vec::new();
    let mut section = String::new();
    for line in config.lines() {
        let mut line = line.trim();
        // A setting may follow its section's header on the same line.
        if let Some(header) = line.strip_prefix('[')
            && let Some((name, rest)) = header.split_once(']')
        {
            section = name.to_ascii_lowercase();
            line = rest;
        }
        let is_continued = line.ends_with('\\');
        if !is_continued && let Some((key, value)) = line.split_once('=') {
            settings.push(Setting {
                section: section.clone(),
                key: key.trim().to_ascii_lowercase(),
                value: value.trim(),
            });
        }
    }
    settings
}
