//! Prints what a run was denied, and the flags that would allow it.

use boundary_report::{Cause, Denial, DenialKind, Report};
use boundary_supervisor::writer::print_error;
use boundary_sys::text::escape_controls;

use super::columns::print_rows;
use super::flags::for_terminal;
use crate::state::tree_text::count_of;

pub(super) fn print_denials(report: &Report) {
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
            rows.push((flag, describe_attempts_under_flag(denial, denials)));
        }
    }
    rows
}

/// Sums up the denials that have the same flag as `first`.
fn describe_attempts_under_flag(first: &Denial, denials: &[&Denial]) -> String {
    let (mut kind, mut count) = (first.kind, 0);
    for denial in denials {
        if denial.allow == first.allow {
            count += denial.count;
            if denial.kind != first.kind {
                kind = DenialKind::Unknown;
            }
        }
    }
    describe_attempts(kind, count)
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
