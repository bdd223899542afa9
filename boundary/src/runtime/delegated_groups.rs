//! Maps an ordinary user's supplementary groups into the user namespace, where that is allowed.
//!
//! No file can be given to an unmapped group, so `cp -p` and `sed -i` would lose it. The kernel lets
//! a user map only the primary group. The setuid `newgidmap` maps more, but only those that
//! `/etc/subgid` delegates to the user.

use std::io::{PipeReader, PipeWriter, Read, pipe};
use std::ops::Range;
use std::process::{Child, Command, Stdio};

use boundary_supervisor::tree::proc;
use rustix::process::{Gid, Pid, Uid, getgroups};

use crate::spec::user;

const SUBGID: &str = "/etc/subgid";
/// `PATH` is not searched, because a sandboxed command may have written to a folder in it.
const NEWGIDMAP: &str = "/usr/bin/newgidmap";

/// The groups to map, and the pipe on which the boundary process waits for that.
pub(super) struct DelegatedGroups {
    gids: Vec<u32>,
    reader: PipeReader,
    writer: PipeWriter,
}

impl DelegatedGroups {
    /// Returns `None` unless one of our supplementary groups is delegated to us. The launcher calls
    /// this before the fork.
    pub(super) fn find(uid: Uid, primary: Gid) -> Option<Self> {
        let mut gids: Vec<_> = getgroups().ok()?.into_iter().map(Gid::as_raw).collect();
        gids.retain(|&gid| gid != primary.as_raw());
        if gids.is_empty() {
            return None;
        }
        let subgid = std::fs::read_to_string(SUBGID).ok()?;
        let mut delegations: Vec<_> = subgid.lines().filter_map(parse_delegation).collect();
        // The user's name is looked up only if it matters, which it seldom does.
        delegations.retain(|(_, range)| gids.iter().any(|gid| range.contains(gid)));
        if delegations.is_empty() {
            return None;
        }
        let (name, number) = (user::name_of(uid.as_raw()), uid.as_raw().to_string());
        delegations.retain(|&(owner, _)| owner == number || Some(owner) == name.as_deref());
        gids.retain(|gid| delegations.iter().any(|(_, range)| range.contains(gid)));
        if gids.is_empty() {
            return None;
        }
        gids.push(primary.as_raw());
        gids.sort_unstable();
        gids.dedup();
        let (reader, writer) = pipe().ok()?;
        Some(Self {
            gids,
            reader,
            writer,
        })
    }

    /// Starts `newgidmap` for the boundary process. If it fails, that process finds its map empty,
    /// and maps the primary group itself.
    pub(super) fn start_mapping(self, boundary: Pid) -> Option<Newgidmap> {
        let mut command = Command::new(NEWGIDMAP);
        command.arg(proc::translate(boundary)?.to_string());
        for gid in &self.gids {
            command.args([gid, gid, &1].map(u32::to_string));
        }
        // Only the boundary process waits for it, so a slow name service cannot delay a stop.
        command.stdin(Stdio::null()).stdout(self.writer);
        // Our descriptors are all close-on-exec, so its reason for a refusal needs this.
        command.stderr(std::io::stderr());
        command.spawn().ok().map(Newgidmap)
    }

    /// Waits in the boundary process until `newgidmap` has ended, or has failed to start.
    pub(super) fn wait(mut self) {
        drop(self.writer);
        let _ = self.reader.read_to_end(&mut Vec::new());
    }
}

/// A running `newgidmap`. The launcher drops this once the set-up is over, one way or another.
pub(super) struct Newgidmap(Child);

impl Drop for Newgidmap {
    fn drop(&mut self) {
        if self.0.kill().is_ok() {
            let _ = self.0.wait();
        }
    }
}

/// Parses a line of the form `OWNER:FIRST:COUNT`.
fn parse_delegation(line: &str) -> Option<(&str, Range<u32>)> {
    let (owner, numbers) = line.split_once(':')?;
    let (first, count) = numbers.split_once(':')?;
    let first: u32 = first.parse().ok()?;
    Some((owner, first..first.saturating_add(count.parse().ok()?)))
}
