//! Waits for conditions, and varies the timing of races.

use std::thread;
use std::time::{Duration, Instant};

use rustix::time::{ClockId, clock_gettime};

/// How long anything may take. It tells a hang from a busy machine, and measures nothing.
pub const LIVENESS_LIMIT: Duration = Duration::from_secs(30);

/// Returns whether the suite runs on an emulated processor. There it tries fewer settings and
/// rounds, one at a time.
pub fn is_emulated() -> bool {
    std::env::var_os("BOUNDARY_TEST_EMULATED").is_some()
}

/// Returns how many of a race's rounds to play. The default tests play a tenth, to stay quick.
pub fn share_of_rounds(all: usize) -> usize {
    match std::env::var_os("BOUNDARY_TEST_ALL_ROUNDS") {
        Some(_) => all,
        None => all.div_ceil(10).max(2),
    }
}

/// Returns the seconds of a `--timeout` by which the command must have started. The set-up counts
/// toward a timeout, so with a shorter one a test must allow for a command that never ran.
pub fn time_to_start() -> f64 {
    if is_emulated() { 6.0 } else { 2.0 }
}

/// Polls until `probe` has a value, and fails the test if it never has.
#[track_caller]
pub fn await_value<T>(what: &str, mut probe: impl FnMut() -> Option<T>) -> T {
    let start = Instant::now();
    loop {
        if let Some(value) = probe() {
            return value;
        }
        assert!(
            start.elapsed() < LIVENESS_LIMIT,
            "gave up waiting for {what}"
        );
        let pause = if is_emulated() {
            Duration::from_millis(20)
        } else {
            (start.elapsed() / 4).clamp(Duration::from_micros(100), Duration::from_millis(10))
        };
        thread::sleep(pause);
    }
}

/// Polls until the condition holds, and fails the test if it never does.
#[track_caller]
pub fn await_that(what: &str, mut holds: impl FnMut() -> bool) {
    await_value(what, || if holds() { Some(()) } else { None });
}

/// Waits until a change to a file gets a later time than every change so far. Before Linux 6.13,
/// that takes a tick of the kernel's clock.
pub fn await_later_file_times() {
    let exact = clock_gettime(ClockId::Realtime);
    await_that("a tick", || clock_gettime(ClockId::RealtimeCoarse) > exact);
}

/// Returns a shell command that waits until the file exists.
pub fn until_exists(file: &str) -> String {
    format!("until [ -e {file} ]; do sleep 0.01; done")
}

/// Returns the current time on the clock that the event log uses.
pub fn monotonic_seconds() -> f64 {
    let now = clock_gettime(ClockId::Monotonic);
    now.tv_sec as f64 + now.tv_nsec as f64 / 1e9
}

/// Seeded delays that move a test across the window of a race.
pub struct Jitter(fastrand::Rng);

impl Jitter {
    /// The longest delay, which is a little longer than a start-up on a busy machine.
    const LONGEST: Duration = Duration::from_millis(12);

    /// Creates the sequence of delays that belongs to the seed.
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed))
    }

    /// Returns the next delay. Short delays are the likeliest, so that a fast machine's start-up is
    /// covered as densely as a slow one's.
    pub fn delay(&mut self) -> Duration {
        let slowdown = if is_emulated() { 20 } else { 1 };
        Self::LONGEST.mul_f64(self.0.f64().powi(2)) * slowdown
    }

    /// Sleeps for the next delay.
    pub fn pause(&mut self) {
        thread::sleep(self.delay());
    }
}
