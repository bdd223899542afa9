//! When a tree is stopped, and how.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use boundary_report::Cause;
use boundary_sys::signal::Signal;

/// The longest duration in a policy, a hundred years. Within it no deadline can overflow the clock.
pub const MAX_DURATION: Duration = Duration::from_secs(36_500 * 86_400);

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopPolicy {
    pub timeout: Option<Duration>,
    pub idle_timeout: Option<Duration>,
    pub heartbeat: Option<Duration>,
    /// From a request to the stop signal.
    pub stop_delay: Duration,
    pub signal: Signal,
    pub order: StopOrder,
    /// From the stop signal to KILL. `None` never escalates while the main process lives.
    pub grace: Option<Duration>,
    /// From KILL to naming the survivors.
    pub kill_wait: Duration,
    pub leftovers: Leftovers,
    pub leftover_grace: Duration,
    /// Whether a deadline leaves the exit status as the command made it.
    pub preserve_status: bool,
}

/// Who gets the stop signal first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopOrder {
    /// The whole tree at once.
    All,
    /// The main process, and the rest when it has exited.
    MainFirst,
    /// The main process and no other, as `timeout --foreground` does.
    MainOnly,
}

/// What becomes of the rest of the tree when the main process exits by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Leftovers {
    /// Stop them.
    Stop,
    /// Wait for them.
    Wait,
    /// Report at once, and let them live on.
    Keep,
}

impl Default for StopPolicy {
    fn default() -> Self {
        Self {
            timeout: None,
            idle_timeout: None,
            heartbeat: None,
            stop_delay: Duration::ZERO,
            signal: Signal::TERM,
            order: StopOrder::All,
            grace: Some(Duration::from_secs(5)),
            kill_wait: Duration::from_secs(10),
            leftovers: Leftovers::Stop,
            leftover_grace: Duration::from_secs(1),
            preserve_status: false,
        }
    }
}

impl StopPolicy {
    /// Only a request waits: a deadline or a limit that could be overrun would not be one.
    pub fn delay_for(&self, cause: Cause) -> Duration {
        match cause {
            Cause::Signal | Cause::StopFile | Cause::ParentDied => self.stop_delay,
            _ => Duration::ZERO,
        }
    }

    pub fn grace_for_leftovers(&self) -> Duration {
        self.leftover_grace.min(self.grace.unwrap_or(MAX_DURATION))
    }

    /// Whether the clock arithmetic and the timers are safe with this policy, which may have come over a socket.
    pub fn is_valid(&self) -> bool {
        let optional = [self.timeout, self.idle_timeout, self.heartbeat, self.grace]
            .into_iter()
            .flatten();
        optional
            .chain([self.stop_delay, self.kill_wait, self.leftover_grace])
            .all(|duration| duration <= MAX_DURATION)
            && self.heartbeat != Some(Duration::ZERO)
    }
}
