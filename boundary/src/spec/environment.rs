//! Chooses which of the caller's variables enter a sandbox.

use std::ffi::CString;

use boundary_sandbox::add_git_settings;
use boundary_supervisor::workload::value_of;

/// A command needs these to find its tools and to use the user's language. None is a secret.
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
];

/// Returns the entries of `environment` that are allowed by default or named in `kept`.
pub(super) fn allowed_variables(environment: &[CString], kept: &[String]) -> Vec<CString> {
    let mut names = [ALLOWED, GIT, LOCALE].concat();
    names.extend(kept.iter().map(String::as_str));
    let is_allowed = |entry: &&CString| {
        names
            .iter()
            .any(|name| value_of(entry, name.as_bytes()).is_some())
    };
    let mut allowed: Vec<_> = environment.iter().filter(is_allowed).cloned().collect();
    add_git_settings(&mut allowed);
    allowed
}
