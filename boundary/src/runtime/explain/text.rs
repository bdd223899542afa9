//! Prints on stderr why a run was stopped, and what it was denied.

use std::time::Duration;

use boundary_report::{Cause, Denial, DenialKind, Report};
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::text::escape_controls;
use boundary_supervisor::writer::{print_continuation, print_error};
use rustix::stdio::stderr;
use rustix::termios::isatty;

use super::flags::for_terminal;
use crate::spec::{Explanation, Spec};
use crate::state::tree_text::{count_of, draw_tree};

const MAX_LINES_PER_LIST: usize = 20;
/// A left column that is wider than this is not padded, and a command is cut to fit.
const COLUMN_CHARS: usize = 48;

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

fn cut_to_column(text: String) -> String {
    if text.chars().count() <= COLUMN_CHARS {
        return text;
    }
    String::from_iter(text.chars().take(COLUMN_CHARS - 3)) + "..."
}

fn print_denials(report: &Report) {
    let has_restrictions = report.sandbox.is_some() || report.limits.is_some();
    let has_run = report.cause != Cause::StartFailed && report.has_main_ended();
    if !report.denials_recorded && has_restrictions && has_run {
        print_error(
            "not all denials were recorded; that takes Linux 5.19, and --explain on the `run` or \
             `hold` that made the boundary",
        );
    }
    let (allowable, others): (Vec<_>, Vec<_>) =
        report.denied.iter().partition(|it| it.allow.is_some());
    let were_denied = |count: usize| {
        let verb = if count == 1 { "was" } else { "were" };
        format!("{} {verb} denied", count_of(count, "thing"))
    };
    if !allowable.is_empty() {
        let rows = rows_of_flags(&allowable);
        let pronoun = if rows.len() == 1 { "it" } else { "them" };
        print_error(format_args!(
            "{}; to allow {pronoun}, add:",
            were_denied(rows.len())
        ));
        print_rows(&rows, report.unlisted_denials > 0);
    }
    if !others.is_empty() {
        print_error(format_args!(
            "{} for which no flag is suggested:",
            were_denied(others.len())
        ));
        let mut rows = Vec::new();
        for denial in others {
            let mark = if denial.credentials {
                "; it looks like credentials"
            } else {
                ""
            };
            let attempts = describe_attempts(denial.kind, denial.count);
            rows.push((escape_controls(&denial.target), attempts + mark));
        }
        print_rows(&rows, false);
    }
}

/// Makes one row for each flag, which may permit several things.
fn rows_of_flags(denials: &[&Denial]) -> Vec<(String, String)> {
    let mut rows: Vec<(String, String)> = Vec::new();
    for denial in denials {
        let flag = for_terminal(denial.allow.as_deref().unwrap_or_default());
        if rows.iter().all(|(earlier, _)| *earlier != flag) {
            let alike = denials.iter().filter(|other| other.allow == denial.allow);
            rows.push((
                flag,
                describe_attempts(denial.kind, alike.map(|it| it.count).sum()),
            ));
        }
    }
    rows
}

fn describe_attempts(kind: DenialKind, count: u64) -> String {
    let verb = match kind {
        DenialKind::Read => "read",
        DenialKind::Write => "written",
        DenialKind::Syscall => "called",
        DenialKind::Limit => "reached",
        _ => "tried",
    };
    match count {
        1 => format!("{verb} once"),
        _ => format!("{verb} {count} times"),
    }
}

fn print_rows(rows: &[(String, String)], has_more: bool) {
    let shown = &rows[..rows.len().min(MAX_LINES_PER_LIST)];
    let widths = shown.iter().map(|(left, _)| left.chars().count());
    let width = widths
        .filter(|&width| width <= COLUMN_CHARS)
        .max()
        .unwrap_or(0);
    for (left, right) in shown {
        print_continuation(format_args!("{left:width$}    {right}"));
    }
    if has_more || shown.len() < rows.len() {
        print_continuation("and more; the report lists up to 100");
    }
}
