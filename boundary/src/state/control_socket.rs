//! Creates both ends of the socket on which a live boundary takes requests.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::Duration;

use rustix::io;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};

use super::entries::CONTROL;

const BACKLOG: i32 = 4096;
/// A client waits this long for room in the queue of connections.
const CONNECT_TIMEOUT: Duration = Duration::from_secs(10);

/// Listens in the state folder. `folder` is a path to it that is short enough for a socket address.
pub(super) fn listen(folder: &Path, name: &str, kind: SocketType) -> io::Result<OwnedFd> {
    let listener = new_socket(kind, SocketFlags::NONBLOCK)?;
    net::bind(&listener, &address_to_bind(folder, name)?)?;
    net::listen(&listener, BACKLOG)?;
    Ok(listener)
}

/// Connects to the boundary in the state folder, given a short path as for [`listen`].
pub(super) fn connect(folder: &Path) -> io::Result<OwnedFd> {
    let socket = new_socket(SocketType::SEQPACKET, SocketFlags::empty())?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(CONNECT_TIMEOUT))?;
    net::connect(&socket, &SocketAddrUnix::new(folder.join(CONTROL))?)?;
    Ok(socket)
}

/// Prefers the folder's real path if it fits in an address, because a sandbox finds the sockets
/// that it must cover by the paths that they were bound to.
fn address_to_bind(folder: &Path, name: &str) -> io::Result<SocketAddrUnix> {
    if let Ok(real_folder) = folder.canonicalize()
        && let Ok(address) = SocketAddrUnix::new(real_folder.join(name))
    {
        return Ok(address);
    }
    SocketAddrUnix::new(folder.join(name))
}

fn new_socket(kind: SocketType, flags: SocketFlags) -> io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    net::socket_with(AddressFamily::UNIX, kind, flags, None)
}
