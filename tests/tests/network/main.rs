//! Tests the filtered network, between test hosts that have no route out.
//!
//! Which addresses count as private, link-local or metadata is tested on the gateway's pure rules.

mod allowed;
mod faults;
mod floods;
mod gateway_rights;
mod live_changes;
mod names;
mod ports;
mod proxy;
mod refused;
mod sandbox;
mod streams;
mod web_requests;
