//! Finds the hosts that a client names in TLS and HTTP. Nothing here makes a system call.
//!
//! Bytes are held back until the host that they are for is known, however they are split into
//! packets. A protocol that is neither TLS nor HTTP names no host, and passes without delay. So
//! does the first line of a request with an unusual method, except for its final newline.

mod client_hello;
mod http1;
mod http2;
mod inspector;
mod reading;
mod request_line;
#[cfg(test)]
mod tests;

pub(crate) use self::http1::ProxyRewriting;
pub(crate) use self::inspector::Inspector;
