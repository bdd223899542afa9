//! Runs real clients in a filtered network against real servers, on hosts that have no route out.
//!
//! The servers and their paths are Debian's, and `.ci/run` lists the packages.

mod client;
mod dev_server;
mod git;
mod packages;
mod postgres;
mod proxy;
mod servers;
mod web;
