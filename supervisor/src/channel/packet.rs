//! Sends and receives one message as one packet of JSON, within the limits on a packet's size.

use std::os::fd::OwnedFd;

use rustix::io::{self, Errno};
use rustix::net::{self, RecvFlags, SendFlags};
use serde::Serialize;
use serde_json::Value;

use crate::text::shorten;

/// The largest packet that is sent. The first release of protocol 1 reads no more than this.
pub(super) const SEND_LIMIT: usize = 64 * 1024;
/// The largest packet that is read, which bounds what a client can make us allocate. It is above
/// [`SEND_LIMIT`] because the first release sends whatever its socket takes.
const RECEIVE_LIMIT: usize = 1024 * 1024;

/// The lengths in bytes to which the strings of an oversized message are cut, one after the other,
/// until it fits. The last is still longer than the name of any enum variant or signal.
const STRING_LIMITS: [usize; 5] = [16 * 1024, 4096, 1024, 256, 32];
/// A list in an oversized message keeps one item for this many bytes of the string limit. A
/// report's lists therefore stay whole until the last attempt, and a tuple always does.
const BYTES_PER_ITEM: usize = 8;

/// Sends a message without waiting, and shortens it if it is too large for the peer or the socket.
pub(super) fn send(socket: &OwnedFd, message: &impl Serialize) -> io::Result<()> {
    match send_whole(socket, message) {
        Err(Errno::MSGSIZE) => {}
        result => return result,
    }
    let mut value = serde_json::to_value(message).map_err(|_| Errno::INVAL)?;
    for limit in STRING_LIMITS {
        shrink(&mut value, limit);
        match send_whole(socket, &value) {
            Err(Errno::MSGSIZE) => {}
            result => return result,
        }
    }
    Err(Errno::MSGSIZE)
}

/// Sends a message as it is, or fails with `MSGSIZE` if a smaller one might get through. The size
/// is measured after encoding, because an escape in JSON takes up to six bytes.
fn send_whole(socket: &OwnedFd, message: &impl Serialize) -> io::Result<()> {
    let packet = serde_json::to_vec(message).map_err(|_| Errno::INVAL)?;
    if packet.len() > SEND_LIMIT {
        return Err(Errno::MSGSIZE);
    }
    match net::send(socket, &packet, SendFlags::DONTWAIT | SendFlags::NOSIGNAL) {
        Ok(_) => Ok(()),
        Err(Errno::NOBUFS | Errno::NOMEM) => Err(Errno::MSGSIZE),
        Err(errno) => Err(errno),
    }
}

/// Shortens every string and list in a message. It works on the JSON, so that it also covers the
/// fields that a message gains later.
fn shrink(value: &mut Value, string_limit: usize) {
    match value {
        Value::String(text) => *text = shorten(text, string_limit).into_owned(),
        Value::Array(items) => {
            items.truncate(string_limit / BYTES_PER_ITEM);
            for item in items {
                shrink(item, string_limit);
            }
        }
        Value::Object(fields) => {
            for field in fields.values_mut() {
                shrink(field, string_limit);
            }
        }
        Value::Null | Value::Bool(_) | Value::Number(_) => {}
    }
}

/// Reads the next packet without waiting. The end of the stream reads as an empty packet.
pub(super) fn receive(socket: &OwnedFd) -> io::Result<Vec<u8>> {
    let peek_at_size = RecvFlags::DONTWAIT | RecvFlags::PEEK | RecvFlags::TRUNC;
    let (_, size) = net::recv(socket, &mut [0; 0], peek_at_size)?;
    let mut packet = vec![0; size.min(RECEIVE_LIMIT)];
    net::recv(socket, &mut packet, RecvFlags::DONTWAIT)?;
    Ok(packet)
}
