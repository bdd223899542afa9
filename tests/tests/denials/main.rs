//! Black-box tests of what `--explain` says was denied, and of the flags that it suggests.
//!
//! A suggestion counts only if the command fails without it, and succeeds once it is pasted.
//! The `denial_tools` suite does the same with real tools.

#[allow(dead_code)]
#[path = "../sandbox/fake_host.rs"]
mod fake_host;
#[allow(dead_code)]
#[path = "../sandbox/kernel_probes.rs"]
mod kernel_probes;

mod explained;
mod hosts;
mod limits;
mod live;
mod other_roots;
mod paths;
mod system_calls;
mod text;
