//! Declares the sandbox's options once, for the flags, the policy file and its JSON Schema.
//!
//! A new option is a field of [`SandboxPolicy`] and its meaning in [`SandboxPolicy::into_config`].
//! The field's name is the flag and the file's key, its doc comment is the help and the schema's
//! description, and its type decides the rest (see [`super::option_types`]).

use std::collections::BTreeMap;
use std::path::PathBuf;

use boundary_gateway::{HostPort, Publish, Rule};
use boundary_report::SandboxMode;
use boundary_sandbox::{Config, ImageRoot, Network, WorkingPaths};
use boundary_workspace::Location;
use clap::builder::{EnumValueParser, OsStringValueParser, TypedValueParser};
use clap::{Args, ValueEnum};
use serde::Deserialize;

use super::image::{ImageSource, ImageSpec};
use super::mount_option::MountOption;
use super::option_types::{OptionField, holds_no_path, options_struct};
use super::workspace_name::WorkspaceName;
use crate::error::{Result, refuse};

options_struct! {
    // This struct has no doc comment, because clap would show it as the subcommand's summary.
    #[derive(Args, Clone, Debug, Default, PartialEq, Deserialize)]
    #[command(next_help_heading = "Sandbox")]
    #[serde(default, deny_unknown_fields, rename_all = "kebab-case")]
    #[cfg_attr(feature = "assets", derive(schemars::JsonSchema), schemars(
        description = "A policy file. Relative paths start from its folder, and `~` is the \
                       caller's home."
    ))]
    pub struct SandboxPolicy {
        /// The version of this format, which is 1
        #[arg(skip)]
        pub version: Option<u32>,

        /// Only the working directory is writable; no network, no privileges, a throwaway home
        #[arg(long, value_name = "MODE", require_equals = true, value_parser = mode_parser())]
        pub sandbox: Option<Option<SandboxMode>>,

        /// Make this writable too
        #[arg(long, value_name = "PATH")]
        pub write: Vec<PathBuf>,

        /// Show this, read-only
        #[arg(long, value_name = "PATH")]
        pub read: Vec<PathBuf>,

        /// Show this as empty
        #[arg(long, value_name = "PATH")]
        pub hide: Vec<PathBuf>,

        /// Show what this glob matches as empty; it may match nothing
        #[arg(long, value_name = "GLOB")]
        pub hide_matching: Vec<PathBuf>,

        /// Make this folder writable, and keep the writes from the host
        #[arg(long, value_name = "PATH")]
        pub overlay: Vec<PathBuf>,

        /// Show a folder or file of the host at another path: writable, read-only or as an overlay
        #[arg(long, value_name = "HOST:INSIDE[:ro|:overlay]")]
        #[arg(value_parser = OsStringValueParser::new().try_map(MountOption::parse))]
        #[cfg_attr(feature = "assets", schemars(with = "Vec<String>"))]
        pub mount: Vec<MountOption>,

        /// Keep the writes on disk under this name or in this folder, for `boundary workspace`;
        /// implies --sandbox
        #[arg(long, value_name = "NAME")]
        #[cfg_attr(feature = "assets", schemars(with = "Option<String>"))]
        pub workspace: Option<WorkspaceName>,

        /// Run in this imported image, or in the archive or folder at this path; implies --sandbox
        #[arg(long, value_name = "NAME|PATH")]
        #[cfg_attr(feature = "assets", schemars(with = "Option<String>"))]
        pub image: Option<ImageSource>,

        /// Use this folder as the root; it is read-only unless there is also `--overlay /`
        #[arg(long, value_name = "DIR")]
        pub root: Option<PathBuf>,

        /// The network [default: none, or filtered with any of the next four options]
        #[arg(long, hide_possible_values = true, value_name = "none|filtered|host")]
        pub net: Option<Net>,

        /// Allow a name, *.suffix, *, an address or a range [default ports: 80,443]
        #[arg(long, value_name = "HOST[:PORTS]")]
        #[cfg_attr(feature = "assets", schemars(with = "Vec<String>"))]
        pub allow_host: Vec<Rule>,

        /// Deny this, whatever is allowed [default ports: all]
        #[arg(long, value_name = "HOST[:PORTS]")]
        #[cfg_attr(feature = "assets", schemars(with = "Vec<String>"))]
        pub deny_host: Vec<Rule>,

        /// Make a port of the sandbox reachable on the host [default: a free port of 127.0.0.1]
        #[arg(long, value_name = "[[ADDRESS:]HOSTPORT:]PORT")]
        #[cfg_attr(feature = "assets", schemars(with = "Vec<PortOrText>"))]
        pub publish: Vec<Publish>,

        /// Make a port of the host's loopback appear on the sandbox's
        #[arg(long, value_name = "[PORT:]HOSTPORT")]
        #[cfg_attr(feature = "assets", schemars(with = "Vec<PortOrText>"))]
        pub host_port: Vec<HostPort>,

        /// Set these variables
        // The flag `--env` is declared elsewhere, because it also works without a sandbox.
        #[arg(skip)]
        pub env: BTreeMap<String, String>,

        /// Pass on this variable, or those that match a pattern such as 'GITHUB_*'
        #[arg(long, value_name = "NAME")]
        pub keep_env: Vec<String>,

        /// Pass this descriptor on
        #[arg(long, value_name = "N")]
        pub keep_fd: Vec<u16>,

        /// Read these options from a TOML file; implies --sandbox
        // Once the file is loaded, this is its real path, or `None` if it was a pipe.
        #[arg(long = "policy", value_name = "FILE")]
        #[serde(skip)]
        pub policy_file: Option<PathBuf>,
    }
}

/// These flags turn the sandbox on. Every other flag of [`SandboxPolicy`] needs one of them.
const ENABLING_FLAGS: [&str; 4] = ["sandbox", "policy", "workspace", "image"];

#[derive(Clone, Copy, Debug, PartialEq, Eq, Deserialize, ValueEnum)]
#[cfg_attr(feature = "assets", derive(schemars::JsonSchema))]
#[serde(rename_all = "kebab-case")]
pub enum Net {
    /// A private loopback
    None,
    /// Only what the rules allow
    Filtered,
    /// The host's network
    Host,
}

/// A single port, or a string as the flag takes it
#[cfg(feature = "assets")]
#[derive(schemars::JsonSchema)]
#[serde(untagged)]
#[expect(dead_code, reason = "it only describes a value in the schema")]
enum PortOrText {
    Port(u16),
    Text(String),
}

holds_no_path!(Net, SandboxMode, Rule, Publish, HostPort);

/// Mirrors [`SandboxMode`], whose crate does not depend on clap.
#[derive(Clone, Copy, ValueEnum)]
enum ModeName {
    Default,
    Strict,
    BestEffort,
}

fn mode_parser() -> impl TypedValueParser<Value = SandboxMode> {
    EnumValueParser::<ModeName>::new().map(|name| match name {
        ModeName::Default => SandboxMode::Default,
        ModeName::Strict => SandboxMode::Strict,
        ModeName::BestEffort => SandboxMode::BestEffort,
    })
}

impl SandboxPolicy {
    /// Turns the flags into the policy that applies, by merging them over the file that they name.
    /// Returns `None` if they ask for no sandbox.
    pub(crate) fn resolve(mut self) -> Result<Option<Self>> {
        if let Some(path) = self.policy_file.take() {
            let mut policy = Self::load(&path)?;
            policy.merge_flags(self);
            return Ok(Some(policy));
        }
        if self.sandbox.is_some() || self.workspace.is_some() || self.image.is_some() {
            return Ok(Some(self));
        }
        if let Some(flag) = self.first_network_flag() {
            refuse!("{flag} is for a sandbox's network; add --sandbox");
        }
        if self != Self::default() {
            refuse!("{} adjust a sandbox; add --sandbox", adjusting_flags());
        }
        Ok(None)
    }

    pub(crate) fn mode(&self) -> SandboxMode {
        self.sandbox.flatten().unwrap_or(SandboxMode::Default)
    }

    /// Returns the network that applies. A rule or a port implies the filtered one.
    pub(super) fn network(&self) -> Net {
        match (self.net, self.first_network_flag()) {
            (Some(net), _) => net,
            (None, Some(_)) => Net::Filtered,
            (None, None) => Net::None,
        }
    }

    pub(super) fn first_network_flag(&self) -> Option<&'static str> {
        let flags = [
            ("--allow-host", self.allow_host.len()),
            ("--deny-host", self.deny_host.len()),
            ("--publish", self.publish.len()),
            ("--host-port", self.host_port.len()),
        ];
        let (flag, _) = flags.into_iter().find(|(_, count)| *count > 0)?;
        Some(flag)
    }

    /// Opens the writable root that the options ask for, or that the workspace already has.
    pub(crate) fn find_image(&mut self, workspace: Option<&Location>) -> Result<Option<ImageSpec>> {
        if self.image.is_some() && self.root.is_some() {
            refuse!("--image and --root both name the root; leave one out");
        }
        let real_root = self.root.as_ref().and_then(|root| root.canonicalize().ok());
        let is_root = |path: &PathBuf| {
            let real = path.canonicalize().ok();
            real == Some("/".into()) || (real.is_some() && real == real_root)
        };
        let writable_root = self
            .root
            .as_deref()
            .filter(|_| self.overlay.iter().any(is_root));
        let image = ImageSpec::find(self.image.as_ref(), writable_root, workspace)?;
        if image.is_some() {
            if self.root.is_some() && writable_root.is_none() {
                refuse!("the workspace has a writable root of its own; leave out --root");
            }
            self.overlay.retain(|path| !is_root(path));
        }
        Ok(image)
    }

    /// Gives each option its meaning for the sandbox.
    pub(crate) fn into_config(self, paths: WorkingPaths, image: Option<ImageRoot>) -> Config {
        let mode = self.mode();
        let network = match self.network() {
            Net::None => Network::Loopback,
            Net::Filtered => Network::Filtered,
            Net::Host => Network::Host,
        };
        // The pattern has no `..`, so a new option does not compile until it is handled here.
        let Self {
            version: _,
            sandbox: _,
            write,
            read,
            hide,
            hide_matching,
            overlay,
            mount,
            // `find_image` has opened it.
            image: _,
            // The launcher opens the workspace, and then fills in `workspace_folders`.
            workspace: _,
            root,
            // `network_spec` passes these to the gateway.
            net: _,
            allow_host: _,
            deny_host: _,
            publish: _,
            host_port: _,
            // `apply_sandbox_defaults` puts these two into the command's environment.
            env: _,
            keep_env: _,
            keep_fd,
            policy_file,
        } = self;
        Config {
            mode,
            write,
            read,
            hide,
            hide_matching,
            overlay,
            mounts: mount.into_iter().map(|option| option.0).collect(),
            root: root.filter(|_| image.is_none()),
            image,
            network,
            keep_fd,
            policy_file,
            paths,
            workspace_folders: None,
        }
    }
}

/// Lists in prose the flags that need a sandbox. Flags with the same first word are listed as one,
/// such as `--keep-*`.
fn adjusting_flags() -> String {
    let command = SandboxPolicy::augment_args(clap::Command::new("sandbox"));
    let names: Vec<&str> = command
        .get_arguments()
        .filter_map(clap::Arg::get_long)
        .filter(|name| !ENABLING_FLAGS.contains(name))
        .collect();
    let family_size = |word: &str| {
        let prefix = format!("{word}-");
        names
            .iter()
            .filter(|name| name.starts_with(&prefix))
            .count()
    };

    let mut flags = Vec::new();
    for name in &names {
        let flag = match name.split_once('-') {
            Some((word, _)) if family_size(word) > 1 => format!("--{word}-*"),
            _ => format!("--{name}"),
        };
        if !flags.contains(&flag) {
            flags.push(flag);
        }
    }
    let last = flags.pop().unwrap_or_default();
    format!("{} and {last}", flags.join(", "))
}

#[cfg(test)]
mod tests {
    use clap::FromArgMatches;

    use super::*;

    fn flags(line: &str) -> SandboxPolicy {
        let command = SandboxPolicy::augment_args(clap::Command::new("run").no_binary_name(true));
        let matches = command.try_get_matches_from(line.split_whitespace());
        SandboxPolicy::from_arg_matches(&matches.unwrap()).unwrap()
    }

    fn merged(file: &str, line: &str) -> SandboxPolicy {
        let mut policy = SandboxPolicy::parse(file).unwrap();
        policy.merge_flags(flags(line));
        policy
    }

    #[test]
    fn flags_add_to_lists_and_replace_single_values() {
        let file = "write = ['a']\nnet = 'host'\nroot = 'r'";
        let policy = merged(file, "--write b --net none");
        assert_eq!(policy.write, ["a", "b"].map(PathBuf::from));
        assert_eq!(policy.net, Some(Net::None));
        assert_eq!(policy.root, Some("r".into()));
    }

    #[test]
    fn only_a_named_mode_replaces_the_mode_of_the_file() {
        for (line, mode) in [
            ("", SandboxMode::Strict),
            ("--sandbox", SandboxMode::Strict),
            ("--sandbox=default", SandboxMode::Default),
        ] {
            assert_eq!(merged("sandbox = 'strict'", line).mode(), mode, "{line}");
        }
    }

    #[test]
    fn an_option_without_a_sandbox_is_refused() {
        assert_eq!(flags("").resolve().unwrap(), None);
        let message = flags("--keep-fd 3").resolve().unwrap_err().to_string();
        assert!(message.starts_with("--write, --read, "), "{message}");
        assert_eq!(message.matches("--keep-").count(), 1, "{message}");
        assert!(!message.contains("--policy"), "{message}");
        let message = flags("--publish 3000").resolve().unwrap_err().to_string();
        assert!(message.starts_with("--publish "), "{message}");
        assert!(message.ends_with("add --sandbox"), "{message}");
    }
}
