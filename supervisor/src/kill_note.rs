//! Lets the launcher tell every supervisor at once why it kills their commands.
//!
//! Its order travels through the boundary process, and it kills only when that process is late. A
//! supervisor could therefore report the deaths before the order arrives, so this goes round it.

use std::sync::atomic::{AtomicU8, Ordering};

use boundary_report::Cause;
use boundary_sys::error::StepError;
use boundary_sys::shared_byte;

/// The note holds a position in this list, counted from 1, or 0 while it is blank.
const CAUSES: [Cause; 12] = [
    Cause::Exited,
    Cause::Signal,
    Cause::StopFile,
    Cause::Timeout,
    Cause::IdleTimeout,
    Cause::ParentDied,
    Cause::LauncherLost,
    Cause::SupervisorLost,
    Cause::MemoryLimit,
    Cause::CpuLimit,
    Cause::StartFailed,
    Cause::InputTimeout,
];

/// A cause in memory that the layers share, and that no command inherits.
#[derive(Clone, Copy)]
pub struct KillNote(&'static AtomicU8);

impl KillNote {
    /// Makes a blank note, which the processes that are forked from now on can read.
    pub fn new() -> Result<Self, StepError> {
        Ok(Self(shared_byte::map()?))
    }

    /// Writes the cause. This must come before the first KILL.
    pub fn write(self, cause: Cause) {
        let index = CAUSES.iter().position(|known| *known == cause).unwrap_or(0);
        self.0.store(index as u8 + 1, Ordering::SeqCst);
    }

    pub(crate) fn read(self) -> Option<Cause> {
        let index = self.0.load(Ordering::SeqCst).checked_sub(1)?;
        CAUSES.get(usize::from(index)).copied()
    }
}
