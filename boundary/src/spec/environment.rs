//! Chooses which of the caller's variables enter a sandbox.

use std::collections::BTreeSet;
use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;

use boundary_sandbox::{Invocation, add_git_settings, host_path_variables, name_pattern};
use boundary_supervisor::workload::Workload;

use super::c_strings::{as_path, c_string};
use super::overrides::Overrides;
use super::sandbox_policy::{Net, SandboxPolicy};
use crate::error::{Result, refuse};

/// A command needs these to find its tools and to use the user's language. None is a secret.
const ALLOWED: &[&str] = &[
    "PATH",
    "HOME",
    "PWD",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
    "FORCE_COLOR",
    "CLICOLOR",
    "CLICOLOR_FORCE",
    "COLUMNS",
    "LINES",
    "LANG",
    "LANGUAGE",
    "TZ",
    "CI",
    "CARGO_HOME",
    "RUSTUP_HOME",
    "RUSTUP_TOOLCHAIN",
    "PYENV_ROOT",
    "PYENV_VERSION",
    "VIRTUAL_ENV",
    "JAVA_HOME",
    "GOROOT",
];
/// These tell git who makes a commit and when, and where its repository and settings are.
const GIT: &[&str] = &[
    "EMAIL",
    "GIT_DIR",
    "GIT_WORK_TREE",
    "GIT_COMMON_DIR",
    "GIT_INDEX_FILE",
    "GIT_OBJECT_DIRECTORY",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES",
    "GIT_NAMESPACE",
    "GIT_CEILING_DIRECTORIES",
    "GIT_DISCOVERY_ACROSS_FILESYSTEM",
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_AUTHOR_DATE",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
    "GIT_COMMITTER_DATE",
    "GIT_CONFIG_GLOBAL",
    "GIT_CONFIG_SYSTEM",
    "GIT_CONFIG_NOSYSTEM",
    "GIT_ATTR_NOSYSTEM",
    "GIT_ATTR_SOURCE",
    "GIT_TEMPLATE_DIR",
    "GIT_DEFAULT_HASH",
    "GIT_DEFAULT_REF_FORMAT",
    "GIT_LITERAL_PATHSPECS",
    "GIT_GLOB_PATHSPECS",
    "GIT_NOGLOB_PATHSPECS",
    "GIT_ICASE_PATHSPECS",
    "GIT_NOTES_REF",
    "GIT_LFS_SKIP_SMUDGE",
];
/// The locale variables are listed by name, because ssh passes on any `LC_*` and people use that to
/// carry other things.
const LOCALE: &[&str] = &[
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
    "LC_ADDRESS",
    "LC_IDENTIFICATION",
    "LC_MEASUREMENT",
    "LC_NAME",
    "LC_PAPER",
    "LC_TELEPHONE",
];
/// Without these, a build would quietly use other versions or other settings.
const BUILD: &[&str] = &[
    "CFLAGS",
    "CXXFLAGS",
    "CPPFLAGS",
    "FFLAGS",
    "LDFLAGS",
    "LDLIBS",
    "SOURCE_DATE_EPOCH",
    "CMAKE_GENERATOR",
    "CMAKE_BUILD_TYPE",
    "CMAKE_BUILD_PARALLEL_LEVEL",
    "OMP_NUM_THREADS",
    "RUSTFLAGS",
    "RUSTDOCFLAGS",
    "RUST_BACKTRACE",
    "CARGO_BUILD_TARGET",
    "CARGO_BUILD_JOBS",
    "CARGO_INCREMENTAL",
    "CARGO_NET_OFFLINE",
    "CARGO_TERM_COLOR",
    "GOOS",
    "GOARCH",
    "GOFLAGS",
    "GOTOOLCHAIN",
    "GOWORK",
    "GO111MODULE",
    "GOEXPERIMENT",
    "GOPRIVATE",
    "GONOPROXY",
    "GONOSUMDB",
    "CGO_ENABLED",
    "CGO_CFLAGS",
    "CGO_CXXFLAGS",
    "CGO_LDFLAGS",
    "PYTHONUNBUFFERED",
    "PYTHONDONTWRITEBYTECODE",
    "PYTHONHASHSEED",
    "PYTHONUTF8",
    "PYTHONIOENCODING",
    "PYTHONWARNINGS",
    "PYTHONNOUSERSITE",
    "PIP_NO_INDEX",
    "PIP_REQUIRE_VIRTUALENV",
    "UV_OFFLINE",
    "UV_NATIVE_TLS",
    "CONDA_DEFAULT_ENV",
    "NODE_ENV",
    "NODE_OPTIONS",
    "NODE_USE_SYSTEM_CA",
    "RBENV_VERSION",
    "MISE_ENV",
];
/// These matter on the host's network. They are passed on without a user name or password.
const PROXIES: &[&str] = &[
    "http_proxy",
    "https_proxy",
    "ftp_proxy",
    "all_proxy",
    "no_proxy",
    "HTTP_PROXY",
    "HTTPS_PROXY",
    "FTP_PROXY",
    "ALL_PROXY",
    "NO_PROXY",
    "CARGO_HTTP_PROXY",
];
/// A package index can have a token anywhere in its address, so these are left out. That gets a
/// warning on the host's network, where the tool would turn to the public index.
const INDEXES: &[&str] = &[
    "PIP_INDEX_URL",
    "PIP_EXTRA_INDEX_URL",
    "UV_INDEX",
    "UV_INDEX_URL",
    "UV_DEFAULT_INDEX",
    "NPM_CONFIG_REGISTRY",
    "npm_config_registry",
    "GOPROXY",
];

/// The variables that a sandboxed command inherits.
pub(super) struct Inherited {
    pub(super) entries: Vec<CString>,
    /// Each warning comes with the name of the variable that it is about.
    warnings: Vec<(CString, String)>,
}

/// Returns the entries of `environment` that the policy keeps and, with `has_defaults`, those that
/// are allowed by default.
pub(super) fn choose(
    environment: &[CString],
    policy: &SandboxPolicy,
    has_defaults: bool,
) -> Result<Inherited> {
    let mut patterns = Vec::new();
    for kept in &policy.keep_env {
        if kept.is_empty() || kept.contains('=') {
            refuse!(
                "--keep-env {kept:?}: it takes a variable's name; to set one, use --env NAME=VALUE"
            );
        }
        match name_pattern(kept) {
            Ok(pattern) => patterns.push(pattern),
            Err(problem) => refuse!("--keep-env {kept:?}: {problem}"),
        }
    }
    let mut allowed = BTreeSet::from_iter([ALLOWED, GIT, LOCALE, BUILD].concat());
    if policy.root.is_none() {
        allowed.extend(host_path_variables());
    }
    let has_host_network = policy.net == Some(Net::Host);

    let (mut entries, mut warnings) = (Vec::new(), Vec::new());
    for entry in environment {
        let Some((name, value)) = split(entry) else {
            continue;
        };
        let name = &*name.to_string_lossy();
        let mut warn = |what: &str| {
            let warning = format!("{name} {what}; to pass it on as it is, add --keep-env {name}");
            warnings.push((c_string(name), warning));
        };
        if patterns.iter().any(|pattern| pattern.matches(name)) {
            entries.push(entry.clone());
        } else if !has_defaults {
            continue;
        } else if allowed.contains(name) {
            entries.push(entry.clone());
        } else if has_host_network && PROXIES.contains(&name) {
            let value = value.to_string_lossy();
            let address = without_login(&value);
            if address != value {
                warn("has lost its user name and password in the sandbox");
            }
            entries.push(c_string(format!("{name}={address}")));
        } else if policy.network() != Net::None && INDEXES.contains(&name) && !value.is_empty() {
            warn("is unset in the sandbox, because it can hold a token");
        }
    }
    if has_defaults {
        add_git_settings(&mut entries);
    }
    Ok(Inherited { entries, warnings })
}

impl Inherited {
    /// Gives a variable another value, if it is set.
    pub(super) fn replace_value(&mut self, name: &str, value: &OsStr) {
        for entry in &mut self.entries {
            if split(entry).is_some_and(|(found, _)| found == name) {
                *entry = c_string([OsStr::new(name), value].join(OsStr::new("=")));
            }
        }
    }

    /// Describes the caller's command as it will start once `overrides` have been applied.
    pub(super) fn invocation(&self, caller: &Workload, overrides: &Overrides) -> Invocation {
        let mut invocation = Invocation {
            program: caller.argv.first().map(|word| as_path(word).into()),
            ..Invocation::default()
        };
        for (name, value) in self.entries.iter().filter_map(|entry| split(entry)) {
            if !overrides.removes_variable(&c_string(name)) {
                invocation.variables.insert(name.into(), value.into());
            }
        }
        invocation.inherited = invocation.variables.clone();
        let mut set = BTreeSet::new();
        for (name, value) in overrides.env.iter().filter_map(|entry| split(entry)) {
            invocation.variables.insert(name.into(), value.into());
            set.insert(c_string(name));
        }
        for (name, warning) in &self.warnings {
            if !set.contains(name) && !overrides.removes_variable(name) {
                invocation.warnings.push(warning.clone());
            }
        }
        invocation
    }
}

fn split(entry: &CStr) -> Option<(&OsStr, &OsStr)> {
    let mut parts = entry.to_bytes().splitn(2, |&byte| byte == b'=');
    let (name, value) = (parts.next()?, parts.next()?);
    Some((OsStr::from_bytes(name), OsStr::from_bytes(value)))
}

/// Removes the login from a proxy's address. People leave out the scheme, and do not escape `@` or
/// `/` in a password, so no parser of URLs would find all of it.
fn without_login(address: &str) -> String {
    let Some((before, host)) = address.rsplit_once('@') else {
        return address.into();
    };
    match before.split_once("://") {
        Some((scheme, _)) if scheme.chars().all(|c| c.is_ascii_alphanumeric()) => {
            format!("{scheme}://{host}")
        }
        _ => host.into(),
    }
}
