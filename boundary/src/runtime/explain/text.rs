//! Prints on stderr why a run was stopped, and what it was denied.

use std::time::Duration;

use boundary_report::{Cause, Report};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::writer::print_error;
use boundary_sys::text::escape_controls;
use rustix::stdio::stderr;
use rustix::termios::isatty;

use super::columns::{cut_to_column, print_rows};
use super::denial_text::print_denials;
use crate::spec::{Explanation, Spec};
use crate::state::tree_text::draw_tree;

pub(crate) struct Explainer {
    explanation: Explanation,
    policy: StopPolicy,
}

impl Explainer {
    pub(crate) fn new(spec: &Spec) -> Self {
        Self {
            explanation: spec.evidence.explanation,
            policy: spec.policy,
        }
    }

    pub(crate) fn print(&self, report: &Report) {
        let is_full = self.explanation == Explanation::Full;
        if self.explanation != Explanation::Silent
            && let Some(stop) = self.describe_stop(report)
            && (is_full || isatty(stderr()))
        {
            match &report.diagnosis {
                Some(diagnosis) => {
                    print_error(format_args!("{stop}: {}", escape_controls(diagnosis)))
                }
                None => print_error(stop),
            }
        }
        if is_full {
            print_processes(report);
            print_denials(report);
        }
    }

    fn describe_stop(&self, report: &Report) -> Option<String> {
        let (words, limit, unmet) = match report.cause {
            Cause::Timeout => ("timed out", self.policy.timeout, ""),
            Cause::IdleTimeout => ("timed out", self.policy.idle_timeout, " without output"),
            Cause::InputTimeout => ("timed out", self.policy.input_timeout, " without input"),
            Cause::CpuLimit => ("used up its --cpu-time", None, ""),
            Cause::MemoryLimit => ("used more than its --memory", None, ""),
            _ => return None,
        };
        // A live boundary's own deadline may have come before the command's.
        Some(
            match limit.filter(|limit| limit.as_secs_f64() <= report.wall_seconds) {
                Some(limit) => format!("{words} after {}{unmet}", spell_duration(limit)),
                None => format!("{words}{unmet}"),
            },
        )
    }
}

/// Writes a duration in the largest unit that divides it, as it was most likely given.
fn spell_duration(duration: Duration) -> String {
    let seconds = duration.as_secs_f64();
    for (unit, length) in [("h", 3600.0), ("m", 60.0)] {
        if seconds % length == 0.0 {
            return format!("{}{unit}", seconds / length);
        }
    }
    format!("{seconds}s")
}

fn print_processes(report: &Report) {
    let family = Vec::from_iter(report.processes.iter().map(|it| (it.pid, it.parent)));
    let mut rows = Vec::new();
    for (position, branches) in draw_tree(&family) {
        let process = &report.processes[position];
        let command = if process.command.is_empty() {
            &process.name
        } else {
            &process.command
        };
        // The top level needs no branch of its own here.
        let line = String::from_iter(branches.chars().skip(3)) + &escape_controls(command);
        let activity = process.waits_for.describe(process.detail.as_deref());
        rows.push((cut_to_column(line), escape_controls(&activity)));
    }
    print_rows(&rows, report.processes_truncated);
}
