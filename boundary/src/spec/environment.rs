//! The variables that enter a sandbox.

use std::ffi::CString;

/// What it takes to find the tools, to speak the user's language and to sign a commit. None of it is a secret.
const ALLOWED: &[&str] = &[
    "PATH",
    "HOME",
    "USER",
    "LOGNAME",
    "SHELL",
    "TERM",
    "COLORTERM",
    "NO_COLOR",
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
    "GIT_AUTHOR_NAME",
    "GIT_AUTHOR_EMAIL",
    "GIT_COMMITTER_NAME",
    "GIT_COMMITTER_EMAIL",
];
/// By name, because ssh passes on any `LC_*` and people use that to carry other things.
const LOCALE: &[&str] = &[
    "LC_ALL",
    "LC_COLLATE",
    "LC_CTYPE",
    "LC_MESSAGES",
    "LC_MONETARY",
    "LC_NUMERIC",
    "LC_TIME",
];

pub fn allowed_variables(environment: &[CString], kept: &[String]) -> Vec<CString> {
    let names = || {
        ALLOWED
            .iter()
            .chain(LOCALE)
            .copied()
            .chain(kept.iter().map(String::as_str))
    };
    let is_allowed = |entry: &&CString| {
        names()
            .any(|name| boundary_supervisor::workload::value_of(entry, name.as_bytes()).is_some())
    };
    environment.iter().filter(is_allowed).cloned().collect()
}
