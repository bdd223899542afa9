//! Plans the copies of `/etc/passwd`, `/etc/group` and `/etc/hosts` that name the user and the host.
//!
//! The services that know those names on the host are out of the sandbox's reach. A file that
//! already has the name is left alone, and so costs no mount.

use std::fs::File;
use std::io::Read;
use std::net::IpAddr;
use std::path::Path;

use rustix::process::{getegid, geteuid, getgroups};

use super::getent;
use crate::config::{Config, Network};
use crate::layout::{Layout, View};
use crate::loopback::HOST_IPV4;

/// A larger file stays as it is.
const MAX_FILE_SIZE: u64 = 1024 * 1024;

/// Adds the copies. This must follow every entry that hides or grants a path.
pub(super) fn add_entries(layout: &mut Layout, config: &Config) {
    // Another root is another system, with names of its own.
    if config.root.is_some() {
        return;
    }
    let (uid, gid) = config.paths.owner.unwrap_or((geteuid(), getegid()));
    let mut gids = vec![gid.as_raw()];
    if config.paths.owner.is_none() {
        gids.extend(
            getgroups()
                .unwrap_or_default()
                .iter()
                .map(|gid| gid.as_raw()),
        );
    }
    amend(layout, "/etc/passwd", |text| {
        with_accounts(text, "passwd", vec![uid.as_raw()])
    });
    amend(layout, "/etc/group", |text| {
        with_accounts(text, "group", gids)
    });
    if config.network == Network::Loopback {
        let uname = rustix::system::uname();
        amend(layout, "/etc/hosts", |text| {
            with_own_name(
                &String::from_utf8_lossy(text),
                uname.nodename().to_str().ok()?,
            )
        });
    }
}

/// Replaces a file with what `change` makes of it, if that is anything.
fn amend(layout: &mut Layout, path: &str, change: impl FnOnce(&[u8]) -> Option<Vec<u8>>) {
    if let Some(text) = read(path).and_then(|text| change(&text))
        && let Ok(real) = Path::new(path).canonicalize()
        // A copy would show a hidden file, or keep a writable one from being changed.
        && matches!(layout.view_of(&real), None | Some(View::ReadOnly))
    {
        layout.add(real, View::Replaced(text));
    }
}

fn read(path: &str) -> Option<Vec<u8>> {
    let mut text = Vec::with_capacity(8 * 1024);
    let mut file = File::open(path).ok()?.take(MAX_FILE_SIZE + 1);
    file.read_to_end(&mut text).ok()?;
    if file.limit() == 0 {
        return None;
    }
    Some(text)
}

/// Returns an account file with entries for the ids that it lacks, if a name service has any.
fn with_accounts(text: &[u8], database: &str, mut ids: Vec<u32>) -> Option<Vec<u8>> {
    let mut known: Vec<_> = lines(text).filter_map(id_of).collect();
    known.sort_unstable();
    ids.sort_unstable();
    ids.dedup();
    ids.retain(|id| known.binary_search(id).is_err());
    if ids.is_empty() || !has_name_service(database) {
        return None;
    }
    let mut added = Vec::new();
    for line in lines(&getent::look_up(database, &ids)?) {
        if id_of(line).is_some_and(|id| ids.binary_search(&id).is_ok()) {
            let mut fields: Vec<_> = line.split(|&byte| byte == b':').collect();
            // Some services put the password's hash here.
            fields[1] = b"x";
            added.extend(fields.join(&b':'));
            added.push(b'\n');
        }
    }
    if added.is_empty() {
        return None;
    }
    let mut amended = text.to_vec();
    if !text.is_empty() && !text.ends_with(b"\n") {
        amended.push(b'\n');
    }
    amended.extend(added);
    Some(amended)
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n')
}

/// Returns the id in a line of `/etc/passwd` or `/etc/group`.
fn id_of(line: &[u8]) -> Option<u32> {
    if line.starts_with(b"#") {
        return None;
    }
    let field = line.split(|&byte| byte == b':').nth(2)?;
    str::from_utf8(field).ok()?.parse().ok()
}

/// Returns whether the host looks anywhere but in its file for this database.
fn has_name_service(database: &str) -> bool {
    let Some(text) = read("/etc/nsswitch.conf").or_else(|| read("/usr/etc/nsswitch.conf")) else {
        return false;
    };
    for line in String::from_utf8_lossy(&text).lines() {
        if let Some((name, services)) = without_comment(line).split_once(':')
            && name.trim() == database
        {
            return services
                .split_whitespace()
                .any(|service| service != "files");
        }
    }
    false
}

fn without_comment(line: &str) -> &str {
    line.split('#').next().unwrap_or_default()
}

/// Returns a hosts file in which `host` has only loopback addresses, unless that is so already.
/// The private network has no other address, so a server could not bind to one.
fn with_own_name(hosts: &str, host: &str) -> Option<Vec<u8>> {
    if host.is_empty() || host.contains(|c: char| c == '#' || !c.is_ascii_graphic()) {
        return None;
    }
    let mut amended = String::new();
    let (mut is_listed, mut is_changed) = (false, false);
    for line in hosts.lines() {
        let entry = without_comment(line).trim();
        if let Some((address, names)) = entry.split_once([' ', '\t'])
            && names
                .split_whitespace()
                .any(|name| name.eq_ignore_ascii_case(host))
        {
            is_listed = true;
            if !address.parse().is_ok_and(|ip: IpAddr| ip.is_loopback()) {
                // The other names stay, since the first of them is what `hostname -f` prints.
                amended += &format!("{HOST_IPV4} {names}\n");
                is_changed = true;
                continue;
            }
        }
        amended += line;
        amended.push('\n');
    }
    if !is_listed {
        amended += &format!("{HOST_IPV4} {host}\n");
    } else if !is_changed {
        return None;
    }
    Some(amended.into_bytes())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_hosts_name_leads_to_the_loopback() {
        for (hosts, expected) in [
            ("127.0.0.1\tlocalhost BOX\n", None),
            ("::1 a # box", Some("::1 a # box\n127.0.1.1 box\n")),
            (
                "192.0.2.1 box.example.org box\n",
                Some("127.0.1.1 box.example.org box\n"),
            ),
            (
                "192.0.2.1 boxes\n",
                Some("192.0.2.1 boxes\n127.0.1.1 box\n"),
            ),
        ] {
            assert_eq!(
                with_own_name(hosts, "box").as_deref(),
                expected.map(str::as_bytes)
            );
        }
        assert_eq!(with_own_name("", "two\nlines"), None);
    }
}
