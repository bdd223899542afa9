//! Recognises the protocol of a connection, and hands its bytes to the reader for that.

use super::client_hello::{self, ClientHello};
use super::http1::{Http1, Next, ProxyRewriting};
use super::http2::Http2;
use super::reading::{Cleared, Input, Malformed};

pub(crate) struct Inspector(Protocol);

enum Protocol {
    /// These are the first bytes, which do not yet show whether it is TLS.
    Unknown(Vec<u8>),
    Tls(ClientHello),
    Http1(Http1),
    Http2(Box<Http2>),
    /// No further host can be seen.
    Opaque,
}

impl Default for Inspector {
    fn default() -> Self {
        Self(Protocol::Unknown(Vec::new()))
    }
}

impl Inspector {
    /// Makes an inspector that rewrites HTTP requests for a proxy, and refuses anything else.
    pub(crate) fn for_proxy(rewriting: ProxyRewriting) -> Self {
        Self(Protocol::Http1(Http1::new(Some(rewriting))))
    }

    /// Returns whether all further bytes would be cleared as they are.
    pub(crate) fn is_finished(&self) -> bool {
        matches!(self.0, Protocol::Opaque)
    }

    pub(crate) fn is_http2(&self) -> bool {
        matches!(self.0, Protocol::Http2(_))
    }

    /// Returns how much memory the inspector keeps between two calls of [`Self::feed`].
    pub(crate) fn buffer_bytes(&self) -> usize {
        match &self.0 {
            Protocol::Tls(hello) => hello.buffer_bytes(),
            Protocol::Http1(http) => http.buffer_bytes(),
            Protocol::Http2(http) => http.buffer_bytes(),
            Protocol::Unknown(_) | Protocol::Opaque => 0,
        }
    }

    /// Reads the client's next bytes. After an error the connection must be closed.
    pub(crate) fn feed(&mut self, bytes: &[u8]) -> Result<Cleared, Malformed> {
        let mut cleared = Cleared::default();
        self.read(Input(bytes), &mut cleared)?;
        Ok(cleared)
    }

    fn read(&mut self, mut input: Input<'_>, cleared: &mut Cleared) -> Result<(), Malformed> {
        while !input.is_empty() {
            match &mut self.0 {
                Protocol::Unknown(start) => {
                    start.extend(input.up_to(1));
                    let protocol = match client_hello::is_tls(start) {
                        None => continue,
                        Some(true) => Protocol::Tls(ClientHello::default()),
                        Some(false) => Protocol::Http1(Http1::new(None)),
                    };
                    let start = std::mem::take(start);
                    self.0 = protocol;
                    self.read(Input(&start), cleared)?;
                }
                Protocol::Tls(hello) => {
                    if hello.read(&mut input, cleared)? {
                        self.0 = Protocol::Opaque;
                    }
                }
                Protocol::Http1(http) => match http.read(&mut input, cleared)? {
                    Next::Http1 => {}
                    Next::Http2 => self.0 = Protocol::Http2(Box::new(Http2::new())),
                    Next::Opaque => self.0 = Protocol::Opaque,
                },
                Protocol::Http2(http) => http.read(&mut input, cleared)?,
                Protocol::Opaque => cleared.bytes.extend(input.up_to(usize::MAX)),
            }
        }
        Ok(())
    }
}
