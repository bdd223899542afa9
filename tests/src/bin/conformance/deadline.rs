//! Every wait has a deadline, and most end early when the user interrupts the run.

use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, LazyLock};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use signal_hook::consts::{SIGHUP, SIGINT, SIGTERM};

static INTERRUPTED: LazyLock<Arc<AtomicBool>> = LazyLock::new(Arc::default);

#[derive(Debug, thiserror::Error)]
#[error("interrupted")]
pub struct Interrupted;

#[derive(Debug, thiserror::Error)]
#[error("gave up waiting for {0}")]
pub struct Late(String);

pub fn heed_interruptions() -> Result<()> {
    for signal in [SIGHUP, SIGINT, SIGTERM] {
        signal_hook::flag::register(signal, Arc::clone(&INTERRUPTED))?;
    }
    Ok(())
}

pub fn is_interrupted() -> bool {
    INTERRUPTED.load(Ordering::Relaxed)
}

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

    /// For a step that is not under test. It is long enough for an emulated machine.
    pub fn patient() -> Self {
        Self::after(Duration::from_secs(120))
    }

    /// For a step that makes or removes something: cut short, it could leave that behind.
    pub fn uninterruptible() -> Self {
        Self {
            is_interruptible: false,
            ..Self::patient()
        }
    }

    /// Polls until `probe` has a value. Fails with [`Late`], [`Interrupted`] or the probe's own error.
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
                bail!(Late(what.into()));
            }
            if let Some(value) = probe()? {
                return Ok(value);
            }
            thread::sleep(Duration::from_millis(20));
        }
    }

    pub fn wait_until(self, what: &str, mut holds: impl FnMut() -> Result<bool>) -> Result<()> {
        self.wait_for(what, || Ok(holds()?.then_some(())))
    }
}
