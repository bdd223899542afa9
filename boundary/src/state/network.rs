//! Creates both ends of the socket on which the gateway of a live boundary takes requests.

use std::io::ErrorKind;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;

use boundary_gateway::{Changes, NetworkStatus, request_changes};
use boundary_sys::error::Step;
use rustix::net::SocketType;

use super::client::{explain_ending, not_live};
use super::control_socket;
use super::entries::NETWORK;
use super::folder::StateFolder;
use crate::error::{Result, refuse};

/// Listens in a state folder that we have just acquired.
pub(crate) fn listen(folder: &StateFolder) -> Result<OwnedFd> {
    let listener = control_socket::listen(&folder.short_path(), NETWORK, SocketType::STREAM);
    Ok(listener.step("open the gateway's socket in the state folder")?)
}

/// Has the gateway make these changes, which may be none, and returns the status after them.
pub(crate) fn change(folder: &StateFolder, changes: &Changes) -> Result<NetworkStatus> {
    let path = &folder.path;
    let is_live = folder.holder(&folder.lock_shared()?)?.is_some();
    if !is_live {
        return Err(not_live(path));
    }
    match UnixStream::connect(folder.entry(NETWORK)) {
        Err(error) if error.kind() == ErrorKind::NotFound => refuse!(
            "the boundary at {path:?} has no filtered network; start it with --sandbox --net filtered"
        ),
        Err(error) if error.kind() == ErrorKind::ConnectionRefused => {
            // The gateway also ends a moment before its boundary does.
            if explain_ending(folder).is_some() {
                return Err(not_live(path));
            }
            refuse!(
                "the gateway of the boundary at {path:?} has ended, so its network is closed; start \
                 the boundary again"
            )
        }
        socket => Ok(request_changes(
            socket.step("connect to the gateway")?,
            changes,
        )?),
    }
}
