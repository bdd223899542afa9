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
pub(super) fn listen(folder: &Path) -> io::Result<OwnedFd> {
    let listener = new_socket(SocketFlags::NONBLOCK)?;
    net::bind(&listener, &address_to_bind(folder)?)?;
    net::listen(&listener, BACKLOG)?;
    Ok(listener)
}

/// Connects to the boundary in the state folder, given a short path as for [`listen`].
pub(super) fn connect(folder: &Path) -> io::Result<OwnedFd> {
    let socket = new_socket(SocketFlags::empty())?;
    sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(CONNECT_TIMEOUT))?;
    net::connect(&socket, &SocketAddrUnix::new(folder.join(CONTROL))?)?;
    Ok(socket)
}

/// Prefers the folder's real path if it fits in an address, because a sandbox finds the sockets
/// that it must cover by the paths that they were bound to.
fn address_to_bind(folder: &Path) -> io::Result<SocketAddrUnix> {
    if let Ok(real_folder) = folder.canonicalize()
        && let Ok(address) = SocketAddrUnix::new(real_folder.join(CONTROL))
    {
        return Ok(address);
    }
    SocketAddrUnix::new(folder.join(CONTROL))
}

fn new_socket(flags: SocketFlags) -> io::Result<OwnedFd> {
    let flags = flags | SocketFlags::CLOEXEC;
    net::socket_with(AddressFamily::UNIX, SocketType::SEQPACKET, flags, None)
}
