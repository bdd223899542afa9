//! Runs real tools under `--explain`, and again with the flags that it suggests.
//!
//! The tools are Debian's, and `.ci/run` lists the packages.

#[allow(dead_code)]
#[path = "../denials/explained.rs"]
mod explained;
#[allow(dead_code)]
#[path = "../sandbox/fake_host.rs"]
mod fake_host;
#[allow(dead_code)]
#[path = "../sandbox/kernel_probes.rs"]
mod kernel_probes;

mod packages;
mod probes;
mod tools;
