//! Follows the requests of an HTTP/1 connection, since each of them can name another host.

use httparse::{EMPTY_HEADER, Request, Status};

use super::reading::{Cleared, Input, MAX_HELD_BYTES, Malformed};

const MAX_HEADERS: usize = 256;
const HTTP2_FIRST_LINE: &[u8] = b"PRI * HTTP/2.0\r\n";

/// What turns a request to a server into one to a proxy.
pub(crate) struct ProxyRewriting {
    /// The host that was allowed, as a URL writes it. Every request goes there.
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

    /// Reads at most one line, or one stretch of a body.
    pub(super) fn read(
        &mut self,
        input: &mut Input<'_>,
        cleared: &mut Cleared,
    ) -> Result<Next, Malformed> {
        match self.part {
            Part::RequestLine => return self.read_request_line(input.line(), cleared),
            Part::Body(left) => match pass(input, left, cleared) {
                0 => self.part = Part::RequestLine,
                left => self.part = Part::Body(left),
            },
            Part::Chunk(left) => match pass(input, left, cleared) {
                0 => self.part = Part::ChunkEnd,
                left => self.part = Part::Chunk(left),
            },
            Part::Headers => {
                self.hold(input.line())?;
                if self.held.ends_with(b"\n\r\n") || self.held.ends_with(b"\n\n") {
                    self.clear_head(cleared)?;
                }
            }
            Part::ChunkSize | Part::ChunkEnd | Part::Trailers => {
                self.hold(input.line())?;
                if self.held.ends_with(b"\n") {
                    self.part = after_line_of_chunked_body(self.part, &self.held)?;
                    cleared.bytes.append(&mut self.held);
                }
            }
        }
        Ok(Next::Http1)
    }

    fn hold(&mut self, bytes: &[u8]) -> Result<(), Malformed> {
        if self.held.len() + bytes.len() > MAX_HELD_BYTES {
            return Err(Malformed);
        }
        self.held.extend(bytes);
        Ok(())
    }

    /// Until its end, the line may belong to another protocol, whose client waits for an answer. So
    /// it is cleared as it comes, which is safe because no server acts on a part of a line.
    fn read_request_line(
        &mut self,
        bytes: &[u8],
        cleared: &mut Cleared,
    ) -> Result<Next, Malformed> {
        let is_for_proxy = self.rewriting.is_some();
        if self.hold(bytes).is_err() {
            // A long stream of another protocol need not hold a newline.
            if is_for_proxy || may_begin_request(&[&self.held, bytes].concat()) {
                return Err(Malformed);
            }
            cleared.bytes.extend(bytes);
            return Ok(Next::Opaque);
        }
        let is_whole = bytes.ends_with(b"\n");
        let next = if !is_whole || self.held.trim_ascii().is_empty() {
            Next::Http1
        } else if is_for_proxy {
            self.part = Part::Headers;
            Next::Http1
        } else if self.held == HTTP2_FIRST_LINE {
            Next::Http2
        } else if is_request_line(&self.held) {
            self.part = Part::Headers;
            return Ok(Next::Http1);
        } else {
            Next::Opaque
        };
        if !is_for_proxy {
            cleared.bytes.extend(bytes);
            self.cleared_early = self.held.len();
        }
        if is_whole && matches!(self.part, Part::RequestLine) {
            self.held.clear();
            self.cleared_early = 0;
        }
        Ok(next)
    }

    fn clear_head(&mut self, cleared: &mut Cleared) -> Result<(), Malformed> {
        let head = std::mem::take(&mut self.held);
        let mut headers = vec![EMPTY_HEADER; MAX_HEADERS];
        let mut request = Request::new(&mut headers);
        if request.parse(&head) != Ok(Status::Complete(head.len())) {
            return Err(Malformed);
        }
        let (authority, path) = split_target(request.path.unwrap_or_default());
        cleared.add_authority(authority.as_bytes());
        for host in values_of(&request, "host") {
            cleared.add_authority(host);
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

/// This is generous, so that a line that only a lenient server would take is refused as malformed.
fn is_request_line(line: &[u8]) -> bool {
    let is_http =
        |word: &[u8]| word.eq_ignore_ascii_case(b"http/") || word.eq_ignore_ascii_case(b"http:");
    may_begin_request(line) && line.windows(5).any(is_http)
}

/// Tells a method and a space from binary data, JSON and the like. Some servers skip blanks first.
fn may_begin_request(line: &[u8]) -> bool {
    let is_blank = |byte: &u8| matches!(byte, 0..=b' ' | 0x85 | 0xa0);
    let mut words = line.split(is_blank).filter(|word| !word.is_empty());
    let is_in_method =
        |byte: &u8| byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte);
    match words.next() {
        Some(method) => method.iter().all(is_in_method) && words.next().is_some(),
        None => false,
    }
}

/// Returns the authority, which may be empty, and the path of what a request asks for.
fn split_target(target: &str) -> (&str, &str) {
    if target.starts_with('/') || target == "*" {
        return ("", target);
    }
    let after_scheme = target.split_once("://").map_or(target, |(_, rest)| rest);
    after_scheme.split_at(after_scheme.find('/').unwrap_or(after_scheme.len()))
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
        let mut head = format!("{method} http://{host}{path} HTTP/1.{version}\r\n{authorization}")
            .into_bytes();
        for header in request.headers.iter() {
            if !header.name.eq_ignore_ascii_case("proxy-authorization") {
                head.extend([header.name.as_bytes(), b": ", header.value, b"\r\n"].concat());
            }
        }
        head.extend(b"\r\n");
        Ok(head)
    }
}
