//! Tests images with real tools: apt in a Debian root, and archives from Docker, Podman and skopeo.
//!
//! The suite needs root, a Docker engine, and the packages that `.ci/run` lists. Only
//! `tests/debian/prepare` fetches anything. The tests themselves reach no host but their own.

mod archives;
mod caller;
mod debian;
// The engine suite uses the rest of this module.
#[allow(dead_code)]
#[path = "../engine/docker.rs"]
mod docker;
mod mirror;
mod power_cut;
mod reference;
