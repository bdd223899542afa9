//! Follows the frames of an HTTP/2 connection without TLS, as RFC 9113 defines them.

use loona_hpack::Decoder;

use super::reading::{Cleared, Input, MAX_HELD_BYTES, Malformed, big_endian};

/// This is what follows the first line of the connection's preface.
const REST_OF_PREFACE: &[u8] = b"\r\nSM\r\n\r\n";

/// A frame begins with three bytes of length, its type, its flags and four bytes of stream.
const FRAME_HEADER_SIZE: usize = 9;
const HEADERS: u8 = 1;
const CONTINUATION: u8 = 9;
const END_HEADERS: u8 = 0x04;
const PADDED: u8 = 0x08;
const PRIORITY: u8 = 0x20;
const PRIORITY_SIZE: usize = 5;

/// The table of earlier headers has this size, unless a block begins by changing it (RFC 7541).
const DEFAULT_TABLE_SIZE: usize = 4096;
/// These are the first three bits of such a block.
const TABLE_SIZE_UPDATE: u8 = 0b001;

/// A request names its host once, or twice if it also has a `host` header.
const MAX_HOSTS: usize = 2;

pub(super) struct Http2 {
    /// This many bytes that name no host come before the next frame.
    to_pass: usize,
    /// The frame that is arriving.
    frame: Vec<u8>,
    /// The whole frames of the header block that is arriving, and their contents.
    held: Vec<u8>,
    block: Vec<u8>,
    decoder: Decoder<'static>,
    /// The decoder refuses a table that is larger than this.
    max_table_size: usize,
}

impl Http2 {
    pub(super) fn new() -> Self {
        let mut decoder = Decoder::new();
        decoder.set_max_allowed_table_size(DEFAULT_TABLE_SIZE);
        Self {
            to_pass: REST_OF_PREFACE.len(),
            frame: Vec::new(),
            held: Vec::new(),
            block: Vec::new(),
            decoder,
            max_table_size: DEFAULT_TABLE_SIZE,
        }
    }

    /// The decoder does not tell how full its table is, so that counts as full.
    pub(super) fn buffer_bytes(&self) -> usize {
        self.frame.capacity() + self.held.capacity() + self.block.capacity() + self.max_table_size
    }

    /// Reads at most one frame.
    pub(super) fn read(
        &mut self,
        input: &mut Input<'_>,
        cleared: &mut Cleared,
    ) -> Result<(), Malformed> {
        if self.to_pass > 0 {
            let bytes = input.up_to(self.to_pass);
            self.to_pass -= bytes.len();
            cleared.bytes.extend(bytes);
            return Ok(());
        }
        if !input.fill(&mut self.frame, FRAME_HEADER_SIZE) {
            return Ok(());
        }
        let (length, kind, flags) = (big_endian(&self.frame[..3]), self.frame[3], self.frame[4]);
        let is_in_block = !self.held.is_empty();
        if is_in_block != (kind == CONTINUATION) {
            return Err(Malformed);
        }
        if kind != HEADERS && kind != CONTINUATION {
            cleared.bytes.append(&mut self.frame);
            self.to_pass = length;
            return Ok(());
        }
        if self.held.len() + length > MAX_HELD_BYTES {
            return Err(Malformed);
        }
        if !input.fill(&mut self.frame, FRAME_HEADER_SIZE + length) {
            return Ok(());
        }
        let payload = &self.frame[FRAME_HEADER_SIZE..];
        match kind {
            HEADERS => self.block.extend(header_block_in(Input(payload), flags)?),
            _ => self.block.extend(payload),
        }
        self.held.append(&mut self.frame);
        if flags & END_HEADERS != 0 {
            self.clear_block(cleared)?;
        }
        Ok(())
    }

    fn clear_block(&mut self, cleared: &mut Cleared) -> Result<(), Malformed> {
        if self.block.first().map(|byte| byte >> 5) == Some(TABLE_SIZE_UPDATE) {
            self.max_table_size = MAX_HELD_BYTES;
            self.decoder.set_max_allowed_table_size(MAX_HELD_BYTES);
        }
        let mut hosts = 0;
        let mut is_valid = true;
        let decoded = self.decoder.decode_with_cb(&self.block, |name, value| {
            if *name == *b":authority" || name.eq_ignore_ascii_case(b"host") {
                hosts += 1;
                // One byte of a block can repeat a host, so their number needs a bound.
                is_valid = is_valid && hosts <= MAX_HOSTS && cleared.add_authority(&value).is_ok();
            }
        });
        if decoded.is_err() || !is_valid {
            return Err(Malformed);
        }
        self.block.clear();
        cleared.bytes.append(&mut self.held);
        Ok(())
    }
}

fn header_block_in(mut payload: Input<'_>, flags: u8) -> Result<&[u8], Malformed> {
    let mut padding = 0;
    if flags & PADDED != 0 {
        padding = big_endian(payload.exactly(1)?);
    }
    if flags & PRIORITY != 0 {
        payload.exactly(PRIORITY_SIZE)?;
    }
    let length = payload.0.len().checked_sub(padding).ok_or(Malformed)?;
    payload.exactly(length)
}
