//! Formats a [`Status`] for people to read.

use std::fmt::{self, Display, Formatter};

use boundary_report::{Exit, Report};

use super::status::{CommandStatus, ProcessStatus, Status};

/// Deeper processes are left out, because a chain can be thousands deep and nobody reads that.
const MAX_INDENT_CHARS: usize = 96;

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
            format_count(activity.commands.len(), "command"),
            format_count(activity.jobs.len(), "job")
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
    let processes = &running.processes;
    let mut roots = Vec::new();
    for process in processes {
        if !processes.iter().any(|other| other.pid == process.parent) {
            roots.push(process);
        }
    }
    write_subtrees(out, processes, &roots, "")
}

/// Writes a line for each of the siblings, followed by its descendants among `processes`.
fn write_subtrees(
    out: &mut Formatter<'_>,
    processes: &[ProcessStatus],
    siblings: &[&ProcessStatus],
    indent: &str,
) -> fmt::Result {
    for (index, process) in siblings.iter().enumerate() {
        let is_last = index + 1 == siblings.len();
        let connector = if is_last { "└─ " } else { "├─ " };
        writeln!(out, "{indent}{connector}{}", describe_process(process))?;

        if indent.chars().count() < MAX_INDENT_CHARS {
            let children: Vec<_> = processes
                .iter()
                .filter(|child| child.parent == process.pid)
                .collect();
            let extra_indent = if is_last { "   " } else { "│  " };
            let child_indent = format!("{indent}{extra_indent}");
            write_subtrees(out, processes, &children, &child_indent)?;
        }
    }
    Ok(())
}

fn describe_process(process: &ProcessStatus) -> String {
    let command = if process.command.is_empty() {
        &process.name
    } else {
        &process.command
    };
    let note = match process.state {
        'T' | 't' => "  (suspended)",
        'D' => "  (in uninterruptible sleep)",
        _ => "",
    };
    format!("{} {}{note}", process.pid, escape_controls(command))
}

fn describe_ending(report: &Report) -> String {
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

fn format_count(count: usize, noun: &str) -> String {
    let plural = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{plural}")
}

/// Escapes control characters. A process chooses its own command line, and could otherwise send
/// escape sequences to the reader's terminal with it.
fn escape_controls(text: &str) -> String {
    let mut escaped = String::new();
    for character in text.chars() {
        if character.is_control() {
            escaped.extend(character.escape_default());
        } else {
            escaped.push(character);
        }
    }
    escaped
}
