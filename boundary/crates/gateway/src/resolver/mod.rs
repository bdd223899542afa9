//! Looks up names as the host would, in `/etc/hosts` and then at its name servers.
//!
//! The C library's resolver cannot be used: it blocks, and a static program cannot load its modules.

mod exchange;
mod host_files;
mod lookup;

pub(crate) use self::exchange::{read_framed, write_framed};
pub(crate) use self::host_files::{HOST_FILES, ResolverSettings};
pub(crate) use self::lookup::{Lookup, Records, look_up};
