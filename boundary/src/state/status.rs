//! What a boundary is doing, for programs and for people.

use std::fmt::{self, Display};

use boundary_report::{Containment, Exit, Report};
use serde::{Deserialize, Serialize};

#[derive(Serialize)]
pub struct Status {
    pub version: u32,
    pub state: String,
    pub name: Option<String>,
    pub live: bool,
    #[serde(flatten)]
    pub activity: LiveStatus,
    /// How it ended, if it has.
    pub report: Option<Report>,
    /// The latest jobs that have ended.
    pub ended_jobs: Vec<EndedJob>,
}

/// What only the live boundary knows.
#[derive(Default, Serialize, Deserialize)]
pub struct LiveStatus {
    pub containment: Option<Containment>,
    pub stopping: bool,
    pub seconds: f64,
    /// Those that a caller is waiting for. The boundary's own command, if it has one, is 0.
    pub commands: Vec<Running>,
    pub jobs: Vec<Running>,
}

#[derive(Serialize, Deserialize)]
pub struct Running {
    pub id: u64,
    pub command: String,
    pub seconds: f64,
    /// Parents before their children.
    pub processes: Vec<Member>,
}

#[derive(Serialize, Deserialize)]
pub struct Member {
    /// As the boundary's commands see it.
    pub pid: i32,
    pub parent: i32,
    pub state: char,
    pub name: String,
    pub command: String,
}

#[derive(Serialize)]
pub struct EndedJob {
    pub id: u64,
    pub report: Report,
}

/// The start of a command line, short enough to show.
pub fn title<'a>(words: impl Iterator<Item = &'a [u8]>) -> String {
    const LIMIT: usize = 200;
    let mut title = String::new();
    for word in words.take(LIMIT) {
        let word = String::from_utf8_lossy(&word[..word.len().min(4 * LIMIT)]);
        let quote = if word.is_empty() || word.contains(char::is_whitespace) {
            "'"
        } else {
            ""
        };
        title.extend([if title.is_empty() { "" } else { " " }, quote, &word, quote]);
    }
    match title.char_indices().nth(LIMIT) {
        Some((end, _)) => format!("{}...", &title[..end]),
        None => title,
    }
}

impl Status {
    /// In a few words.
    pub fn summary(&self) -> String {
        let LiveStatus {
            containment,
            stopping,
            seconds,
            commands,
            jobs,
        } = &self.activity;
        match (self.live, containment, &self.report) {
            (true, Some(containment), _) => format!(
                "{} for {} ({containment}), {}, {}",
                if *stopping { "stopping, live" } else { "live" },
                age(*seconds),
                count(commands.len(), "command"),
                count(jobs.len(), "job")
            ),
            (true, None, _) => "live, but not answering".into(),
            (false, _, Some(report)) => format!("not live; {}", ending(report)),
            (false, _, None) => "not live".into(),
        }
    }
}

impl Display for Status {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        writeln!(
            out,
            "{}: {}",
            printable(self.name.as_ref().unwrap_or(&self.state)),
            self.summary()
        )?;
        for (kind, list) in [
            ("command", &self.activity.commands),
            ("job", &self.activity.jobs),
        ] {
            for Running {
                id,
                command,
                seconds,
                processes,
            } in list
            {
                writeln!(
                    out,
                    "\n{kind} {id}, for {}: {}",
                    age(*seconds),
                    printable(command)
                )?;
                let is_top =
                    |member: &&Member| processes.iter().all(|other| other.pid != member.parent);
                branches(
                    out,
                    processes,
                    processes.iter().filter(is_top).collect(),
                    "",
                )?;
            }
        }
        if !self.ended_jobs.is_empty() {
            writeln!(out)?;
        }
        self.ended_jobs
            .iter()
            .try_for_each(|EndedJob { id, report }| writeln!(out, "job {id} {}", ending(report)))
    }
}

fn branches(
    out: &mut fmt::Formatter<'_>,
    all: &[Member],
    level: Vec<&Member>,
    indent: &str,
) -> fmt::Result {
    /// In characters. A chain can be thousands deep, and nobody reads that.
    const DEEPEST: usize = 96;
    for (index, member) in level.iter().enumerate() {
        let (branch, stem) = if index + 1 == level.len() {
            ("└─ ", "   ")
        } else {
            ("├─ ", "│  ")
        };
        let state = match member.state {
            'T' | 't' => "  (suspended)",
            'D' => "  (in uninterruptible sleep)",
            _ => "",
        };
        let command = if member.command.is_empty() {
            &member.name
        } else {
            &member.command
        };
        writeln!(
            out,
            "{indent}{branch}{} {}{state}",
            member.pid,
            printable(command)
        )?;
        if indent.chars().count() < DEEPEST {
            let children = all
                .iter()
                .filter(|child| child.parent == member.pid)
                .collect();
            branches(out, all, children, &format!("{indent}{stem}"))?;
        }
    }
    Ok(())
}

fn ending(report: &Report) -> String {
    let main = report
        .signal
        .map(Exit::Signal)
        .or(report.exit_code.map(Exit::Code));
    let main = main.map(|exit| format!(", {exit}")).unwrap_or_default();
    format!(
        "ended after {} (cause: {}){main}",
        age(report.wall_seconds),
        report.cause
    )
}

fn age(seconds: f64) -> String {
    match seconds as u64 {
        0..60 => format!("{seconds:.1}s"),
        whole @ 60..3600 => format!("{}m{:02}s", whole / 60, whole % 60),
        whole => format!("{}h{:02}m", whole / 3600, whole / 60 % 60),
    }
}

fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

/// A process chooses its own command line, and must not get to type on the reader's terminal with it.
fn printable(text: &str) -> String {
    text.chars()
        .map(|it| {
            if it.is_control() {
                it.escape_default().to_string()
            } else {
                it.to_string()
            }
        })
        .collect()
}
