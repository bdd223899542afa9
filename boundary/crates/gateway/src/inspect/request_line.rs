//! Tells the first line of an HTTP/1 request from the start of another protocol.

const COMMON_METHODS: [&[u8]; 9] = [
    b"GET ",
    b"HEAD ",
    b"POST ",
    b"PUT ",
    b"DELETE ",
    b"CONNECT ",
    b"OPTIONS ",
    b"TRACE ",
    b"PATCH ",
];

/// Some servers skip these before a request, and take them for spaces within its first line.
pub(super) fn is_blank(byte: &u8) -> bool {
    matches!(byte, 0..=b' ' | 0x85 | 0xa0)
}

pub(super) fn is_in_method(byte: &u8) -> bool {
    byte.is_ascii_alphanumeric() || b"!#$%&'*+-.^_`|~".contains(byte)
}

/// Returns whether the line begins with a common method and a space, as far as it has arrived.
pub(super) fn may_have_common_method(line: &[u8]) -> bool {
    let agrees = |method: &&[u8]| line.starts_with(method) || method.starts_with(line);
    COMMON_METHODS.iter().any(agrees)
}

/// Tells a method and a blank from binary data, JSON and the like.
pub(super) fn has_method(line: &[u8]) -> bool {
    let after_method = line.iter().find(|byte| !is_in_method(byte));
    after_method.is_some_and(is_blank)
}

/// This is generous, so that a line that only a lenient server would take is refused as malformed.
pub(super) fn is_request(line: &[u8]) -> bool {
    let is_http =
        |word: &[u8]| word.eq_ignore_ascii_case(b"http/") || word.eq_ignore_ascii_case(b"http:");
    has_method(line) && line.windows(5).any(is_http)
}
