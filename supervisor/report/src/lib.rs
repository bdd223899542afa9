//! What happened to a command, and the exit status that follows from it.

mod confinement;
pub mod event;

use std::fmt;
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::confinement::{
    Enforcement, Gap, LimitsReport, SandboxLayer, SandboxMode, SandboxReport,
};
pub use boundary_sys::exit::Exit;
use boundary_sys::signal::Signal;

/// The most entries that a list in a report holds. The count beside it is not capped.
pub const LIST_CAP: usize = 32;

/// The exit status after a deadline.
pub const TIMED_OUT: u8 = 124;

/// The exit status of `boundary`'s own failures.
pub const FAILED: u8 = 125;

/// The evidence of one run, written once its tree is gone.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct Report {
    /// The version of this format.
    pub version: u32,
    /// What ended the run.
    pub cause: Cause,
    /// The main process's exit code; null if it died of a signal, never ran, or its end is unknown.
    pub exit_code: Option<u8>,
    /// The signal that ended the main process, if one did.
    pub signal: Option<Signal>,
    /// The exit status of `boundary` itself, as a shell shows it.
    pub exit_status: u8,
    /// Whether KILL was needed.
    pub escalated: bool,
    /// What held the tree; null if a live boundary was never reached.
    pub containment: Option<Containment>,
    /// Why that containment was used.
    pub containment_reason: String,
    /// Processes other than the main one that had to be signalled; at most 32, the killed ones first.
    pub leftovers: Vec<Leftover>,
    /// How many there were in all.
    pub leftover_count: usize,
    /// Processes that were still alive when the wait after KILL ran out; at most 32.
    pub survivors: Vec<Survivor>,
    /// How many there were in all.
    pub survivor_count: usize,
    /// From the start to the end of the tree.
    pub wall_seconds: f64,
    /// User and system time of the whole tree; a lower bound without a cgroup.
    pub cpu_seconds: f64,
    /// The peak resident size of the largest single process.
    pub max_rss_bytes: u64,
    /// How much the command wrote to stdout; null if its output passed straight through.
    pub stdout_bytes: Option<u64>,
    /// The same for stderr. Where both led to one place, it counts as stdout.
    pub stderr_bytes: Option<u64>,
    /// Whether any output was cut by `--max-output`, or dropped.
    pub truncated: bool,
    /// Output that its reader did not take.
    pub dropped_bytes: u64,
    /// The job that the command, or what it left running, has become.
    pub job: Option<u64>,
    /// The sandbox, if there was one.
    pub sandbox: Option<SandboxReport>,
    /// The limits, if there were any.
    pub limits: Option<LimitsReport>,
    /// What went wrong, if `boundary` failed or the command could not be started.
    pub error: Option<String>,
}

/// What ended a run. When several things happen, the first one counts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Cause {
    /// The main process ended by itself, or of a signal that `boundary` did not send.
    Exited,
    /// TERM, or a signal named by `--stop-on`.
    Signal,
    /// The stop file appeared.
    StopFile,
    /// The wall-clock deadline passed.
    Timeout,
    /// There was no output for too long.
    IdleTimeout,
    /// The calling process died.
    ParentDied,
    /// The outermost process was killed.
    LauncherLost,
    /// An inner layer was killed, or stopped answering.
    SupervisorLost,
    /// The tree used too much memory.
    MemoryLimit,
    /// The tree used up its CPU time.
    CpuLimit,
    /// The command never ran.
    StartFailed,
}

/// What keeps a tree from escaping.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[serde(rename_all = "snake_case")]
pub enum Containment {
    /// The container's PID namespace, of which `boundary` is PID 1.
    Init,
    /// A new PID namespace.
    Namespace,
    /// Adoption of orphans, and a sweep.
    Subreaper,
}

/// A process that `boundary` had to end.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Leftover {
    /// The kernel's name for it, at most 15 bytes.
    pub name: String,
    /// The last signal that it had to be sent.
    pub ended_by: Signal,
}

/// A process that KILL did not end in time.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub struct Survivor {
    /// The kernel's name for it.
    pub name: String,
    /// Its PID as the command saw it.
    pub pid: i32,
    /// Its state, in the letters of `ps`: `D` is uninterruptible sleep.
    pub state: char,
}

impl Cause {
    /// Whether a budget of time ran out.
    pub fn is_deadline(self) -> bool {
        matches!(self, Self::Timeout | Self::IdleTimeout | Self::CpuLimit)
    }
}

macro_rules! display_as_in_json {
    ($($type:ty),*) => {$(
        impl fmt::Display for $type {
            fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.serialize(out)
            }
        }
    )*};
}
display_as_in_json!(Cause, Containment, SandboxLayer);

impl Report {
    /// Whether the command exited 0, with no deadline, limit or failure in the way.
    pub fn success(&self) -> bool {
        self.exit_status == 0
    }

    /// Whether a budget of time began the stop. No exit status and no signal counts as that.
    pub fn timed_out(&self) -> bool {
        self.cause.is_deadline()
    }
}

/// The steps by which the layers fill in a report.
#[doc(hidden)]
impl Report {
    pub fn blank(containment: Option<Containment>, containment_reason: String) -> Self {
        Self {
            version: 1,
            cause: Cause::Exited,
            exit_code: None,
            signal: None,
            exit_status: 0,
            escalated: false,
            containment,
            containment_reason,
            leftovers: Vec::new(),
            leftover_count: 0,
            survivors: Vec::new(),
            survivor_count: 0,
            wall_seconds: 0.0,
            cpu_seconds: 0.0,
            max_rss_bytes: 0,
            stdout_bytes: None,
            stderr_bytes: None,
            truncated: false,
            dropped_bytes: 0,
            job: None,
            sandbox: None,
            limits: None,
            error: None,
        }
    }

    /// One that only gathers what it took to end some processes, for another to [absorb](Self::absorb).
    pub fn accumulator() -> Self {
        Self::blank(None, String::new())
    }

    /// Records how the run ended. A failure that is already recorded keeps its status.
    pub fn conclude(&mut self, cause: Cause, main: Option<Exit>, preserve_status: bool) {
        self.cause = cause;
        (self.exit_code, self.signal) = Exit::split(main);
        if self.error.is_none() {
            self.exit_status = match cause {
                Cause::MemoryLimit => Exit::Signal(Signal::KILL).status(),
                _ if cause.is_deadline() && !preserve_status => TIMED_OUT,
                _ => main.unwrap_or(Exit::Signal(Signal::TERM)).status(),
            };
        }
    }

    /// For a boundary with no command of its own, of which a stop is all that was asked.
    pub fn conclude_without_command(&mut self, cause: Cause) {
        self.conclude(cause, Some(Exit::Code(0)), false);
        self.exit_code = None;
    }

    pub fn has_main_ended(&self) -> bool {
        self.exit_code.is_some() || self.signal.is_some()
    }

    /// Adds what it took to end another tree in the same boundary.
    pub fn merge(&mut self, other: &Self) {
        self.escalated |= other.escalated;
        self.add_leftovers(other.leftovers.iter().cloned());
        self.leftover_count += other.leftover_count - other.leftovers.len();
        if other.survivor_count > 0 {
            self.add_survivors(other.survivors.clone());
        }
    }

    /// Records a failure. Of two, the higher status wins and both messages are kept.
    pub fn fail(&mut self, status: u8, message: impl fmt::Display) {
        (self.exit_status, self.error) = match self.error.take() {
            Some(earlier) => (
                self.exit_status.max(status),
                Some(format!("{earlier}; {message}")),
            ),
            None => (status, Some(message.to_string())),
        };
    }

    pub fn add_leftovers(&mut self, leftovers: impl IntoIterator<Item = Leftover>) {
        let listed = self.leftovers.len();
        self.leftovers.extend(leftovers);
        self.leftover_count += self.leftovers.len() - listed;
        self.leftovers
            .sort_by_key(|leftover| leftover.ended_by != Signal::KILL);
        self.leftovers.truncate(LIST_CAP);
    }

    /// Records that the tree did not end, which is a failure even if no survivor could be named.
    pub fn add_survivors(&mut self, mut survivors: Vec<Survivor>) {
        self.survivor_count += survivors.len().max(1);
        survivors.truncate(LIST_CAP - self.survivors.len());
        let names = survivors
            .iter()
            .map(|Survivor { name, pid, state }| format!("{name:?} (pid {pid}, state {state})"));
        let names = if survivors.is_empty() {
            vec!["a process that /proc hides".into()]
        } else {
            names.collect()
        };
        self.fail(
            FAILED,
            format_args!(
                "still alive after KILL and --kill-wait: {}",
                names.join(", ")
            ),
        );
        self.survivors.append(&mut survivors);
    }

    /// How the launcher ends: of the command's own signal wherever that is what the status stands for.
    pub fn launcher_exit(&self) -> Exit {
        let mirrored = self
            .signal
            .map(Exit::Signal)
            .filter(|exit| exit.status() == self.exit_status);
        mirrored
            .filter(|_| self.cause != Cause::MemoryLimit)
            .unwrap_or(Exit::Code(self.exit_status))
    }
}

/// Rounded to the microsecond, so that it prints briefly.
pub fn seconds(duration: Duration) -> f64 {
    duration.as_micros() as f64 / 1e6
}

#[cfg(test)]
mod tests {
    use super::*;

    const KILLED: Exit = Exit::Signal(Signal::KILL);

    fn concluded(cause: Cause, main: Exit, preserve_status: bool) -> Report {
        let mut report = Report::blank(None, String::new());
        report.conclude(cause, Some(main), preserve_status);
        report
    }

    #[test]
    fn the_status_follows_the_cause_and_never_a_number() {
        for (cause, main, preserve_status, wanted) in [
            (Cause::Exited, Exit::Code(124), false, Exit::Code(124)),
            (Cause::Exited, KILLED, false, KILLED),
            (Cause::Signal, Exit::Code(3), false, Exit::Code(3)),
            (Cause::Timeout, Exit::Code(0), false, Exit::Code(124)),
            (Cause::CpuLimit, KILLED, false, Exit::Code(124)),
            (Cause::Timeout, KILLED, true, KILLED),
            (Cause::MemoryLimit, Exit::Code(0), true, Exit::Code(137)),
            (Cause::MemoryLimit, KILLED, false, Exit::Code(137)),
        ] {
            assert_eq!(
                concluded(cause, main, preserve_status).launcher_exit(),
                wanted,
                "{cause}, {main}"
            );
        }
    }

    #[test]
    fn a_survivor_outranks_a_timeout_and_lists_are_capped() {
        let mut report = concluded(Cause::Timeout, KILLED, false);
        report.add_survivors(vec![
            Survivor {
                name: "stuck".into(),
                pid: 7,
                state: 'D'
            };
            100
        ]);
        assert_eq!(report.launcher_exit(), Exit::Code(FAILED));
        assert_eq!(
            (report.survivors.len(), report.survivor_count),
            (LIST_CAP, 100)
        );
        assert!(report.error.unwrap().contains("\"stuck\" (pid 7, state D)"));
    }
}
