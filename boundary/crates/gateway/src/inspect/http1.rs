//! Follows the requests of an HTTP/1 connection, since each of them can name another host.

use httparse::{EMPTY_HEADER, Request, Status};

use super::reading::{Cleared, Input, MAX_HELD_BYTES, Malformed};
use super::request_line;

const MAX_HEADERS: usize = 256;
/// This much is kept of a first word that fills the buffer. It is longer than any common method.
const KEPT_OF_LONG_WORD: usize = 16;
const HTTP2_FIRST_LINE: &[u8] = b"PRI * HTTP/2.0\r\n";
/// A proxy gets our credentials and our `Connection` header in place of these.
const REPLACED_FOR_PROXY: [&str; 3] = ["connection", "proxy-authorization", "proxy-connection"];

/// What turns a request to a server into one to a proxy.
pub(crate) struct ProxyRewriting {
    /// The host that was allowed, as a URL writes it. The request goes there.
    pub(crate) host: String,
    /// This is a whole header line, or empty.
    pub(crate) authorization: String,
}

/// The protocol of the bytes that come next.
pub(super) enum Next {
    Http1,
    Http2,
    Opaque,
}

#[derive(Clone, Copy)]
enum Part {
    RequestLine,
    Headers,
    /// This many bytes of a body of known length are still to come.
    Body(u64),
    ChunkSize,
    /// This many bytes of a chunk are still to come.
    Chunk(u64),
    ChunkEnd,
    Trailers,
    /// A proxy has been sent its one request, and closes the connection after the answer. Some would
    /// hand a second request to the server unread, with our credentials in it.
    Discarded,
}

pub(super) struct Http1 {
    part: Part,
    /// The line or the head that is arriving.
    held: Vec<u8>,
    /// This many bytes at the start of `held` have been cleared already.
    cleared_early: usize,
    rewriting: Option<ProxyRewriting>,
}

impl Http1 {
    pub(super) fn new(rewriting: Option<ProxyRewriting>) -> Self {
        Self {
            part: Part::RequestLine,
            held: Vec::new(),
            cleared_early: 0,
            rewriting,
        }
    }

    pub(super) fn buffer_bytes(&self) -> usize {
        self.held.capacity()
    }

    /// Reads at most one line, or one stretch of a body.
    pub(super) fn read(
        &mut self,
        input: &mut Input<'_>,
        cleared: &mut Cleared,
    ) -> Result<Next, Malformed> {
        match self.part {
            Part::Discarded => *input = Input(&[]),
            Part::RequestLine => return self.read_request_line(input, cleared),
            Part::Body(left) => match pass(input, left, cleared) {
                0 => self.part = Part::RequestLine,
                left => self.part = Part::Body(left),
            },
            Part::Chunk(left) => match pass(input, left, cleared) {
                0 => self.part = Part::ChunkEnd,
                left => self.part = Part::Chunk(left),
            },
            Part::Headers => {
                self.hold_line(input)?;
                if self.held.ends_with(b"\n\r\n") || self.held.ends_with(b"\n\n") {
                    self.clear_head(cleared)?;
                }
            }
            Part::ChunkSize | Part::ChunkEnd | Part::Trailers => {
                self.hold_line(input)?;
                if self.held.ends_with(b"\n") {
                    self.part = after_line_of_chunked_body(self.part, &self.held)?;
                    cleared.bytes.append(&mut self.held);
                }
            }
        }
        if self.rewriting.is_some() && matches!(self.part, Part::RequestLine) {
            self.part = Part::Discarded;
        }
        Ok(Next::Http1)
    }

    fn hold_line(&mut self, input: &mut Input<'_>) -> Result<(), Malformed> {
        if self.held.len() == MAX_HELD_BYTES {
            return Err(Malformed);
        }
        self.held
            .extend(input.line(MAX_HELD_BYTES - self.held.len()));
        Ok(())
    }

    fn read_request_line(
        &mut self,
        input: &mut Input<'_>,
        cleared: &mut Cleared,
    ) -> Result<Next, Malformed> {
        let is_for_proxy = self.rewriting.is_some();
        if self.held.is_empty() {
            let blanks = input.take_while(request_line::is_blank);
            if !is_for_proxy {
                cleared.bytes.extend(blanks);
            }
        }
        self.hold_line(input)?;
        let is_whole = self.held.ends_with(b"\n");
        if is_for_proxy {
            if is_whole {
                self.part = Part::Headers;
            }
            return Ok(Next::Http1);
        }
        // The line may belong to another protocol, whose client waits for an answer. Clearing it is
        // safe, because no server acts on a request line that has not ended.
        if !request_line::may_have_common_method(&self.held) {
            self.clear_early(self.held.len() - usize::from(is_whole), cleared);
        }
        let next = if is_whole {
            self.after_whole_line()
        } else if self.held.len() == MAX_HELD_BYTES {
            self.after_overlong_line()?
        } else {
            Next::Http1
        };
        if !matches!(next, Next::Http1) {
            self.clear_early(self.held.len(), cleared);
        }
        Ok(next)
    }

    fn clear_early(&mut self, end: usize, cleared: &mut Cleared) {
        cleared.bytes.extend(&self.held[self.cleared_early..end]);
        self.cleared_early = end;
    }

    fn after_whole_line(&mut self) -> Next {
        if self.held == HTTP2_FIRST_LINE {
            Next::Http2
        } else if request_line::is_request(&self.held) {
            self.part = Part::Headers;
            Next::Http1
        } else {
            Next::Opaque
        }
    }

    /// A long stream of another protocol need not hold a newline.
    fn after_overlong_line(&mut self) -> Result<Next, Malformed> {
        if request_line::has_method(&self.held) {
            return Err(Malformed);
        }
        if !self.held.iter().all(request_line::is_in_method) {
            return Ok(Next::Opaque);
        }
        // Some servers take a method of any length, so a host may still follow.
        self.held.truncate(KEPT_OF_LONG_WORD);
        self.cleared_early = KEPT_OF_LONG_WORD;
        Ok(Next::Http1)
    }

    fn clear_head(&mut self, cleared: &mut Cleared) -> Result<(), Malformed> {
        let head = std::mem::take(&mut self.held);
        let mut headers = vec![EMPTY_HEADER; MAX_HEADERS];
        let mut request = Request::new(&mut headers);
        if request.parse(&head) != Ok(Status::Complete(head.len())) {
            return Err(Malformed);
        }
        let (authority, path) = split_target(request.path.unwrap_or_default());
        if let Some(authority) = authority {
            cleared.add_authority(authority.as_bytes())?;
        }
        for host in values_of(&request, "host") {
            // An empty header is how a request says that it has no host.
            if !host.is_empty() {
                cleared.add_authority(host)?;
            }
        }
        self.part = part_after_head(&request)?;
        match &self.rewriting {
            Some(rewriting) => cleared.bytes.extend(rewriting.rewrite(&request, path)?),
            None => cleared.bytes.extend(&head[self.cleared_early..]),
        }
        self.cleared_early = 0;
        Ok(())
    }
}

/// Clears up to `length` bytes, and returns how many of them are still to come.
fn pass(input: &mut Input<'_>, length: u64, cleared: &mut Cleared) -> u64 {
    let bytes = input.up_to(usize::try_from(length).unwrap_or(usize::MAX));
    cleared.bytes.extend(bytes);
    length - bytes.len() as u64
}

/// Returns the authority and the path of what a request asks for.
fn split_target(target: &str) -> (Option<&str>, &str) {
    if target.starts_with('/') || target == "*" {
        return (None, target);
    }
    let rest = target.split_once("://").map_or(target, |(_, rest)| rest);
    let (authority, path) = rest.split_at(rest.find(['/', '?']).unwrap_or(rest.len()));
    (Some(authority), path)
}

fn values_of<'a>(request: &Request<'_, 'a>, name: &str) -> Vec<&'a [u8]> {
    let named = request
        .headers
        .iter()
        .filter(|header| header.name.eq_ignore_ascii_case(name));
    named.map(|header| header.value.trim_ascii()).collect()
}

/// Refuses any framing that a server could read otherwise, since a request could hide in the body.
fn part_after_head(request: &Request<'_, '_>) -> Result<Part, Malformed> {
    let lengths = values_of(request, "content-length");
    let encodings = values_of(request, "transfer-encoding");
    match (&lengths[..], &encodings[..]) {
        ([], []) => Ok(Part::RequestLine),
        ([length], []) if length.iter().all(u8::is_ascii_digit) => {
            match String::from_utf8_lossy(length).parse() {
                Ok(0) => Ok(Part::RequestLine),
                Ok(length) => Ok(Part::Body(length)),
                Err(_) => Err(Malformed),
            }
        }
        ([], [encoding])
            if encoding.eq_ignore_ascii_case(b"chunked") && request.version == Some(1) =>
        {
            Ok(Part::ChunkSize)
        }
        _ => Err(Malformed),
    }
}

fn after_line_of_chunked_body(part: Part, line: &[u8]) -> Result<Part, Malformed> {
    match part {
        Part::ChunkSize => match httparse::parse_chunk_size(line) {
            Ok(Status::Complete((_, 0))) => Ok(Part::Trailers),
            Ok(Status::Complete((_, size))) => Ok(Part::Chunk(size)),
            _ => Err(Malformed),
        },
        Part::ChunkEnd if line == b"\r\n" => Ok(Part::ChunkSize),
        Part::Trailers if line == b"\r\n" => Ok(Part::RequestLine),
        Part::Trailers if line.ends_with(b"\r\n") => Ok(Part::Trailers),
        _ => Err(Malformed),
    }
}

impl ProxyRewriting {
    fn rewrite(&self, request: &Request<'_, '_>, path: &str) -> Result<Vec<u8>, Malformed> {
        let method = request.method.unwrap_or_default();
        // The proxy would open a tunnel for the one, and echo our credentials for the other.
        let is_refused = |refused| method.eq_ignore_ascii_case(refused);
        if is_refused("CONNECT") || is_refused("TRACE") || !path.starts_with('/') {
            return Err(Malformed);
        }
        let Self {
            host,
            authorization,
        } = self;
        let version = request.version.unwrap_or_default();
        let first_line = format!("{method} http://{host}{path} HTTP/1.{version}");
        let mut head = format!("{first_line}\r\n{authorization}Connection: close\r\n").into_bytes();
        for header in request.headers.iter() {
            let is_named = |name: &&str| header.name.eq_ignore_ascii_case(name);
            if !REPLACED_FOR_PROXY.iter().any(is_named) {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        Ok(head)
    }
}
