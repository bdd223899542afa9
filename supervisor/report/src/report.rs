//! Defines the report, and the rules by which it is filled in.

use std::fmt;
use std::time::Duration;

use boundary_sys::exit::Exit;
use boundary_sys::signal::Signal;
use serde::{Deserialize, Serialize};

use crate::cause::Cause;
use crate::containment::Containment;
use crate::denial::Denial;
use crate::image::ImageReport;
use crate::limits::LimitsReport;
use crate::network::NetworkReport;
use crate::process::{Leftover, Survivor};
use crate::sandbox::SandboxReport;
use crate::wait::WaitingProcess;

/// The most entries that a list in a report holds. The count beside it is not capped.
const LIST_CAP: usize = 32;
const MAX_PROCESSES: usize = 100;
/// A report travels between the layers in one packet, which would otherwise be cut without notice.
const MAX_PROCESS_BYTES: usize = 20 << 10;
const MAX_DENIALS: usize = 100;
/// This keeps a report within one message between the layers, which would shorten its flags.
const MAX_DENIAL_BYTES: usize = 16 << 10;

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
    /// How many leftovers there were in all.
    pub leftover_count: usize,
    /// Processes that were still alive when the wait after KILL ran out; at most 32.
    pub survivors: Vec<Survivor>,
    /// How many survivors there were in all.
    pub survivor_count: usize,
    /// The time from the start to the end of the tree.
    pub wall_seconds: f64,
    /// User and system time of the whole tree; a lower bound without a cgroup.
    pub cpu_seconds: f64,
    /// The peak resident size of the largest single process.
    pub max_rss_bytes: u64,
    /// How much the command wrote to stdout; null if its output passed straight through.
    pub stdout_bytes: Option<u64>,
    /// How much it wrote to stderr. If both streams led to one place, all counts as stdout.
    pub stderr_bytes: Option<u64>,
    /// Whether any output was cut by `--max-output`, or dropped.
    pub truncated: bool,
    /// How much output was dropped because its reader did not take it.
    pub dropped_bytes: u64,
    /// The job that the command, or what it left running, has become.
    pub job: Option<u64>,
    /// The id that a live boundary gave the command, if it came by `exec`. A job keeps this id.
    #[serde(default)]
    pub command_id: Option<u64>,
    /// The sandbox, if there was one.
    pub sandbox: Option<SandboxReport>,
    /// The image, if there was one.
    #[serde(default)]
    pub image: Option<ImageReport>,
    /// The limits, if there were any.
    pub limits: Option<LimitsReport>,
    /// What the filtered network carried and refused, if there was one. The commands of a live
    /// boundary share it, so only the boundary's own report has this.
    #[serde(default)]
    pub network: Option<NetworkReport>,
    /// The tree just before a deadline or a limit began the stop; at most 100, parents first.
    #[serde(default)]
    pub processes: Vec<WaitingProcess>,
    /// Whether that tree had more processes than fit, or than could be examined in time.
    #[serde(default)]
    pub processes_truncated: bool,
    /// One sentence about the process that held up the rest, if a deadline or a limit began the stop.
    #[serde(default)]
    pub diagnosis: Option<String>,
    /// Whether `--explain` recorded the refusals. If not, `denied` says nothing about them.
    #[serde(default)]
    pub denials_recorded: bool,
    /// With `--explain`, what the sandbox or a limit refused; at most 100.
    #[serde(default)]
    pub denied: Vec<Denial>,
    /// How many refusals there were beyond those.
    #[serde(default)]
    pub unlisted_denials: u64,
    /// What went wrong, if `boundary` failed or the command could not be started.
    pub error: Option<String>,
}

impl Report {
    /// Returns whether the command exited 0, with no deadline, limit or failure in the way.
    pub fn success(&self) -> bool {
        self.exit_status == 0
    }

    /// Returns whether a deadline began the stop. This is never inferred from a status or a signal.
    pub fn timed_out(&self) -> bool {
        self.cause.is_deadline()
    }
}

/// The layers fill in a report with these methods, which are no part of the library's interface.
#[doc(hidden)]
impl Report {
    /// Returns the report of a run in which nothing has happened yet.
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
            command_id: None,
            sandbox: None,
            image: None,
            limits: None,
            network: None,
            processes: Vec::new(),
            processes_truncated: false,
            diagnosis: None,
            denials_recorded: false,
            denied: Vec::new(),
            unlisted_denials: 0,
            error: None,
        }
    }

    /// Returns a report that only collects leftovers and survivors, for a later [`Self::merge`].
    pub fn accumulator() -> Self {
        Self::blank(None, String::new())
    }

    /// Records how the run ended. A failure that is already recorded keeps its status.
    pub fn conclude(&mut self, cause: Cause, main: Option<Exit>, preserve_status: bool) {
        self.cause = cause;
        (self.exit_code, self.signal) = Exit::split(main);
        if self.error.is_some() {
            return;
        }
        self.exit_status = if cause == Cause::MemoryLimit {
            Exit::Signal(Signal::KILL).status()
        } else if cause.is_deadline() && !preserve_status {
            TIMED_OUT
        } else {
            // A command that was stopped before it ran has the status of one that TERM ended.
            main.unwrap_or(Exit::Signal(Signal::TERM)).status()
        };
    }

    /// Records the end of a boundary that has no command of its own, for which a stop is a success.
    pub fn conclude_without_command(&mut self, cause: Cause) {
        self.conclude(cause, Some(Exit::Code(0)), false);
        self.exit_code = None;
    }

    /// Returns whether the report says how the main process ended.
    pub fn has_main_ended(&self) -> bool {
        self.exit_code.is_some() || self.signal.is_some()
    }

    /// Adds the escalation, leftovers, survivors and waits of another tree in the same boundary.
    pub fn merge(&mut self, other: &Self) {
        self.escalated |= other.escalated;
        self.add_leftovers(other.leftovers.iter().cloned());
        let unlisted = other.leftover_count.saturating_sub(other.leftovers.len());
        self.leftover_count += unlisted;
        if other.survivor_count > 0 {
            self.add_survivors(other.survivors.clone());
        }
        self.add_processes(&other.processes, other.processes_truncated);
        if self.diagnosis.is_none() {
            self.diagnosis = other.diagnosis.clone();
        }
    }

    /// Adds the denials of another command in the same boundary.
    pub fn merge_denials(&mut self, other: &Self) {
        self.add_denials(other.denied.iter().cloned());
        self.unlisted_denials += other.unlisted_denials;
        self.denials_recorded |= other.denials_recorded;
    }

    /// Lists as many of the processes as fit. `is_truncated` says that their tree has more.
    pub fn add_processes(&mut self, processes: &[WaitingProcess], is_truncated: bool) {
        self.processes_truncated |= is_truncated;
        let mut bytes: usize = self.processes.iter().map(WaitingProcess::text_bytes).sum();
        for process in processes {
            bytes += process.text_bytes();
            if self.processes.len() >= MAX_PROCESSES || bytes > MAX_PROCESS_BYTES {
                self.processes_truncated = true;
                return;
            }
            self.processes.push(process.clone());
        }
    }

    /// Adds each denial to the entry for the same thing, or lists it if it fits, or else counts it.
    pub fn add_denials(&mut self, denials: impl IntoIterator<Item = Denial>) {
        let size = |it: &Denial| it.target.len() + it.allow.as_ref().map_or(0, String::len);
        for denial in denials {
            let is_same = |it: &Denial| it.kind == denial.kind && it.target == denial.target;
            let bytes = self.denied.iter().map(size).sum::<usize>() + size(&denial);
            if let Some(position) = self.denied.iter().position(is_same) {
                self.denied[position].count += denial.count;
            } else if self.denied.len() < MAX_DENIALS && bytes <= MAX_DENIAL_BYTES {
                self.denied.push(denial);
            } else {
                self.unlisted_denials += denial.count;
            }
        }
    }

    /// Records a failure. After an earlier one, the higher status wins and both messages are kept.
    pub fn fail(&mut self, status: u8, message: impl fmt::Display) {
        if let Some(earlier) = &self.error {
            self.exit_status = self.exit_status.max(status);
            self.error = Some(format!("{earlier}; {message}"));
        } else {
            self.exit_status = status;
            self.error = Some(message.to_string());
        }
    }

    /// Counts the leftovers, and lists as many as fit. Those that needed KILL are listed first.
    pub fn add_leftovers(&mut self, leftovers: impl IntoIterator<Item = Leftover>) {
        for leftover in leftovers {
            self.leftovers.push(leftover);
            self.leftover_count += 1;
        }
        self.leftovers
            .sort_by_key(|leftover| leftover.ended_by != Signal::KILL);
        self.leftovers.truncate(LIST_CAP);
    }

    /// Records that the tree did not end, which is a failure even if no survivor could be named.
    pub fn add_survivors(&mut self, mut survivors: Vec<Survivor>) {
        self.survivor_count += survivors.len().max(1);
        survivors.truncate(LIST_CAP.saturating_sub(self.survivors.len()));
        let names = describe_survivors(&survivors);
        let message = format!("still alive after KILL and --kill-wait: {names}");
        self.fail(FAILED, message);
        self.survivors.append(&mut survivors);
    }

    /// Returns how the launcher must end. It dies of the command's signal if the status stands for
    /// that signal, and otherwise exits with the status.
    pub fn launcher_exit(&self) -> Exit {
        if let Some(signal) = self.signal
            && Exit::Signal(signal).status() == self.exit_status
            && self.cause != Cause::MemoryLimit
        {
            return Exit::Signal(signal);
        }
        Exit::Code(self.exit_status)
    }
}

fn describe_survivors(survivors: &[Survivor]) -> String {
    if survivors.is_empty() {
        return "a process that /proc hides, or that cannot be reaped".to_owned();
    }
    let mut descriptions = Vec::new();
    for Survivor { name, pid, state } in survivors {
        descriptions.push(format!("{name:?} (pid {pid}, state {state})"));
    }
    descriptions.join(", ")
}

/// Converts a duration to seconds. It keeps only whole microseconds, so the number prints briefly.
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
