//! Plans the system folders that every sandbox replaces: `/dev`, `/tmp` and `/run`.

use std::path::Path;

use crate::config::Config;
use crate::layout::{Layout, View};

const DEVICES: [&str; 6] = [
    "/dev/null",
    "/dev/zero",
    "/dev/full",
    "/dev/random",
    "/dev/urandom",
    "/dev/tty",
];

/// The links in `/dev`, each with its target.
const DEVICE_LINKS: [(&str, &str); 5] = [
    ("/dev/fd", "/proc/self/fd"),
    ("/dev/stdin", "/proc/self/fd/0"),
    ("/dev/stdout", "/proc/self/fd/1"),
    ("/dev/stderr", "/proc/self/fd/2"),
    ("/dev/ptmx", "pts/ptmx"),
];

pub(super) fn add_entries(layout: &mut Layout, config: &Config) {
    add_devices(layout);

    // Another root gets every one of these folders, whether or not the host has it.
    let has_own_root = config.root.is_some();
    for folder in ["/tmp", "/var/tmp"].map(Path::new) {
        if has_own_root || folder.is_dir() {
            layout.add(folder, View::SharedTmpfs);
        }
    }
    for folder in ["/run", "/var/run"].map(Path::new) {
        if (has_own_root || folder.is_dir()) && !folder.is_symlink() {
            layout.add(folder, View::ReadOnlyTmpfs);
        }
    }
    if has_own_root {
        layout.add("/proc", View::ReadOnly);
    }
}

pub(super) fn add_devices(layout: &mut Layout) {
    layout.add("/dev", View::ReadOnlyTmpfs);
    for device in DEVICES {
        if Path::new(device).exists() {
            layout.add(device, View::Device);
        }
    }
    for (link, target) in DEVICE_LINKS {
        layout.add(link, View::Link(target.into()));
    }
    layout.add("/dev/pts", View::Devpts);
    layout.add("/dev/shm", View::SharedTmpfs);
}
