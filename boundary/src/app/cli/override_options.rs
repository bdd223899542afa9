//! Declares the options that change a command's directory, environment and user.

use std::collections::HashSet;
use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;

use boundary_sys::entry_point::mask_arguments;
use clap::Args;
use clap::builder::{OsStringValueParser, TypedValueParser};

use crate::spec::c_string;
use crate::spec::overrides::Overrides;

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "The command's surroundings")]
pub(super) struct OverrideOptions {
    /// Run in this directory
    #[arg(long, value_name = "DIR")]
    cwd: Option<PathBuf>,

    /// Set a variable; may be repeated
    #[arg(long, value_name = "NAME=VALUE")]
    #[arg(value_parser = OsStringValueParser::new().try_map(assignment))]
    env: Vec<CString>,

    /// Set NAME from each variable PREFIXNAME, which keeps values off the command line
    #[arg(long, value_name = "PREFIX")]
    #[arg(value_parser = OsStringValueParser::new().try_map(variable_name))]
    env_prefix: Option<CString>,

    /// Do not pass on this variable; may be repeated
    #[arg(long, value_name = "NAME")]
    #[arg(value_parser = OsStringValueParser::new().try_map(variable_name))]
    unset_env: Vec<CString>,

    /// Pass on no variable, so that the command has only those that are set
    #[arg(long)]
    clear_env: bool,

    /// Run as this user, with its groups and HOME from /etc/passwd and /etc/group
    #[arg(long, value_name = "USER[:GROUP]")]
    user: Option<String>,
}

impl OverrideOptions {
    pub(super) fn with_directory_and_user(cwd: Option<PathBuf>, user: Option<String>) -> Self {
        Self {
            cwd,
            user,
            ..Self::default()
        }
    }

    /// Gathers the overrides, and hides the values of `--env` from `ps`.
    pub(super) fn into_overrides(mut self) -> Overrides {
        mask_values(&self.env);
        let mut overrides = Overrides {
            user: self.user,
            cwd: self.cwd.map(c_string),
            unset_env: self.unset_env,
            clear_env: self.clear_env,
            ..Overrides::default()
        };
        if let Some(prefix) = &self.env_prefix {
            add_prefixed_variables(prefix.to_bytes(), &mut overrides);
        }
        overrides.env.append(&mut self.env);
        overrides
    }
}

/// Sets each variable that has the prefix under the rest of its name, and unsets the original.
fn add_prefixed_variables(prefix: &[u8], overrides: &mut Overrides) {
    for (prefixed_name, value) in std::env::vars_os() {
        let Some(name) = prefixed_name.as_bytes().strip_prefix(prefix) else {
            continue;
        };
        if !name.is_empty() {
            let entry = OsString::from_iter([OsStr::from_bytes(name), "=".as_ref(), &value]);
            overrides.env.push(c_string(entry));
        }
        overrides.unset_env.push(c_string(prefixed_name));
    }
}

/// Overwrites the values of these assignments on our command line, which every user can read and
/// every layer inherits.
fn mask_values(assignments: &[CString]) {
    if assignments.is_empty() {
        return;
    }
    let assignments: HashSet<_> = assignments.iter().map(|entry| entry.to_bytes()).collect();
    mask_arguments(|argument| {
        let assignment = argument.strip_prefix(b"--env=").unwrap_or(argument);
        if !assignments.contains(assignment) {
            return 0;
        }
        let equals_sign = assignment.iter().position(|&byte| byte == b'=');
        equals_sign.map_or(0, |index| assignment.len() - index - 1)
    });
}

fn assignment(text: OsString) -> Result<CString, &'static str> {
    match text.as_bytes().iter().position(|&byte| byte == b'=') {
        None | Some(0) => Err("write it as NAME=VALUE"),
        Some(_) => Ok(c_string(text)),
    }
}

fn variable_name(text: OsString) -> Result<CString, &'static str> {
    if text.is_empty() || text.as_bytes().contains(&b'=') {
        return Err("write a name, with no `=`");
    }
    Ok(c_string(text))
}
