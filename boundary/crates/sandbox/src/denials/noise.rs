//! Lists the paths that programs try as a matter of course, and do well without.

use std::path::{Path, PathBuf};

/// The C library and its modules ask the host's services here.
const SYSTEM_SERVICES: &[&str] = &[
    "/dev/log",
    "/run/dbus",
    "/run/nscd",
    "/run/systemd",
    "/run/utmp",
    "/var/run/dbus",
    "/var/run/nscd",
    "/var/run/utmp",
];

/// Shells and terminals read these in the home. Git's settings are shown in another way.
const IN_THE_HOME: &[&str] = &[
    ".Xauthority",
    ".bash_history",
    ".bash_login",
    ".bash_logout",
    ".bash_profile",
    ".bashrc",
    ".config/git/config",
    ".git",
    ".gitconfig",
    ".inputrc",
    ".lesshst",
    ".node_repl_history",
    ".profile",
    ".python_history",
    ".terminfo",
    ".viminfo",
    ".zprofile",
    ".zsh_history",
    ".zshenv",
    ".zshrc",
];

/// All programs share these folders of the home, so no single one needs all that is in them.
pub(super) const SHARED_FOLDERS: &[&str] = &[
    ".cache",
    ".config",
    ".local",
    ".local/bin",
    ".local/lib",
    ".local/share",
    ".local/state",
];

pub(super) fn is_probed_by_everything(path: &Path, homes: &[PathBuf]) -> bool {
    // Python tries to keep compiled modules beside their source.
    let is_cache = path.iter().any(|name| name == "__pycache__");
    let is_runtime_folder = path.starts_with("/run/user") && path.iter().count() <= 4;
    if is_cache || is_runtime_folder || SYSTEM_SERVICES.iter().any(|top| path.starts_with(top)) {
        return true;
    }
    let Some(in_home) = homes.iter().find_map(|home| path.strip_prefix(home).ok()) else {
        return false;
    };
    IN_THE_HOME.iter().any(|top| in_home.starts_with(top))
        || SHARED_FOLDERS
            .iter()
            .any(|shared| in_home == Path::new(shared))
}
