//! Keeps every kind of stop working while the launcher sets up.
//!
//! Set-up opens paths, and any such call can block for ever: on a FIFO, or on a network file system
//! where no signal handler would run. So a second thread watches for a stop, and ends the process
//! if the main thread does not act on it soon. That thread is gone before the first layer is
//! forked, and a set-up in which nothing can block does without it.

use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, OnceLock};
use std::thread::{self, JoinHandle};
use std::time::{Duration, Instant};

use boundary_report::Cause;
use boundary_supervisor::evidence::Evidence;
use boundary_sys::signal::spawn_thread;

use super::early_stop::{EarlyStop, StopConditions, Subject};
use super::evidence_lock::{EvidenceGuard, EvidenceLock};
use super::local_path::is_surely_local;
use super::stop_triggers::Parent;
use super::takeover::{Progress, Takeover};
use crate::runtime::caller::Caller;
use crate::runtime::descriptor_path::descriptor_named_by;
use crate::runtime::evidence::discard_older_report;
use crate::spec::{EvidenceSpec, Spec};

const CHECK_INTERVAL: Duration = Duration::from_millis(10);

/// The main thread has this long to reach its own check for a stop, where it can undo its work.
const TAKEOVER_DELAY: Duration = Duration::from_millis(100);

/// The watch over one set-up. Dropping it ends its thread, or never returns if that has taken over.
pub(crate) struct SetUpWatch {
    shared: Arc<Shared>,
    thread: Option<JoinHandle<()>>,
}

/// What the main thread and the watching threads have in common.
struct Shared {
    conditions: StopConditions,
    stop_file: Option<PathBuf>,
    state_stop_file: OnceLock<PathBuf>,
    /// This is true during each look for a stop file, which may never return.
    is_looking: AtomicBool,
    has_seen_stop_file: AtomicBool,
    evidence_lock: Arc<EvidenceLock>,
    progress: Progress,
    is_over: AtomicBool,
}

impl SetUpWatch {
    /// Begins to watch. `opens_paths` says whether options that `spec` does not show yet name any.
    pub(crate) fn start(subject: Subject, spec: &Spec, caller: &Caller, opens_paths: bool) -> Self {
        let shared = Arc::new(Shared {
            conditions: StopConditions::new(subject, spec, caller),
            stop_file: spec.triggers.stop_file.clone(),
            state_stop_file: OnceLock::new(),
            is_looking: AtomicBool::new(false),
            has_seen_stop_file: AtomicBool::new(false),
            evidence_lock: Arc::default(),
            progress: Progress::default(),
            is_over: AtomicBool::new(false),
        });
        let mut thread = None;
        if opens_paths || names_remote_path(spec) {
            let takeover = Takeover::prepare(spec, &caller.descriptors);
            let parent = spec.triggers.parent.and_then(|pid| Parent::watch(pid).ok());
            let shared = Arc::clone(&shared);
            // If no thread can be had, the fork that comes next fails too, and says why.
            thread = spawn_thread(move || watch(&shared, parent, takeover)).ok();
        }
        Self { shared, thread }
    }

    pub(super) fn conditions(&self) -> &StopConditions {
        &self.shared.conditions
    }

    /// The main thread must hold this lock whenever it opens or writes evidence during the watch.
    pub(super) fn lock_evidence(&self) -> EvidenceGuard {
        self.shared.evidence_lock.hold()
    }

    /// Ends the watch over a set-up that was refused before it could open its report.
    pub(crate) fn end_without_report(self, paths: &EvidenceSpec) {
        let guard = self.lock_evidence();
        discard_older_report(paths);
        drop(guard);
    }

    /// Also watches the stop file of a state folder that we have taken, and reports into it.
    pub(super) fn add_state_folder(&self, stop_file: PathBuf, evidence: &Evidence) {
        self.shared.progress.note_state_folder(evidence);
        let _ = self.shared.state_stop_file.set(stop_file);
    }

    pub(super) fn note_logged_start(&self) {
        self.shared.progress.note_logged_start();
    }

    /// Ends the thread. From here on, the main thread must look for a stop itself.
    pub(super) fn end_thread(&mut self) {
        if let Some(thread) = self.thread.take() {
            self.shared.is_over.store(true, Ordering::SeqCst);
            thread.thread().unpark();
            let _ = thread.join();
        }
    }
}

impl Drop for SetUpWatch {
    fn drop(&mut self) {
        self.end_thread();
    }
}

impl Shared {
    fn is_over(&self) -> bool {
        self.is_over.load(Ordering::SeqCst)
    }

    fn stop_files(&self) -> impl Iterator<Item = &PathBuf> {
        self.stop_file.iter().chain(self.state_stop_file.get())
    }

    fn check(&self, parent: Option<&Parent>) -> Option<EarlyStop> {
        if self.has_seen_stop_file.load(Ordering::SeqCst) {
            return Some(EarlyStop::new(Cause::StopFile));
        }
        if parent.is_some_and(Parent::has_died) {
            return Some(EarlyStop::new(Cause::ParentDied));
        }
        self.conditions.check()
    }
}

/// Returns whether the report, the event log or the stop file may be on a file system that can
/// hang. Nothing else makes them block, since they are opened without waiting for a FIFO's reader.
fn names_remote_path(spec: &Spec) -> bool {
    let evidence = &spec.evidence;
    for path in evidence.report.iter().chain(&evidence.events) {
        if descriptor_named_by(path).is_none() && !is_surely_local(path) {
            return true;
        }
    }
    let stop_file = spec.triggers.stop_file.as_deref();
    stop_file.is_some_and(|path| !is_surely_local(path))
}

/// Runs until the set-up is over, or ends the process.
fn watch(shared: &Arc<Shared>, parent: Option<Parent>, takeover: Takeover) {
    let mut poller: Option<JoinHandle<()>> = None;
    let mut due = None;
    loop {
        thread::park_timeout(CHECK_INTERVAL);
        if shared.is_over() && !shared.is_looking.load(Ordering::SeqCst) {
            break;
        }
        // The stop file's own file system may be the one that is stuck, so it gets a thread too.
        if poller.is_none() && shared.stop_files().next().is_some() {
            let shared = Arc::clone(shared);
            poller = spawn_thread(move || poll_stop_files(&shared)).ok();
        }
        if due.is_none()
            && let Some(stop) = shared.check(parent.as_ref())
        {
            due = Some((stop, Instant::now() + TAKEOVER_DELAY));
        }
        if let Some((stop, deadline)) = due
            && deadline <= Instant::now()
        {
            shared.evidence_lock.seize();
            let shared = Arc::clone(shared);
            takeover.end_process(stop, move |takeover| {
                takeover.report(stop, &shared.conditions, &shared.progress)
            });
        }
    }
    if let Some(poller) = poller {
        poller.thread().unpark();
        let _ = poller.join();
    }
}

fn poll_stop_files(shared: &Shared) {
    loop {
        // The flag is set first, so that no look begins after the watcher has decided to join us.
        shared.is_looking.store(true, Ordering::SeqCst);
        let is_over = shared.is_over();
        if !is_over && shared.stop_files().any(|it| it.symlink_metadata().is_ok()) {
            shared.has_seen_stop_file.store(true, Ordering::SeqCst);
        }
        shared.is_looking.store(false, Ordering::SeqCst);
        if is_over {
            return;
        }
        thread::park_timeout(CHECK_INTERVAL);
    }
}
