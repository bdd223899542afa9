//! Decides how long the search for planted repositories may take.

use std::time::{Duration, Instant};

/// The search gives up after this long.
const LIMIT: Duration = Duration::from_secs(3);

/// It gives up after this long if somebody is waiting for a stop. A command can provoke a stop, so
/// the search is never skipped.
const LIMIT_IN_A_STOP: Duration = Duration::from_millis(400);

pub(super) struct SearchTime<'a> {
    started: Instant,
    is_stopping: &'a dyn Fn() -> bool,
}

impl<'a> SearchTime<'a> {
    pub(super) fn start(is_stopping: &'a dyn Fn() -> bool) -> Self {
        Self {
            started: Instant::now(),
            is_stopping,
        }
    }

    /// Returns the limit that has passed, if one has.
    pub(super) fn passed_limit(&self) -> Option<Duration> {
        let elapsed = self.started.elapsed();
        if elapsed > LIMIT {
            Some(LIMIT)
        } else if elapsed > LIMIT_IN_A_STOP && (self.is_stopping)() {
            Some(LIMIT_IN_A_STOP)
        } else {
            None
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn is_over(seconds: u64, is_stopping: bool) -> bool {
        let time = SearchTime {
            started: Instant::now() - Duration::from_secs(seconds),
            is_stopping: &|| is_stopping,
        };
        time.passed_limit().is_some()
    }

    #[test]
    fn a_stop_shortens_the_search_but_does_not_skip_it() {
        assert!(!is_over(0, true));
        assert!(is_over(1, true));
        assert!(!is_over(1, false));
        assert!(is_over(4, false));
    }
}
