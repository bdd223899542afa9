//! Frames the netlink messages through which the kernel's routes and firewall are reached.

use std::net::IpAddr;
use std::os::fd::OwnedFd;

use rustix::io::{self, Errno};
use rustix::net::{self, AddressFamily, Protocol, RecvFlags, SendFlags, SocketFlags, SocketType};

/// A message begins with its length, kind, flags, sequence number and sender.
const MESSAGE_HEADER_SIZE: usize = 16;
/// An attribute begins with its length and kind.
const ATTRIBUTE_HEADER_SIZE: usize = 4;
const ALIGNMENT: usize = 4;

/// Opens a socket that does not block. `None` is the protocol for routes.
pub(crate) fn socket(protocol: Option<Protocol>) -> io::Result<OwnedFd> {
    let flags = SocketFlags::CLOEXEC | SocketFlags::NONBLOCK;
    net::socket_with(AddressFamily::NETLINK, SocketType::RAW, flags, protocol)
}

/// Encodes a request. `header` is the fixed part that its kind of message begins with.
pub(crate) fn message(kind: u16, flags: i32, header: &[u8], attributes: &[Vec<u8>]) -> Vec<u8> {
    let body = [header, &attributes.concat()].concat();
    let length = (MESSAGE_HEADER_SIZE + body.len()) as u32;
    let flags = (flags | libc::NLM_F_REQUEST) as u16;
    let mut message = length.to_ne_bytes().to_vec();
    message.extend(kind.to_ne_bytes());
    message.extend(flags.to_ne_bytes());
    message.resize(MESSAGE_HEADER_SIZE, 0);
    message.extend(body);
    message
}

pub(crate) fn attribute(kind: u16, value: &[u8]) -> Vec<u8> {
    let length = ATTRIBUTE_HEADER_SIZE + value.len();
    let mut attribute = [&(length as u16).to_ne_bytes(), &kind.to_ne_bytes(), value].concat();
    attribute.resize(length.next_multiple_of(ALIGNMENT), 0);
    attribute
}

pub(crate) fn nested(kind: u16, attributes: &[Vec<u8>]) -> Vec<u8> {
    attribute(kind | libc::NLA_F_NESTED as u16, &attributes.concat())
}

/// Sends requests, and returns the body of the first reply. It is empty if there is none.
///
/// The kernel handles requests within the call that sends them, so there is nothing to wait for.
pub(crate) fn request(socket: &OwnedFd, messages: &[u8]) -> io::Result<Vec<u8>> {
    net::send(socket, messages, SendFlags::empty())?;
    let mut reply = [0; 512];
    let length = match net::recv(socket, &mut reply, RecvFlags::empty()) {
        Ok((length, _)) => length,
        Err(Errno::AGAIN) => return Ok(Vec::new()),
        Err(errno) => return Err(errno),
    };
    read_reply(&reply[..length]).map(<[u8]>::to_vec)
}

/// Returns the body of a reply, or the error that it reports.
pub(crate) fn read_reply(reply: &[u8]) -> io::Result<&[u8]> {
    let body = body_of(reply).ok_or(Errno::PROTO)?;
    if i32::from(u16::from_ne_bytes([reply[4], reply[5]])) != libc::NLMSG_ERROR {
        return Ok(body);
    }
    match i32::from_ne_bytes(*body.first_chunk().ok_or(Errno::PROTO)?) {
        // An acknowledgement has the form of an error.
        0 => Ok(&[]),
        negated @ -4095..0 => Err(Errno::from_raw_os_error(-negated)),
        _ => Err(Errno::PROTO),
    }
}

pub(crate) fn body_of(message: &[u8]) -> Option<&[u8]> {
    message.get(MESSAGE_HEADER_SIZE..)
}

/// Returns the value of the first attribute of this kind.
pub(crate) fn find_attribute(mut attributes: &[u8], wanted: u16) -> Option<&[u8]> {
    loop {
        let [a, b, c, d] = *attributes.first_chunk()?;
        let length = usize::from(u16::from_ne_bytes([a, b]));
        let value = attributes.get(ATTRIBUTE_HEADER_SIZE..length)?;
        if u16::from_ne_bytes([c, d]) == wanted {
            return Some(value);
        }
        attributes = attributes.get(length.next_multiple_of(ALIGNMENT)..)?;
    }
}

/// Returns an address's family and bytes, as netlink writes them.
pub(crate) fn encode_address(address: IpAddr) -> (u8, Vec<u8>) {
    match address {
        IpAddr::V4(ip) => (libc::AF_INET as u8, ip.octets().to_vec()),
        IpAddr::V6(ip) => (libc::AF_INET6 as u8, ip.octets().to_vec()),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_attribute_is_found_behind_the_padding_of_another() {
        let attributes = [attribute(1, b"a"), attribute(2, b"bcdef")].concat();
        assert_eq!(attributes.len(), 8 + 12);
        assert_eq!(find_attribute(&attributes, 2), Some(&b"bcdef"[..]));
        assert_eq!(find_attribute(&attributes, 3), None);
        assert_eq!(find_attribute(&attributes[..16], 2), None);
    }

    #[test]
    fn an_attribute_of_no_length_ends_the_search() {
        assert_eq!(find_attribute(&[0; 8], 1), None);
    }

    #[test]
    fn a_reply_gives_its_body_or_its_error() {
        let route = message(libc::RTM_NEWROUTE, 0, b"body", &[]);
        assert_eq!(read_reply(&route), Ok(&b"body"[..]));
        assert_eq!(read_reply(&route[..5]), Err(Errno::PROTO));
        for (code, expected) in [
            (-libc::EPERM, Err(Errno::PERM)),
            (0, Ok(0)),
            (i32::MIN, Err(Errno::PROTO)),
        ] {
            let reply = message(libc::NLMSG_ERROR as u16, 0, &code.to_ne_bytes(), &[]);
            assert_eq!(read_reply(&reply).map(<[u8]>::len), expected);
        }
    }
}
