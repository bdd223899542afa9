//! What the readers of the protocols have in common.

/// A greeting or the head of a request may be this large.
pub(super) const MAX_HELD_BYTES: usize = 64 * 1024;

/// The bytes begin as TLS or HTTP, and do not say clearly which host they are for.
#[derive(Debug, PartialEq)]
pub(crate) struct Malformed;

/// The bytes that may be sent on, if all these hosts are allowed.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Cleared {
    /// Each is without its port and brackets, but is otherwise as the client wrote it.
    pub(crate) hosts: Vec<String>,
    pub(crate) bytes: Vec<u8>,
}

impl Cleared {
    /// Adds the host of an authority, which is `HOST[:PORT]`.
    pub(super) fn add_authority(&mut self, authority: &[u8]) {
        // Anything longer is no host, and stays too long to be one.
        const MAX_LENGTH: usize = 300;
        let authority = Input(authority.trim_ascii()).up_to(MAX_LENGTH);
        let authority = String::from_utf8_lossy(authority);
        let host = match authority.rsplit_once(':') {
            Some((host, port)) if port.bytes().all(|byte| byte.is_ascii_digit()) => host,
            _ => &authority,
        };
        if !host.is_empty() {
            self.hosts.push(host.trim_matches(['[', ']']).to_owned());
        }
    }
}

/// The part of the input that has not been read yet.
pub(super) struct Input<'a>(pub(super) &'a [u8]);

impl<'a> Input<'a> {
    pub(super) fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes this many bytes, or all if there are fewer.
    pub(super) fn up_to(&mut self, length: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(length.min(self.0.len()));
        self.0 = rest;
        taken
    }

    /// Takes the bytes up to and including the next newline, or all if there is none.
    pub(super) fn line(&mut self) -> &'a [u8] {
        match self.0.iter().position(|&byte| byte == b'\n') {
            Some(index) => self.up_to(index + 1),
            None => self.up_to(usize::MAX),
        }
    }

    /// Moves bytes into `held` until that has `length` of them, and returns whether it has.
    pub(super) fn fill(&mut self, held: &mut Vec<u8>, length: usize) -> bool {
        held.extend(self.up_to(length.saturating_sub(held.len())));
        held.len() >= length
    }

    pub(super) fn exactly(&mut self, length: usize) -> Result<&'a [u8], Malformed> {
        if length > self.0.len() {
            return Err(Malformed);
        }
        Ok(self.up_to(length))
    }

    /// Takes a field that follows its length, which has `width` bytes.
    pub(super) fn field(&mut self, width: usize) -> Result<Self, Malformed> {
        let length = big_endian(self.exactly(width)?);
        self.exactly(length).map(Self)
    }
}

pub(super) fn big_endian(bytes: &[u8]) -> usize {
    bytes
        .iter()
        .fold(0, |number, &byte| number << 8 | usize::from(byte))
}
