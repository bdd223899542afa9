//! The gateway of a filtered network.
//!
//! The sandbox's network namespace has only a loopback, so nothing can leave it. The gateway is a
//! process outside the sandbox that holds sockets on both sides, and copies bytes between them for
//! each connection that the rules allow. If it dies, the network is therefore closed.
//!
//! One connection takes these steps:
//!
//! 1. The command looks up a name. `name_server` answers only if the name is allowed, and remembers which
//!    addresses it gave out.
//! 2. The command connects. `interception` holds back the first packet, and shows it to the gateway.
//! 3. `outbound` asks the `rules`, and connects outside. Only then does it let the packet through,
//!    or answer it with a reset, so `connect` succeeds and fails as it would outside.
//! 4. `relay` copies the bytes. On ports 80 and 443, `inspect` first reads the host that they name.
//!
//! The process runs [`serve`]. The layers of the boundary hold the other end of its [`Link`].

mod address_book;
mod configurator;
mod connections;
mod control;
mod forwarding;
#[cfg(any(test, feature = "fuzzing"))]
#[doc(hidden)]
pub mod fuzzing;
mod gateway;
mod host_routes;
mod inspect;
mod inspection_memory;
mod interception;
mod ledger;
mod link;
mod meter;
mod name_server;
mod netlink;
mod outbound;
mod port_map;
mod privileges;
mod process;
mod proxy;
mod relay;
mod request_check;
mod resolver;
mod rules;
mod settings;
#[cfg(test)]
mod testing;

pub use self::control::request_changes;
pub use self::link::{GatewayEnd, Link};
pub use self::port_map::{HostPort, Publish};
pub use self::process::{Launch, serve};
pub use self::proxy::Proxies;
pub use self::rules::{Rule, SyntaxError};
pub use self::settings::{Changes, ForwardedHostPort, NetworkStatus, PublishedPort};
