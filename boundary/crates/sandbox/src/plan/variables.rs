//! Reads the caller's environment variables that name paths which the sandbox must show.

use std::path::Path;

use super::toolchains::{CARGO_SECRETS, Toolchain};

/// The variables that move a toolchain, each with the names in it that can hold credentials.
const TOOLCHAIN_VARIABLES: &[(&str, &[&str])] = &[
    ("CARGO_HOME", CARGO_SECRETS),
    ("RUSTUP_HOME", &[]),
    ("PYENV_ROOT", &[]),
];

pub(super) fn relocated_toolchains() -> Vec<Toolchain> {
    let mut toolchains = Vec::new();
    for &(variable, secrets) in TOOLCHAIN_VARIABLES {
        if let Some(value) = std::env::var_os(variable)
            && let Ok(path) = Path::new(&value).canonicalize()
        {
            toolchains.push(Toolchain { path, secrets });
        }
    }
    toolchains
}
