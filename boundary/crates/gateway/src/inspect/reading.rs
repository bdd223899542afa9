//! What the readers of the protocols have in common.

use std::net::IpAddr;

use crate::rules::HostName;

/// A greeting or the head of a request may be this large.
pub(super) const MAX_HELD_BYTES: usize = 64 * 1024;

/// The bytes begin as TLS or HTTP, and do not say clearly which host they are for.
#[derive(Debug, PartialEq)]
pub(crate) struct Malformed;

/// The bytes that may be sent on, if all these hosts are allowed.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct Cleared {
    /// Each is a valid name or address, without its port and brackets.
    pub(crate) hosts: Vec<String>,
    pub(crate) bytes: Vec<u8>,
}

impl Cleared {
    /// Adds the host of an authority, which is `HOST[:PORT]`.
    ///
    /// Anything else is refused, because a server could find a denied name in it, as in `a@b`.
    pub(super) fn add_authority(&mut self, authority: &[u8]) -> Result<(), Malformed> {
        let authority = str::from_utf8(authority.trim_ascii()).map_err(|_| Malformed)?;
        let is_address = |text: &str| text.parse::<IpAddr>().is_ok();
        let host = match authority.rsplit_once(':') {
            Some((host, port)) if port.parse::<u16>().is_ok() && !is_address(authority) => host,
            _ => authority,
        };
        let host = match host
            .strip_prefix('[')
            .and_then(|rest| rest.strip_suffix(']'))
        {
            Some(address) if is_address(address) => address,
            _ => host,
        };
        if !is_address(host) && host.parse::<HostName>().is_err() {
            return Err(Malformed);
        }
        self.hosts.push(host.to_owned());
        Ok(())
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

    /// Takes the bytes up to and including the next newline, but no more than `limit`.
    pub(super) fn line(&mut self, limit: usize) -> &'a [u8] {
        match self.0.iter().take(limit).position(|&byte| byte == b'\n') {
            Some(index) => self.up_to(index + 1),
            None => self.up_to(limit),
        }
    }

    pub(super) fn take_while(&mut self, test: impl Fn(&u8) -> bool) -> &'a [u8] {
        self.up_to(self.0.iter().take_while(|byte| test(byte)).count())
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
