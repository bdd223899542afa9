//! The name under which the store knows an image.

use std::fmt;
use std::path::Path;

use crate::error::{Result, refuse};

const MAX_LENGTH: usize = 255;

/// A name such as `task` or `team/task:v2`, or the real path of an archive that is run directly.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct ImageName(String);

impl ImageName {
    /// Checks a name, and drops the parts that container engines add to a short one.
    pub fn parse(text: &str) -> Result<Self> {
        let is_allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"._-:/@+".contains(&byte);
        let is_valid = |name: &str| {
            name.len() <= MAX_LENGTH
                && name.starts_with(|first: char| first.is_ascii_alphanumeric())
                && name.bytes().all(is_allowed)
        };
        if !is_valid(text) || !is_valid(shorten(text)) {
            refuse!(
                "{text:?} cannot name an image; use up to {MAX_LENGTH} letters, digits and \
                 `._-:/@+`, starting with a letter or a digit"
            );
        }
        Ok(Self(shorten(text).into()))
    }

    /// `path` must be absolute, so that it differs from every other name.
    pub fn of_archive(path: &Path) -> Self {
        Self(path.to_string_lossy().into())
    }

    pub fn as_str(&self) -> &str {
        &self.0
    }
}

/// The result has nothing left to drop, so that a name which `list` shows always finds its image.
fn shorten(mut name: &str) -> &str {
    while shorten_once(name) != name {
        name = shorten_once(name);
    }
    name
}

fn shorten_once(name: &str) -> &str {
    let name = name.strip_suffix(":latest").unwrap_or(name);
    match name.split_once('/') {
        Some(("localhost", rest)) => rest,
        Some((registry, rest)) if registry.contains('.') => {
            rest.strip_prefix("library/").unwrap_or(name)
        }
        _ => name,
    }
}

impl fmt::Display for ImageName {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn what_an_engine_adds_to_a_name_is_dropped() {
        for (given, expected) in [
            ("task:latest", "task"),
            ("localhost/task:v2", "task:v2"),
            ("localhost/example.org/library/task:latest", "task"),
            ("example.org/library/task:latest", "task"),
            ("example.org/team/task", "example.org/team/task"),
            ("team/library/task", "team/library/task"),
        ] {
            assert_eq!(ImageName::parse(given).unwrap().as_str(), expected);
        }
    }

    #[test]
    fn a_name_never_looks_like_a_path_or_an_option() {
        for bad in ["", "/a", "./a", "-a", "a b", "a\x1b", "localhost//etc"] {
            assert!(ImageName::parse(bad).is_err(), "{bad:?}");
        }
    }
}
