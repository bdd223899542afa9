//! Sends connections through the host's HTTP proxy, if it has one.

mod tunnel;
mod variables;

pub(crate) use self::tunnel::{Failure, Route, connect};
pub use self::variables::Proxies;
