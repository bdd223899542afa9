//! Implements the subcommands that address a live boundary and run nothing in it: `stop`, `wait`,
//! `logs`, `signal`, `resize`, `status` and `list`.

use std::path::Path;

use boundary_report::Exit;
use boundary_report::event::EventRecord;
use boundary_supervisor::message::Order;
use boundary_supervisor::writer::print_error;
use boundary_sys::poll::Poll;
use clap::Args;

use super::state_options::StateLocation;
use crate::app::output::{Format, json_line, print};
use crate::error::{Error, Result, refuse};
use crate::runtime::caller::Caller;
use crate::state::folder::StateFolder;
use crate::state::follower::Follower;
use crate::state::{client, names};

/// `status` exits with this for a boundary that is not live.
const NOT_LIVE: u8 = 3;

// These options name a boundary, or one of its jobs.
#[derive(Args, Debug, PartialEq)]
pub(super) struct Target {
    /// Only this job
    #[arg(long, value_name = "ID")]
    job: Option<u64>,
    #[command(flatten)]
    location: StateLocation,
}

impl Target {
    pub(super) fn stop(self, caller: &Caller) -> Result<Exit> {
        let path = self.location.required_path()?;
        let Some(folder) = StateFolder::open(&path)? else {
            print_error(format_args!(
                "nothing to stop: there has been no boundary at {path:?}"
            ));
            return Ok(Exit::Code(0));
        };
        if let Some(report) = client::stop(&folder, self.job, caller.signals)? {
            if report.survivor_count > 0 {
                refuse!("{}", report.error.unwrap_or_default());
            }
        } else if let Some(job) = self.job
            && folder.jobs().is_ok_and(|jobs| !jobs.ids().contains(&job))
        {
            return Err(no_such_job(job));
        }
        Ok(Exit::Code(0))
    }

    pub(super) fn wait(self, format: Format, caller: &Caller) -> Result<Exit> {
        let folder = self.location.open()?;
        let Some(report) = client::wait(&folder, self.job, caller.signals)? else {
            if let Some(job) = self.job {
                return Err(no_such_job(job));
            }
            refuse!(
                "the boundary at {:?} is gone, and left no report",
                folder.path
            );
        };
        if format == Format::Json {
            print(json_line(&report), caller)?;
        }
        if let Some(error) = &report.error {
            print_error(error);
        }
        Ok(Exit::Code(report.exit_status))
    }

    pub(super) fn logs(self, follows: bool, caller: &Caller) -> Result<Exit> {
        let folder = self.location.open()?;
        let mut end = None;
        if follows {
            end = client::EndWatch::begin(&folder, self.job)?;
        }
        let (mut log, mut timeline) = match self.job {
            Some(job) => (
                Follower::of_job(&folder, job).ok_or_else(|| no_log_of(job))?,
                None,
            ),
            None => match Follower::of_events(&folder) {
                Some(log) => (log, Some(Timeline::default())),
                None => refuse!("cannot read the events in {:?}", folder.path),
            },
        };
        if end.is_some() {
            log.subscribe();
        }
        loop {
            let added = log.read_new();
            match &mut timeline {
                Some(timeline) => print(timeline.render(&added), caller)?,
                None => print(added, caller)?,
            };
            let Some(end_watch) = &mut end else {
                return Ok(Exit::Code(0));
            };
            let mut poll = Poll::default();
            log.watch(&mut poll);
            end_watch.watch(&mut poll);
            let ready = poll.wait();
            if end_watch.has_ended(&ready)? {
                // A boundary writes its last events after it has answered.
                client::wait(&folder, self.job, caller.signals)?;
                end = None;
            }
        }
    }
}

// These options name one command of a boundary.
#[derive(Args, Debug, PartialEq)]
pub(super) struct JobTarget {
    /// The job, or any other command that `status` lists
    #[arg(long, value_name = "ID")]
    pub(super) job: u64,
    #[command(flatten)]
    pub(super) location: StateLocation,
}

impl JobTarget {
    pub(super) fn tell(&self, order: Order, caller: &Caller) -> Result<Exit> {
        caller.signals.restore();
        client::tell(&self.location.open()?, self.job, order)?;
        Ok(Exit::Code(0))
    }
}

/// Renders an event log piece by piece, with times relative to its first event.
#[derive(Default)]
struct Timeline {
    began: Option<f64>,
    unfinished_line: Vec<u8>,
}

impl Timeline {
    /// Unreadable lines are skipped.
    fn render(&mut self, added: &[u8]) -> String {
        let bytes = [&std::mem::take(&mut self.unfinished_line), added].concat();
        let mut text = String::new();
        for line in bytes.split_inclusive(|&byte| byte == b'\n') {
            if let Ok(record) = serde_json::from_slice::<EventRecord>(line) {
                text += &record.since(*self.began.get_or_insert(record.time));
                text.push('\n');
            } else if !line.ends_with(b"\n") {
                self.unfinished_line = line.into();
            }
        }
        text
    }
}

pub(super) fn no_such_job(job: u64) -> Error {
    Error::Refused(format!(
        "nothing is known of job {job}; `boundary status` lists the jobs"
    ))
}

pub(super) fn no_log_of(job: u64) -> Error {
    Error::Refused(format!(
        "nothing is known of the output of job {job}; a command has a log only if it is detached or \
         keeps its leftovers, and `boundary status` lists those as jobs"
    ))
}

pub(super) fn status(location: StateLocation, format: Format, caller: &Caller) -> Result<Exit> {
    caller.signals.restore();
    let status = client::status(&location.required_path()?, location.name)?;
    match format {
        Format::Json => print(json_line(&status), caller)?,
        Format::Text => print(status.to_string(), caller)?,
    };
    Ok(Exit::Code(if status.live { 0 } else { NOT_LIVE }))
}

pub(super) fn list(format: Format, caller: &Caller) -> Result<Exit> {
    caller.signals.restore();
    let folder = names::private_names_folder(false)?;
    let names = boundary_names(&folder);
    let mut statuses = Vec::new();
    for name in &names {
        statuses.push(client::status(&folder.join(name), Some(name.clone()))?);
    }
    if format == Format::Json {
        return print(json_line(&statuses), caller);
    }
    let width = names.iter().map(String::len).max().unwrap_or(0);
    let mut table = String::new();
    for (name, status) in names.iter().zip(&statuses) {
        table += &format!("{name:width$}  {}\n", status.summary());
    }
    print(table, caller)
}

/// Returns the sorted names of the boundaries in `folder`, which need not exist.
fn boundary_names(folder: &Path) -> Vec<String> {
    let Ok(entries) = std::fs::read_dir(folder) else {
        return Vec::new();
    };
    let mut names: Vec<_> = entries
        .flatten()
        .filter(|entry| entry.path().is_dir())
        .filter_map(|entry| names::parse_name(entry.file_name().to_str()?).ok())
        .collect();
    names.sort();
    names
}
