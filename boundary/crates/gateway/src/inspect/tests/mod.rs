//! Tests the inspector on streams that are built here from the RFCs.

mod http1;
mod http2;
mod tls;

use super::Inspector;
use crate::fuzzing::inspect;

/// Returns the hosts and the bytes that are cleared, which must not depend on the size of packets.
#[track_caller]
fn outcome(stream: &[u8]) -> Option<(Vec<String>, Vec<u8>)> {
    let whole = inspect(Inspector::default(), [stream]);
    for size in [1, 2, 7, 1460, 65535] {
        assert!(
            inspect(Inspector::default(), stream.chunks(size)) == whole,
            "in pieces of {size}"
        );
    }
    whole
}

#[track_caller]
fn assert_passes(stream: impl AsRef<[u8]>, expected_hosts: &[&str]) {
    let stream = stream.as_ref();
    let (hosts, bytes) = outcome(stream).expect("the stream is refused");
    assert_eq!(hosts, expected_hosts);
    assert!(
        bytes == stream,
        "{} of {} bytes are cleared",
        bytes.len(),
        stream.len()
    );
}

#[track_caller]
fn assert_refused(stream: impl AsRef<[u8]>) {
    let stream = stream.as_ref();
    assert!(
        outcome(stream).is_none(),
        "{:.200}",
        stream.escape_ascii().to_string()
    );
}

/// Asserts that after `earlier`, no byte of `request` is cleared until its last one has arrived.
#[track_caller]
fn assert_held_to_its_end(earlier: &[u8], request: &[u8]) {
    let stream = [earlier, &request[..request.len() - 1]].concat();
    assert_eq!(outcome(&stream).unwrap().1, earlier);
}
