//! Bounds every wait with a deadline. Most waits also end early when the user interrupts the run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

/// The error of a wait that the user interrupted.
#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

/// The error of a wait that reached its deadline. It holds what was awaited.
#[derive(Debug, thiserror::Error)]
#[error("gave up waiting for {0}")]
pub struct TimedOut(String);

/// Makes HUP, INT and TERM interrupt the waits instead of killing us, so that we can clean up.
pub fn catch_interruptions() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

/// The moment at which a wait gives up.
#[derive(Clone, Copy)]
pub struct Deadline {
    end: Instant,
    is_interruptible: bool,
}

impl Deadline {
    pub fn after(time: Duration) -> Self {
        Self {
            end: Instant::now() + time,
            is_interruptible: true,
        }
    }

    /// Returns a deadline for a step that is not under test. It is long enough for an emulated
    /// machine.
    pub fn generous() -> Self {
        Self::after(Duration::from_secs(120))
    }

    /// Returns a deadline for a step that creates or removes something. Interrupting such a step
    /// could leave that thing behind.
    pub fn uninterruptible() -> Self {
        Self {
            is_interruptible: false,
            ..Self::generous()
        }
    }

    /// Polls until `probe` has a value. Fails with [`TimedOut`], [`Interrupted`] or the probe's own
    /// error.
    pub fn wait_for<T>(
        self,
        what: &str,
        mut probe: impl FnMut() -> Result<Option<T>>,
    ) -> Result<T> {
        loop {
            if self.is_interruptible && is_interrupted() {
                bail!(Interrupted);
            }
            if Instant::now() > self.end {
                bail!(TimedOut(what.into()));
            }
            if let Some(value) = probe()? {
                return Ok(value);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    /// Polls until the condition holds. Fails as [`Deadline::wait_for`] does.
    pub fn wait_until(self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        self.wait_for(what, || if holds()? { Ok(Some(())) } else { Ok(None) })
    }
}
