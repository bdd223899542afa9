//! Reads a [`SandboxPolicy`] from a TOML file.

use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use boundary_sys::error::Step;

use super::option_types::OptionField;
use super::sandbox_policy::SandboxPolicy;
use crate::error::{Result, refuse};

const MAX_FILE_SIZE: u64 = 1024 * 1024;
/// An unknown key is cut to this many characters, which bounds the search for the nearest key.
const MAX_TYPO_LENGTH: usize = 64;

impl SandboxPolicy {
    /// Reads a policy file. Its relative paths start from its folder, and `~` is the caller's home.
    pub(super) fn load(path: &Path) -> Result<Self> {
        let mut policy = match Self::parse(&read_text(path)?) {
            Ok(policy) => policy,
            Err(problem) => refuse!("the policy {path:?}, {problem}"),
        };
        // A policy that came through a pipe has no folder, so the working directory is used.
        let real_path = path.canonicalize().ok().filter(|path| path.is_file());
        let folder = real_path.as_deref().and_then(Path::parent);
        for path in policy.host_paths() {
            *path = anchor(path, folder.unwrap_or(Path::new(".")));
        }
        policy.policy_file = real_path;
        Ok(policy)
    }

    /// Parses and checks the text of a policy file, and leaves its paths as they are written.
    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let mut policy: Self = toml::from_str(text).map_err(|error| describe(&error, text))?;
        if let Some(version) = policy.version
            && version != 1
        {
            return Err(format!("version {version}: this boundary reads version 1"));
        }
        for (name, value) in &policy.env {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(format!(
                    "env: {name:?} cannot be a variable, with `=` in its name or NUL anywhere"
                ));
            }
        }
        for path in policy.host_paths() {
            if path.as_os_str().is_empty() {
                return Err("a path is empty; write \".\" for its folder".into());
            }
        }
        Ok(policy)
    }
}

fn read_text(path: &Path) -> Result<String> {
    let mut bytes = Vec::new();
    File::open(path)
        .and_then(|file| file.take(MAX_FILE_SIZE + 1).read_to_end(&mut bytes))
        .step_with(|| format!("read the policy {path:?}"))?;
    if bytes.len() as u64 > MAX_FILE_SIZE {
        refuse!("the policy {path:?} is larger than the limit of 1 MiB");
    }
    match String::from_utf8(bytes) {
        Ok(text) => Ok(text),
        Err(_) => refuse!("the policy {path:?} is not UTF-8; save it as UTF-8"),
    }
}

/// Expands a leading `~`, and otherwise makes a relative path start from `folder`.
fn anchor(path: &Path, folder: &Path) -> PathBuf {
    if let Ok(rest) = path.strip_prefix("~")
        && let Some(home) = std::env::var_os("HOME")
    {
        return Path::new(&home).join(rest);
    }
    folder.join(path)
}

/// Words a parse error as one line that starts with its line number.
fn describe(error: &toml::de::Error, text: &str) -> String {
    let span = error.span().unwrap_or_default();
    let before = text.bytes().take(span.start);
    let line = before.filter(|&byte| byte == b'\n').count() + 1;
    let message = error.message();
    if let Some(known_keys) = known_keys(message)
        && let Some(key) = text.get(span)
    {
        let nearest = nearest_key(key, known_keys);
        return format!("line {line}: there is no key {key:?}; did you mean {nearest:?}?");
    }
    let message = message.replace("a sequence", "a list in [ ]");
    format!("line {line}: {message}")
}

/// Takes the valid keys from serde's message about an unknown one, so that they need no list here.
fn known_keys(message: &str) -> Option<Vec<&str>> {
    let rest = message.strip_prefix("unknown field")?;
    let (_, list) = rest.rsplit_once("expected one of ")?;
    Some(list.split(", ").map(|key| key.trim_matches('`')).collect())
}

fn nearest_key<'a>(typo: &str, keys: Vec<&'a str>) -> &'a str {
    let typo = typo.trim_matches(['"', '\'']).to_lowercase();
    let typo: String = typo.chars().take(MAX_TYPO_LENGTH).collect();
    keys.into_iter()
        .max_by(|a, b| strsim::jaro(a, &typo).total_cmp(&strsim::jaro(b, &typo)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::spec::sandbox_policy::Net;

    #[test]
    fn a_typo_is_named_with_its_line_and_the_nearest_key() {
        for (typo, key) in [
            ("wrte", "write"),
            ("keep_env", "keep-env"),
            ("network", "net"),
            ("Hide", "hide"),
        ] {
            let message =
                SandboxPolicy::parse(&format!("read = []\r\n\r\n{typo} = []\r\n")).unwrap_err();
            assert_eq!(
                message,
                format!("line 3: there is no key {typo:?}; did you mean {key:?}?")
            );
        }
    }

    #[test]
    fn a_byte_order_mark_and_crlf_change_nothing() {
        let plain = SandboxPolicy::parse("net = 'host'\n[env]\nA = 'b'\n").unwrap();
        assert_eq!(plain.net, Some(Net::Host));
        assert_eq!(
            SandboxPolicy::parse("\u{feff}net = 'host'\r\n[env]\r\nA = 'b'\r\n"),
            Ok(plain)
        );
    }
}
