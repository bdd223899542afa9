//! Assertions about the two ends of a connection.

use std::fmt::Debug;
use std::io::{self, ErrorKind, Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use rustix::net::sockopt::set_socket_linger;

#[track_caller]
pub(crate) fn assert_carries(mut from: &TcpStream, to: &TcpStream, bytes: impl AsRef<[u8]>) {
    from.write_all(bytes.as_ref()).unwrap();
    assert_receives(to, bytes);
}

#[track_caller]
pub(crate) fn assert_receives(mut stream: &TcpStream, bytes: impl AsRef<[u8]>) {
    let mut received = vec![0; bytes.as_ref().len()];
    stream.read_exact(&mut received).unwrap();
    assert_eq!(
        received.escape_ascii().to_string(),
        bytes.as_ref().escape_ascii().to_string()
    );
}

/// Sends three bytes one way and five back. They look like no protocol that the gateway reads.
#[track_caller]
pub(crate) fn assert_joined((first, second): &(TcpStream, TcpStream)) {
    assert_carries(first, second, b"\0\x01\x02");
    assert_carries(second, first, b"hello");
}

/// Asserts that the next thing to arrive is a reset, rather than data or an orderly close.
#[track_caller]
pub(crate) fn assert_reset(mut stream: &TcpStream) {
    let result = stream.read(&mut [0; 64]).map_err(|error| error.kind());
    assert_eq!(result, Err(ErrorKind::ConnectionReset));
}

#[track_caller]
pub(crate) fn assert_closed(mut stream: &TcpStream) {
    assert_eq!(stream.read(&mut [0; 64]).unwrap(), 0);
}

#[track_caller]
pub(crate) fn assert_refused(result: io::Result<impl Debug>) {
    assert_eq!(result.unwrap_err().kind(), ErrorKind::ConnectionRefused);
}

pub(crate) fn reset(stream: TcpStream) {
    set_socket_linger(stream, Some(Duration::ZERO)).unwrap();
}

/// Writes until the socket takes no more for the moment, and returns how much it took.
pub(crate) fn fill(mut stream: &TcpStream) -> usize {
    stream.set_nonblocking(true).unwrap();
    let mut total = 0;
    while let Ok(written) = stream.write(&[0; 1 << 16]) {
        total += written;
    }
    stream.set_nonblocking(false).unwrap();
    total
}
