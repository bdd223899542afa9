//! Holds the settings that say when a tree is stopped, and how.

use std::time::Duration;

use boundary_report::Cause;
use boundary_sys::signal::Signal;
use serde::{Deserialize, Serialize};

/// No duration in a policy may exceed a hundred years, so that no deadline can overflow the clock.
pub const MAX_DURATION: Duration = Duration::from_secs(36_500 * 86_400);
/// Examining a tree may delay a stop this long at most, which the layers above still wait for.
pub const MAX_DIAGNOSIS_TIME: Duration = Duration::from_secs(1);

/// The settings for stopping one tree. The names of its fields are part of the control protocol.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct StopPolicy {
    /// A stop begins this long after the start.
    pub timeout: Option<Duration>,
    /// A stop begins this long after the last output.
    pub idle_timeout: Option<Duration>,
    /// A stop begins when the tree has done nothing for this long but wait for input.
    #[serde(default)]
    pub input_timeout: Option<Duration>,
    /// Before a stop for a deadline or a limit, the tree is examined for at most this long.
    #[serde(default = "default_diagnosis_time")]
    pub diagnosis_time: Duration,
    /// A line is printed on stderr this often.
    pub heartbeat: Option<Duration>,
    /// The stop signal follows a request after this long.
    pub stop_delay: Duration,
    /// A stop sends this signal, unless its request names another.
    pub signal: Signal,
    pub order: StopOrder,
    /// KILL follows the stop signal after this long. `None` waits for the main process for ever.
    pub grace: Option<Duration>,
    /// Whatever is alive this long after KILL is reported as a survivor.
    pub kill_wait: Duration,
    pub leftovers: Leftovers,
    /// This replaces the grace when only leftovers are to be stopped.
    pub leftover_grace: Duration,
    /// If this is set, the status after a deadline is the command's own and not 124.
    pub preserve_status: bool,
}

/// Who gets the stop signal first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopOrder {
    /// The whole tree gets it at once.
    All,
    /// The main process gets it, and the rest get it when that has exited.
    MainFirst,
    /// The main process's group gets it, and the rest get it when the main process has exited. Only
    /// the drop-ins use this, so it never travels to a live boundary of another version.
    GroupFirst,
    /// Only the main process gets it, as with `timeout --foreground`.
    MainOnly,
}

/// What becomes of the rest of the tree when the main process exits by itself.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Leftovers {
    /// The leftovers are stopped.
    Stop,
    /// The run lasts until the leftovers have ended.
    Wait,
    /// The run is reported at once, and the leftovers live on.
    Keep,
}

impl Default for StopPolicy {
    fn default() -> Self {
        Self {
            timeout: None,
            idle_timeout: None,
            input_timeout: None,
            diagnosis_time: default_diagnosis_time(),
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

fn default_diagnosis_time() -> Duration {
    Duration::from_millis(50)
}

impl StopPolicy {
    /// Returns how long the stop signal waits. A deadline or a limit must not be overrun, so only
    /// a request is delayed.
    pub fn delay_for(&self, cause: Cause) -> Duration {
        match cause {
            Cause::Signal | Cause::StopFile | Cause::ParentDied => self.stop_delay,
            _ => Duration::ZERO,
        }
    }

    /// Returns how much longer than by default the tree may be examined before this stop.
    pub(crate) fn extra_diagnosis_time(&self, cause: Cause) -> Duration {
        if !cause.is_deadline_or_limit() {
            return Duration::ZERO;
        }
        self.diagnosis_time.saturating_sub(default_diagnosis_time())
    }

    /// Returns the grace of leftovers, which is never longer than that of a stop.
    pub fn grace_for_leftovers(&self) -> Duration {
        self.leftover_grace.min(self.grace.unwrap_or(MAX_DURATION))
    }

    /// Returns whether the timers are safe with this policy, which may have come over a socket.
    pub fn is_valid(&self) -> bool {
        let durations = [
            self.timeout,
            self.idle_timeout,
            self.input_timeout,
            self.heartbeat,
            self.grace,
            Some(self.stop_delay),
            Some(self.kill_wait),
            Some(self.leftover_grace),
        ];
        for duration in durations.into_iter().flatten() {
            if duration > MAX_DURATION {
                return false;
            }
        }
        // A heartbeat of zero would always be due, and the supervisor would spin.
        self.heartbeat != Some(Duration::ZERO) && self.diagnosis_time <= MAX_DIAGNOSIS_TIME
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_duration_is_valid_up_to_a_hundred_years() {
        let setters: [fn(&mut StopPolicy, Duration); 8] = [
            |policy, length| policy.timeout = Some(length),
            |policy, length| policy.idle_timeout = Some(length),
            |policy, length| policy.input_timeout = Some(length),
            |policy, length| policy.heartbeat = Some(length),
            |policy, length| policy.grace = Some(length),
            |policy, length| policy.stop_delay = length,
            |policy, length| policy.kill_wait = length,
            |policy, length| policy.leftover_grace = length,
        ];
        for set in setters {
            let mut policy = StopPolicy::default();
            set(&mut policy, Duration::from_secs(3_153_600_000));
            assert!(policy.is_valid(), "{policy:?}");
            set(&mut policy, Duration::from_secs(3_153_600_001));
            assert!(!policy.is_valid(), "{policy:?}");
        }
    }

    #[test]
    fn a_heartbeat_of_zero_is_invalid() {
        let policy = StopPolicy {
            heartbeat: Some(Duration::ZERO),
            ..StopPolicy::default()
        };
        assert!(!policy.is_valid());
    }
}
