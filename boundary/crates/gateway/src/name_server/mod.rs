//! The sandbox's name server. It asks outside only about names that the rules allow, so a lookup
//! carries nothing else out.

mod answer;
mod server;

pub(crate) use self::server::NameServer;
