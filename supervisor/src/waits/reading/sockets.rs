//! Looks up the addresses of the sockets that a tree waits for.

use std::collections::{BTreeMap, BTreeSet};

use procfs::net::{TcpState, UdpState, UnixState};
use procfs::process::Process as ProcFolder;

use crate::tree::proc::{Process, ProcessHandle};
use crate::waits::snapshot::{Member, Socket, Target};

/// A table of the kernel's, with each socket's inode number.
type Table = Vec<(u64, Socket)>;

/// Describes the sockets that the members wait for, and those that may form a pair with them.
pub(super) fn describe_watched(members: &[(Process, Member)]) -> BTreeMap<u64, Socket> {
    let mut wanted = BTreeSet::new();
    let mut waiter = None;
    for (process, member) in members {
        for &(number, _) in member.threads.iter().flat_map(|call| call.watched()) {
            if let Some(&Target::Socket(inode)) = member.target_of(number) {
                wanted.insert(inode);
                waiter = waiter.or_else(|| process.reopen());
            }
        }
    }
    let mut found = BTreeMap::new();
    let Some(process) = waiter.as_ref().and_then(ProcessHandle::reopen_with_procfs) else {
        return found;
    };
    // A table can take milliseconds to read, so no more are read than it takes.
    for read_table in [unix, tcp, udp] {
        for (inode, socket) in read_table(&process) {
            let mut nearby = wanted.range(inode.saturating_sub(1)..=inode.saturating_add(1));
            if nearby.next().is_some() {
                found.insert(inode, socket);
            }
        }
        if wanted.iter().all(|inode| found.contains_key(inode)) {
            break;
        }
    }
    found
}

fn unix(folder: &ProcFolder) -> Table {
    let mut table = Vec::new();
    for entry in folder.unix().unwrap_or_default() {
        let socket = match entry.path {
            Some(path) if entry.state == UnixState::UNCONNECTED => {
                Socket::Listening(path.to_string_lossy().into())
            }
            path => Socket::Local(path),
        };
        table.push((entry.inode, socket));
    }
    table
}

fn tcp(folder: &ProcFolder) -> Table {
    let mut table = Vec::new();
    for entry in [folder.tcp(), folder.tcp6()]
        .into_iter()
        .flatten()
        .flatten()
    {
        let socket = match entry.state {
            TcpState::Listen => Socket::Listening(entry.local_address.to_string()),
            TcpState::SynSent => Socket::Connecting(entry.remote_address),
            _ => Socket::Connected(entry.remote_address),
        };
        table.push((entry.inode, socket));
    }
    table
}

fn udp(folder: &ProcFolder) -> Table {
    let mut table = Vec::new();
    for entry in [folder.udp(), folder.udp6()]
        .into_iter()
        .flatten()
        .flatten()
    {
        let socket = match entry.state {
            UdpState::Established => Socket::Connected(entry.remote_address),
            UdpState::Close => Socket::Listening(entry.local_address.to_string()),
        };
        table.push((entry.inode, socket));
    }
    table
}
