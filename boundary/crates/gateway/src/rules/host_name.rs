//! A host's name, in the one spelling that rules compare.

use std::fmt;
use std::str::FromStr;

use super::SyntaxError;

const MAX_NAME_LENGTH: usize = 253;
const MAX_LABEL_LENGTH: usize = 63;

/// A name in lower case, with no dot at its end.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) struct HostName(String);

impl HostName {
    pub(crate) fn as_str(&self) -> &str {
        &self.0
    }

    /// Returns whether this name has more labels in front of `suffix`.
    pub(crate) fn is_below(&self, suffix: &str) -> bool {
        let front = self.0.strip_suffix(suffix);
        front.is_some_and(|front| front.ends_with('.'))
    }

    /// Returns whether the name stands for the loopback of whoever uses it.
    pub(crate) fn is_localhost(&self) -> bool {
        self.0 == "localhost" || self.is_below("localhost")
    }

    pub(crate) fn dots(&self) -> usize {
        self.0.matches('.').count()
    }
}

impl FromStr for HostName {
    type Err = SyntaxError;

    fn from_str(text: &str) -> Result<Self, SyntaxError> {
        let name = text.strip_suffix('.').unwrap_or(text);
        if !name.is_ascii() {
            return Err(SyntaxError::new(
                "write the name in ASCII, and an international one in its xn-- form",
            ));
        }
        if name.len() > MAX_NAME_LENGTH {
            return Err(SyntaxError::new("a name has at most 253 characters"));
        }
        for label in name.split('.') {
            let has_valid_characters = label
                .bytes()
                .all(|byte| byte.is_ascii_alphanumeric() || byte == b'-' || byte == b'_');
            if label.is_empty() || label.len() > MAX_LABEL_LENGTH || !has_valid_characters {
                return Err(SyntaxError::new(
                    "write a name like example.org, with 1 to 63 letters, digits or hyphens \
                     between the dots",
                ));
            }
        }
        let name = name.to_ascii_lowercase();
        if ends_in_number(&name) {
            return Err(SyntaxError::new(
                "write an address in full, like 192.0.2.1, and a port after a host, like \
                 example.org:22",
            ));
        }
        Ok(Self(name))
    }
}

/// A proxy or a resolver would take such a name for an address, as it does `0x7f.1`.
fn ends_in_number(name: &str) -> bool {
    let last_label = name.rsplit('.').next().unwrap_or(name);
    match last_label.strip_prefix("0x") {
        Some(digits) => digits.bytes().all(|byte| byte.is_ascii_hexdigit()),
        None => last_label.bytes().all(|byte| byte.is_ascii_digit()),
    }
}

impl fmt::Display for HostName {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        out.write_str(&self.0)
    }
}
