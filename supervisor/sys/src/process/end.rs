//! Ends this process.

use rustix::process::{DumpableBehavior, set_dumpable_behavior};

use crate::exit::Exit;
use crate::signal;

/// Exits without the clean-up that belongs to the process that we were forked from.
pub fn exit(status: u8) -> ! {
    // SAFETY: it does not return, and touches no memory. Neither nix nor rustix wraps it.
    unsafe { libc::_exit(status.into()) }
}

/// Ends this process as another one ended, without a core file.
///
/// PID 1 cannot die of a signal that it sends itself, so it exits with 128 plus the number.
pub fn exit_like(exit: Exit) -> ! {
    if let Exit::Signal(signal) = exit {
        let _ = set_dumpable_behavior(DumpableBehavior::NotDumpable);
        signal::raise_fatally(signal);
    }
    self::exit(exit.status())
}
