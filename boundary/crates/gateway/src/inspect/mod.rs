//! Finds the hosts that a client names in TLS and HTTP. Nothing here makes a system call.
//!
//! Bytes are held back until the host that they are for is known, however they are split into
//! packets. A protocol that is neither TLS nor HTTP names no host, and passes without delay.

mod client_hello;
mod http1;
mod http2;
mod inspector;
mod reading;

pub(crate) use self::http1::ProxyRewriting;
pub(crate) use self::inspector::Inspector;
