//! Reads the environment variables that say where git's settings are, or that hold settings.

use std::ffi::{CString, OsStr, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use super::carried::{carry, means_false};
use crate::config::Invocation;
use crate::git::config::Setting;

/// Returns the value of a variable.
type Lookup<'a> = &'a dyn Fn(&str) -> Option<OsString>;

/// What the variables of the caller or of the command tell git.
#[derive(Default)]
pub(crate) struct GitVariables {
    pub(super) global_file: Option<PathBuf>,
    pub(super) system_file: Option<PathBuf>,
    pub(super) skips_system_file: bool,
    pub(super) xdg_config_home: Option<PathBuf>,
    pub(super) template_folder: Option<PathBuf>,
    /// These come from `GIT_CONFIG_COUNT` and from an enclosing `git -c`, and override every file.
    pub(super) settings: Vec<Setting>,
}

impl GitVariables {
    pub(crate) fn of_caller() -> Self {
        Self::read(&|name| std::env::var_os(name))
    }

    /// The command finds the caller's `XDG_CONFIG_HOME` even without that variable.
    pub(super) fn of_command(command: &Invocation, caller: &Self) -> Self {
        let mut variables = Self::read(&|name| command.variable(name).map(OsString::from));
        if variables.xdg_config_home.is_none() {
            variables
                .xdg_config_home
                .clone_from(&caller.xdg_config_home);
        }
        variables
    }

    fn read(var_os: Lookup) -> Self {
        let no_system = var_os("GIT_CONFIG_NOSYSTEM").unwrap_or_default();
        Self {
            global_file: var_os("GIT_CONFIG_GLOBAL").map(PathBuf::from),
            system_file: var_os("GIT_CONFIG_SYSTEM").map(PathBuf::from),
            skips_system_file: !means_false(&no_system),
            xdg_config_home: var_os("XDG_CONFIG_HOME")
                .filter(|value| !value.is_empty())
                .map(PathBuf::from),
            template_folder: var_os("GIT_TEMPLATE_DIR").map(PathBuf::from),
            settings: read_settings(var_os),
        }
    }
}

/// Adds to a sandbox's environment the git settings that the caller has in variables, less those
/// that may hold a credential. It leaves alone a list that the user has chosen to pass on.
pub fn add_git_settings(environment: &mut Vec<CString>) {
    let is_list = |entry: &CString| {
        let prefixes = ["GIT_CONFIG_COUNT=", "GIT_CONFIG_KEY_", "GIT_CONFIG_VALUE_"];
        prefixes
            .iter()
            .any(|prefix| entry.as_bytes().starts_with(prefix.as_bytes()))
    };
    if environment.iter().any(is_list) {
        return;
    }
    let mut count = 0;
    for setting in read_settings(&|name| std::env::var_os(name)) {
        let Some(setting) = carry(&setting) else {
            continue;
        };
        let mut key = format!("GIT_CONFIG_KEY_{count}={}.", setting.section).into_bytes();
        if let Some(subsection) = setting.subsection {
            key.extend(subsection);
            key.push(b'.');
        }
        key.extend(setting.key.as_bytes());
        let mut value = OsString::from(format!("GIT_CONFIG_VALUE_{count}="));
        value.push(setting.value.unwrap_or("true".into()));
        environment.extend(CString::new(key));
        environment.extend(CString::new(value.into_vec()));
        count += 1;
    }
    if count > 0 {
        environment.extend(CString::new(format!("GIT_CONFIG_COUNT={count}")));
    }
}

fn read_settings(var_os: Lookup) -> Vec<Setting> {
    let mut settings = Vec::new();
    let count = var_os("GIT_CONFIG_COUNT").unwrap_or_default();
    for index in 0..count.to_string_lossy().trim().parse().unwrap_or(0_u32) {
        let key = var_os(&format!("GIT_CONFIG_KEY_{index}"));
        let value = var_os(&format!("GIT_CONFIG_VALUE_{index}"));
        let (Some(key), Some(value)) = (key, value) else {
            break;
        };
        settings.extend(setting(key.as_bytes(), Some(value.as_bytes())));
    }
    if let Some(parameters) = var_os("GIT_CONFIG_PARAMETERS") {
        settings.extend(parse_parameters(parameters.as_bytes()));
    }
    settings
}

/// Makes a setting from a name such as `section.key` or `section.subsection.key`.
fn setting(name: &[u8], value: Option<&[u8]>) -> Option<Setting> {
    let first_dot = name.iter().position(|&byte| byte == b'.')?;
    let last_dot = name.iter().rposition(|&byte| byte == b'.')?;
    let lower_case = |part| String::from_utf8_lossy(part).to_ascii_lowercase();
    Some(Setting {
        section: lower_case(&name[..first_dot]),
        subsection: name.get(first_dot + 1..last_dot).map(Vec::from),
        key: lower_case(&name[last_dot + 1..]),
        value: value.map(|value| OsStr::from_bytes(value).into()),
    })
}

/// Parses a list of `'name'='value'`, `'name'=` and the older `'name=value'`.
fn parse_parameters(mut rest: &[u8]) -> Vec<Setting> {
    let mut settings = Vec::new();
    while let Some(name) = take_quoted(&mut rest) {
        if let Some(after_equals) = rest.strip_prefix(b"=") {
            rest = after_equals;
            settings.extend(setting(&name, take_quoted(&mut rest).as_deref()));
        } else {
            let mut parts = name.splitn(2, |&byte| byte == b'=');
            settings.extend(setting(parts.next().unwrap_or_default(), parts.next()));
        }
        rest = rest.trim_ascii_start();
    }
    settings
}

/// Takes a word in single quotes off the text. Git writes `'` as `'\''` and `!` as `'\!'`.
fn take_quoted(rest: &mut &[u8]) -> Option<Vec<u8>> {
    let mut word = Vec::new();
    loop {
        let inside = rest.strip_prefix(b"'")?;
        let end = inside.iter().position(|&byte| byte == b'\'')?;
        word.extend(&inside[..end]);
        *rest = &inside[end + 1..];
        let [b'\\', escaped, after @ ..] = *rest else {
            return Some(word);
        };
        word.push(*escaped);
        *rest = after;
    }
}
