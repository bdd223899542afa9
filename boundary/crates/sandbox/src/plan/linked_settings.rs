//! Completes the links that the system and the shell lead through replaced folders.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use super::reveal::{Origin, Revealer, read_start};

/// A file that a link in `/etc` leads to may be this large.
const MAX_BYTES: usize = 8 << 20;
/// Besides the entries of `/etc` itself, these are known to be generated at boot on some systems.
const DEEPER_LINKS: [&str; 3] = [
    "/etc/ssl/certs/ca-certificates.crt",
    "/etc/ssl/cert.pem",
    "/etc/pki/tls/certs/ca-bundle.crt",
];
/// The resolver's settings depend on the network, and `mtab` leads to the sandbox's own `/proc`.
const LEFT_ALONE: [&str; 2] = ["/etc/resolv.conf", "/etc/mtab"];

pub(super) fn add_entries(revealer: &mut Revealer) {
    restore_path_to_cwd(revealer);
    for link in links_in_etc() {
        // Most of these are of no use to the command, so one that stays hidden gets no warning.
        if let Some(route) = revealer.route(&link)
            && revealer.may_follow(&route, Origin::Caller)
            && (!revealer.is_replaced(&route.end) || is_public_file(&route.end))
        {
            revealer.show(&route);
        }
    }
}

/// Keeps the path valid by which the caller's shell reached the working directory. Build folders
/// and venvs have it written in them.
fn restore_path_to_cwd(revealer: &mut Revealer) {
    if let Some(given) = revealer.paths.command.variable("PWD")
        && let Some(route) = revealer.route(Path::new(given))
        && route.end == revealer.paths.cwd
    {
        revealer.restore_links(&route);
    }
}

fn links_in_etc() -> Vec<PathBuf> {
    let mut links = Vec::from(DEEPER_LINKS.map(PathBuf::from));
    links.retain(|path| path.is_symlink());
    for entry in Path::new("/etc").read_dir().into_iter().flatten().flatten() {
        if entry.file_type().is_ok_and(|kind| kind.is_symlink()) {
            links.push(entry.path());
        }
    }
    links.retain(|link| !LEFT_ALONE.iter().any(|path| link == Path::new(path)));
    links
}

/// Returns whether every user of the host can read the file, and it holds no key.
fn is_public_file(real: &Path) -> bool {
    let allows = |path: &Path, bit| path.metadata().is_ok_and(|m| m.mode() & bit != 0);
    allows(real, 0o004)
        && real.ancestors().skip(1).all(|folder| allows(folder, 0o001))
        && read_start(real, MAX_BYTES).is_some_and(|bytes| {
            bytes.len() < MAX_BYTES && !String::from_utf8_lossy(&bytes).contains("PRIVATE KEY")
        })
}
