//! Formats a [`Status`] for people to read.

use std::fmt::{self, Display, Formatter};

use boundary_report::{Exit, Report, WaitsFor};
use boundary_sys::text::escape_controls;

use super::status::{CommandStatus, ProcessStatus, Status};
use super::tree_text::{count_of, draw_tree};

impl Status {
    /// Returns the state of the boundary in a few words.
    pub(crate) fn summary(&self) -> String {
        if !self.live {
            return match &self.report {
                Some(report) => format!("not live; {}", describe_ending(report)),
                None => "not live".into(),
            };
        }
        let activity = &self.activity;
        let Some(containment) = activity.containment else {
            return "live, but not answering".into();
        };
        let prefix = if activity.stopping { "stopping, " } else { "" };
        format!(
            "{prefix}live for {} ({containment}), {}, {}",
            format_duration(activity.seconds),
            count_of(activity.commands.len(), "command"),
            count_of(activity.jobs.len(), "job")
        )
    }
}

impl Display for Status {
    fn fmt(&self, out: &mut Formatter<'_>) -> fmt::Result {
        let label = self.name.as_ref().unwrap_or(&self.state);
        writeln!(out, "{}: {}", escape_controls(label), self.summary())?;
        for command in &self.activity.commands {
            write_running(out, "command", command)?;
        }
        for job in &self.activity.jobs {
            write_running(out, "job", job)?;
        }
        if !self.ended_jobs.is_empty() {
            writeln!(out)?;
        }
        for job in &self.ended_jobs {
            writeln!(out, "job {} {}", job.id, describe_ending(&job.report))?;
        }
        Ok(())
    }
}

/// Writes a heading for a command or a job, and then its tree of processes.
fn write_running(out: &mut Formatter<'_>, noun: &str, running: &CommandStatus) -> fmt::Result {
    writeln!(
        out,
        "\n{noun} {}, for {}: {}",
        running.id,
        format_duration(running.seconds),
        escape_controls(&running.command)
    )?;
    let family = Vec::from_iter(running.processes.iter().map(|it| (it.pid, it.parent)));
    for (position, branches) in draw_tree(&family) {
        writeln!(
            out,
            "{branches}{}",
            describe_process(&running.processes[position])
        )?;
    }
    // The line of a single process has said it all.
    if let Some(diagnosis) = &running.diagnosis
        && running.processes.len() > 1
    {
        writeln!(out, "{}", escape_controls(diagnosis))?;
    }
    Ok(())
}

fn describe_process(process: &ProcessStatus) -> String {
    let command = if process.command.is_empty() {
        &process.name
    } else {
        &process.command
    };
    let activity = match (process.waits_for, process.detail.as_deref(), process.state) {
        (WaitsFor::Unknown, None, 'T' | 't') => "  (suspended)".into(),
        (WaitsFor::Unknown, None, 'D') => "  (in uninterruptible sleep)".into(),
        (WaitsFor::Unknown, None, _) => String::new(),
        (kind, detail, _) => format!("  ({})", kind.describe(detail)),
    };
    escape_controls(&format!("{} {command}{activity}", process.pid))
}

pub(super) fn describe_ending(report: &Report) -> String {
    let duration = format_duration(report.wall_seconds);
    let ending = format!("ended after {duration} (cause: {})", report.cause);
    match (report.signal, report.exit_code) {
        (Some(signal), _) => format!("{ending}, {}", Exit::Signal(signal)),
        (None, Some(code)) => format!("{ending}, {}", Exit::Code(code)),
        (None, None) => ending,
    }
}

fn format_duration(seconds: f64) -> String {
    let whole = seconds as u64;
    match whole {
        0..60 => format!("{seconds:.1}s"),
        60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        _ => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}
