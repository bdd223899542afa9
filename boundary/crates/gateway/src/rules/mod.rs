//! Decides what the sandbox may reach. Nothing here makes a system call.

mod address_class;
mod decision;
mod host_name;
mod ports;
mod rule;
mod rule_set;
#[cfg(test)]
mod tests;
mod user_input;

pub(crate) use self::address_class::{Address, AddressClass};
pub(crate) use self::decision::{Destination, Rules};
pub(crate) use self::host_name::HostName;
pub(crate) use self::ports::parse_port;
pub use self::rule::Rule;

/// Says what is wrong with a rule or a port, and how to write it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct SyntaxError(String);

impl SyntaxError {
    pub(crate) fn new(message: impl Into<String>) -> Self {
        Self(message.into())
    }
}
