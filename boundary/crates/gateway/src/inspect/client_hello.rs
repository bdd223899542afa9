//! Reads the server name in a TLS client's first message, as RFC 8446 and RFC 6066 define it.

use super::reading::{Cleared, Input, MAX_HELD_BYTES, Malformed, big_endian};

/// A record begins with its type, two bytes of version and two of length.
const RECORD_HEADER_SIZE: usize = 5;
const HANDSHAKE_RECORD: u8 = 22;
/// A message begins with its type and three bytes of length.
const MESSAGE_HEADER_SIZE: usize = 4;
const CLIENT_HELLO: u8 = 1;
const SERVER_NAME_EXTENSION: usize = 0;

/// Returns whether a connection that starts like this is TLS, or `None` if it is too early to tell.
/// Records of every type count, because some servers skip those that come before the greeting.
pub(super) fn is_tls(start: &[u8]) -> Option<bool> {
    match start {
        [] | [20..=23] => None,
        [20..=23, major_version, ..] => Some(*major_version < 0x10),
        _ => Some(false),
    }
}

/// Gathers the message, which a client may spread over several records.
#[derive(Default)]
pub(super) struct ClientHello {
    /// The whole records so far, as they came.
    records: Vec<u8>,
    /// The record that is arriving.
    record: Vec<u8>,
    /// The contents of the whole records.
    message: Vec<u8>,
}

impl ClientHello {
    pub(super) fn buffer_bytes(&self) -> usize {
        self.records.capacity() + self.record.capacity() + self.message.capacity()
    }

    /// Reads at most one record. Returns true once the message is whole and has been cleared.
    pub(super) fn read(
        &mut self,
        input: &mut Input<'_>,
        cleared: &mut Cleared,
    ) -> Result<bool, Malformed> {
        if !input.fill(&mut self.record, RECORD_HEADER_SIZE) {
            return Ok(false);
        }
        let size = RECORD_HEADER_SIZE + big_endian(&self.record[3..RECORD_HEADER_SIZE]);
        if self.record[0] != HANDSHAKE_RECORD || self.records.len() + size > MAX_HELD_BYTES {
            return Err(Malformed);
        }
        if !input.fill(&mut self.record, size) {
            return Ok(false);
        }
        self.message.extend(&self.record[RECORD_HEADER_SIZE..]);
        self.records.append(&mut self.record);

        let Some((header, body)) = self.message.split_at_checked(MESSAGE_HEADER_SIZE) else {
            return Ok(false);
        };
        let length = big_endian(&header[1..]);
        if header[0] != CLIENT_HELLO || length > MAX_HELD_BYTES {
            return Err(Malformed);
        }
        let Some(body) = body.get(..length) else {
            return Ok(false);
        };
        add_server_names(Input(body), cleared)?;
        cleared.bytes.append(&mut self.records);
        Ok(true)
    }
}

/// Adds every name, because servers differ in which of several they take.
fn add_server_names(mut body: Input<'_>, cleared: &mut Cleared) -> Result<(), Malformed> {
    let _version_and_random = body.exactly(2 + 32)?;
    let _session_id = body.field(1)?;
    let _cipher_suites = body.field(2)?;
    let _compression_methods = body.field(1)?;
    if body.is_empty() {
        return Ok(());
    }
    let mut extensions = body.field(2)?;
    while !extensions.is_empty() {
        let kind = big_endian(extensions.exactly(2)?);
        let mut extension = extensions.field(2)?;
        if kind != SERVER_NAME_EXTENSION {
            continue;
        }
        let mut names = extension.field(2)?;
        while !names.is_empty() {
            let _name_type = names.exactly(1)?;
            cleared.add_authority(names.field(2)?.0)?;
        }
    }
    Ok(())
}
