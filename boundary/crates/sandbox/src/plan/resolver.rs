//! Plans the files that send every lookup in a filtered network to its gateway.

use std::net::IpAddr;
use std::os::fd::AsRawFd;
use std::path::{Path, PathBuf};

use rustix::fs::{self, AtFlags, Mode, OFlags, ResolveFlags, StatxAttributes, StatxFlags};

use crate::layout::{Layout, Overlay, Purpose, View};
use crate::loopback::HOST_IPV4;

const ETC: &str = "/etc";

/// The gateway applies the host's search domains itself, and has asked every server by the time it
/// reports a failure.
const RESOLV_CONF: &str = "nameserver 127.0.0.1\noptions edns0\n";
/// Without this, resolvers search the domain of the host's own name. With it, they repeat each
/// lookup that has failed, so it is left out if that name has no domain.
const NO_SEARCH_DOMAIN: &str = "search .\n";

/// Adds the files. This must follow every entry that hides or grants a path.
pub(super) fn add_entries(layout: &mut Layout, root: Option<&Path>) {
    let system = rustix::system::uname();
    let host = system.nodename().to_string_lossy();
    if let Some(path) = real_path("/etc/resolv.conf", root) {
        if root.is_none() && may_be_replaced(&path) {
            detach_etc_from_host(layout);
        }
        put_file(layout, path, resolv_conf(&host).into());
    }
    // Another root's own hosts file says nothing about the host.
    if root.is_none()
        && let Some(path) = real_path("/etc/hosts", None)
    {
        let hosts = std::fs::read(&path).unwrap_or_default();
        put_file(
            layout,
            path,
            local_entries(&String::from_utf8_lossy(&hosts), &host).into(),
        );
    }
}

/// Returns the text of `/etc/resolv.conf` on a host of this name.
pub(super) fn resolv_conf(host: &str) -> String {
    let mut text = String::from(RESOLV_CONF);
    if host.contains('.') {
        text += NO_SEARCH_DOMAIN;
    }
    text
}

/// Returns whether the host can rename another file over this one in `/etc`. In a container it is a
/// mount point, and under systemd-resolved it is elsewhere.
fn may_be_replaced(path: &Path) -> bool {
    let is_mount_point =
        |file: fs::Statx| file.stx_attributes.contains(StatxAttributes::MOUNT_ROOT);
    path.starts_with(ETC)
        && !fs::statx(fs::CWD, path, AtFlags::empty(), StatxFlags::empty())
            .is_ok_and(is_mount_point)
}

/// Shows `/etc` through a read-only overlay. A network manager replaces `resolv.conf` whenever the
/// host joins a network, and the kernel then removes a mount that is on the host's own file.
fn detach_etc_from_host(layout: &mut Layout) {
    if layout.view_of(Path::new(ETC)).is_none() {
        layout.add(ETC, View::Overlay(Overlay::new(ETC, Purpose::Detaching)));
        layout.add(ETC, View::Sealed);
    }
}

/// Returns the path in the sandbox to which this one leads, if the file exists.
fn real_path(path: &str, root: Option<&Path>) -> Option<PathBuf> {
    let Some(root) = root else {
        return Path::new(path).canonicalize().ok();
    };
    let flags = OFlags::PATH | OFlags::CLOEXEC;
    let folder = fs::open(root, flags, Mode::empty()).ok()?;
    let file = fs::openat2(folder, path, flags, Mode::empty(), ResolveFlags::IN_ROOT).ok()?;
    let on_host = std::fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd())).ok()?;
    Some(Path::new("/").join(on_host.strip_prefix(root).ok()?))
}

fn put_file(layout: &mut Layout, path: PathBuf, text: Vec<u8>) {
    match layout.view_of(&path) {
        Some(View::Hidden) => {}
        // The file of systemd-resolved is in `/run`, which is replaced.
        Some(view) if view.is_tmpfs() => layout.add(path, View::File(text)),
        _ => layout.add(path, View::Replaced(text)),
    }
}

/// Keeps the entries of a hosts file that do not lead out of the sandbox. The gateway must see the
/// lookups of the others, since it knows a connection's name only from its lookup.
pub(super) fn local_entries(hosts: &str, own_name: &str) -> String {
    let mut kept = String::from("127.0.0.1 localhost\n");
    let mut has_own_name = false;
    for line in hosts.lines() {
        let entry = line.split('#').next().unwrap_or_default().trim();
        let Some((address, names)) = entry.split_once([' ', '\t']) else {
            continue;
        };
        let is_own = names
            .split_whitespace()
            .any(|name| name.eq_ignore_ascii_case(own_name));
        has_own_name |= is_own;
        if address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
            kept += &format!("{address} {names}\n");
        } else if is_own {
            kept += &format!("{HOST_IPV4} {names}\n");
        }
    }
    if !has_own_name && own_name.bytes().all(|byte| byte.is_ascii_graphic()) {
        kept += &format!("{HOST_IPV4} {own_name}\n");
    }
    kept
}
