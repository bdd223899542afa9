//! What a sandbox allows, as flags and policy files say it.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::Read;
use std::path::{Path, PathBuf};

use boundary_report::SandboxMode;
use boundary_sys::error::Step;
use serde::Deserialize;

use crate::error::{Error, Result, refuse};

const FILE_LIMIT: u64 = 1024 * 1024;
const KEYS: [&str; 11] = [
    "version", "sandbox", "write", "read", "hide", "overlay", "root", "net", "env", "keep-env",
    "keep-fd",
];

/// A policy file. Relative paths start from its folder, and `~` is the caller's home.
#[derive(Clone, Debug, Default, PartialEq, Deserialize)]
#[cfg_attr(feature = "assets", derive(schemars::JsonSchema))]
#[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
pub struct SandboxPolicy {
    /// The version of this format, which is 1.
    pub version: Option<u32>,
    /// What happens when a layer cannot be enforced.
    pub sandbox: Option<SandboxMode>,
    /// Paths to make writable.
    pub write: Vec<PathBuf>,
    /// Paths to show, read-only.
    pub read: Vec<PathBuf>,
    /// Paths to show as empty.
    pub hide: Vec<PathBuf>,
    /// Folders to make writable, with the writes thrown away.
    pub overlay: Vec<PathBuf>,
    /// A folder to use as the root.
    pub root: Option<PathBuf>,
    /// The network.
    pub net: Option<Net>,
    /// Variables to set.
    pub env: BTreeMap<String, String>,
    /// Variables to pass on.
    pub keep_env: Vec<String>,
    /// Descriptors to pass on.
    pub keep_fd: Vec<u16>,
    /// The file that this came from, which the command must not be able to edit for its next run.
    #[serde(skip)]
    pub source: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, clap::ValueEnum)]
#[cfg_attr(feature = "assets", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Net {
    /// A private loopback
    None,
    /// The host's network
    Host,
}

impl SandboxPolicy {
    pub fn load(path: &Path) -> Result<Self> {
        let mut bytes = Vec::new();
        let read =
            File::open(path).and_then(|file| file.take(FILE_LIMIT + 1).read_to_end(&mut bytes));
        if read.step_with(|| format!("read the policy {path:?}"))? as u64 > FILE_LIMIT {
            refuse!("the policy {path:?} is larger than the limit of 1 MiB");
        }
        let Ok(text) = str::from_utf8(&bytes) else {
            refuse!("the policy {path:?} is not UTF-8; save it as UTF-8")
        };
        let mut policy = Self::parse(text)
            .map_err(|fault| Error::Refused(format!("the policy {path:?}, {fault}")))?;
        // One that came through a pipe has no folder.
        policy.source = path.canonicalize().ok().filter(|path| path.is_file());
        let folder = policy
            .source
            .as_deref()
            .and_then(Path::parent)
            .unwrap_or(Path::new("."))
            .to_owned();
        let lists = [
            &mut policy.write,
            &mut policy.read,
            &mut policy.hide,
            &mut policy.overlay,
        ];
        for path in lists.into_iter().flatten().chain(&mut policy.root) {
            *path = match path.strip_prefix("~").ok().zip(std::env::var_os("HOME")) {
                Some((rest, home)) => Path::new(&home).join(rest),
                None => folder.join(&*path),
            };
        }
        Ok(policy)
    }

    pub fn parse(text: &str) -> Result<Self, String> {
        let text = text.trim_start_matches('\u{feff}');
        let policy: Self = toml::from_str(text).map_err(|error| {
            let span = error.span().unwrap_or_default();
            let line = text
                .bytes()
                .take(span.start)
                .filter(|&byte| byte == b'\n')
                .count()
                + 1;
            match text
                .get(span)
                .filter(|_| error.message().starts_with("unknown field"))
            {
                Some(key) => format!(
                    "line {line}: there is no key {key:?}; did you mean {:?}?",
                    nearest_key(key)
                ),
                None => format!(
                    "line {line}: {}",
                    error.message().replace("a sequence", "a list in [ ]")
                ),
            }
        })?;
        let is_bad = |(name, value): &(&String, &String)| {
            name.is_empty() || name.contains(['=', '\0']) || value.contains('\0')
        };
        let lists = [&policy.write, &policy.read, &policy.hide, &policy.overlay];
        let has_empty_path = lists
            .into_iter()
            .flatten()
            .chain(&policy.root)
            .any(|path| path.as_os_str().is_empty());
        match (policy.version, policy.env.iter().find(is_bad)) {
            (Some(version @ (0 | 2..)), _) => {
                Err(format!("version {version}: this boundary reads version 1"))
            }
            (_, Some((name, _))) => Err(format!(
                "env: {name:?} cannot be a variable, with `=` in its name or NUL anywhere"
            )),
            _ if has_empty_path => Err("a path is empty; write \".\" for its folder".into()),
            _ => Ok(policy),
        }
    }

    /// Adds the lists of `flags`, and lets its single values win.
    pub fn extend(&mut self, flags: Self) {
        (self.sandbox, self.net) = (flags.sandbox.or(self.sandbox), flags.net.or(self.net));
        self.root = flags.root.or(self.root.take());
        self.write.extend(flags.write);
        self.read.extend(flags.read);
        self.hide.extend(flags.hide);
        self.overlay.extend(flags.overlay);
        self.keep_env.extend(flags.keep_env);
        self.keep_fd.extend(flags.keep_fd);
    }

    pub fn into_config(self, paths: boundary_sandbox::WorkingPaths) -> boundary_sandbox::Config {
        boundary_sandbox::Config {
            mode: self.mode(),
            write: self.write,
            read: self.read,
            hide: self.hide,
            overlay: self.overlay,
            root: self.root,
            has_host_network: self.net == Some(Net::Host),
            keep_fd: self.keep_fd,
            policy_file: self.source,
            paths,
        }
    }

    pub fn mode(&self) -> SandboxMode {
        self.sandbox.unwrap_or(SandboxMode::Default)
    }
}

fn nearest_key(typo: &str) -> &'static str {
    let typo: String = typo
        .trim_matches(['"', '\''])
        .to_lowercase()
        .chars()
        .take(64)
        .collect();
    KEYS.into_iter()
        .max_by(|a, b| strsim::jaro(a, &typo).total_cmp(&strsim::jaro(b, &typo)))
        .unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_typo_is_named_with_its_line_and_the_nearest_key() {
        for (typo, key) in [
            ("wrte", "write"),
            ("keep_env", "keep-env"),
            ("network", "net"),
            ("Hide", "hide"),
        ] {
            let fault =
                SandboxPolicy::parse(&format!("read = []\r\n\r\n{typo} = []\r\n")).unwrap_err();
            assert_eq!(
                fault,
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
