//! Keeps the launcher's two threads from writing evidence at the same time.
//!
//! A set-up can come unstuck just as the watching thread takes over. It would then remove that
//! thread's report as an older one. A mutex would not do, because its holder may be stuck.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::SeqCst;
use std::thread;
use std::time::{Duration, Instant};

/// A main thread that holds the lock for longer than this counts as stuck.
const SEIZE_TIMEOUT: Duration = Duration::from_millis(250);
const RETRY_INTERVAL: Duration = Duration::from_millis(1);

#[derive(Default)]
pub(super) struct EvidenceLock {
    is_held: AtomicBool,
    is_seized: AtomicBool,
}

/// The main thread may touch the evidence until it drops this.
pub(super) struct EvidenceGuard(Arc<EvidenceLock>);

impl EvidenceLock {
    /// Takes the lock for the main thread. Once it has been seized, this never returns.
    pub(super) fn hold(self: &Arc<Self>) -> EvidenceGuard {
        // Each thread sets its own flag before it reads the other's, so one of them must notice.
        self.is_held.store(true, SeqCst);
        while self.is_seized.load(SeqCst) {
            self.is_held.store(false, SeqCst);
            thread::park();
        }
        EvidenceGuard(Arc::clone(self))
    }

    /// Takes the lock for good, for the thread that is about to end the process.
    pub(super) fn seize(&self) {
        self.is_seized.store(true, SeqCst);
        let deadline = Instant::now() + SEIZE_TIMEOUT;
        while self.is_held.load(SeqCst) && Instant::now() < deadline {
            thread::sleep(RETRY_INTERVAL);
        }
    }
}

impl Drop for EvidenceGuard {
    fn drop(&mut self) {
        self.0.is_held.store(false, SeqCst);
    }
}
