//! The subcommands that address a live boundary and run nothing in it: `stop`, `wait`, `logs`, `status` and `list`.

use boundary_report::Exit;
use boundary_report::event::EventRecord;
use boundary_supervisor::writer::print_error;
use boundary_sys::error::Step;
use clap::Args;

use super::print;
use super::state_options::StateLocation;
use crate::error::{Error, Result, refuse};
use crate::runtime::caller::Caller;
use crate::state::entries::EVENTS;
use crate::state::folder::StateFolder;
use crate::state::{client, names};

const NOT_LIVE: u8 = 3;

// A boundary, or one of its jobs.
#[derive(Args, Debug, PartialEq)]
pub struct Target {
    /// Only this job
    #[arg(long, value_name = "ID")]
    job: Option<u64>,
    #[command(flatten)]
    place: StateLocation,
}

impl Target {
    pub fn stop(self, caller: &Caller) -> Result<Exit> {
        let path = self.place.required()?;
        let Some(folder) = StateFolder::open(&path)? else {
            print_error(format_args!(
                "nothing to stop: there has been no boundary at {path:?}"
            ));
            return Ok(Exit::Code(0));
        };
        match (client::stop(&folder, self.job, caller.signals)?, self.job) {
            (Some(report), _) if report.survivor_count > 0 => {
                refuse!("{}", report.error.unwrap_or_default())
            }
            (None, Some(job)) if folder.jobs().is_ok_and(|jobs| jobs.log(job).is_none()) => {
                Err(no_such_job(job))
            }
            _ => Ok(Exit::Code(0)),
        }
    }

    pub fn wait(self, json: bool, caller: &Caller) -> Result<Exit> {
        let folder = self.place.existing()?;
        let Some(report) = client::wait(&folder, self.job, caller.signals)? else {
            let left_no_report = || {
                Error::Refused(format!(
                    "the boundary at {:?} is gone, and left no report",
                    folder.path
                ))
            };
            return Err(self.job.map_or_else(left_no_report, no_such_job));
        };
        if json {
            print(
                serde_json::to_string(&report).unwrap_or_default() + "\n",
                caller,
            )?;
        }
        if let Some(error) = &report.error {
            print_error(error);
        }
        Ok(Exit::Code(report.exit_status))
    }

    pub fn logs(self, caller: &Caller) -> Result<Exit> {
        let folder = self.place.existing()?;
        if let Some(job) = self.job {
            return print(
                folder
                    .jobs()
                    .ok()
                    .and_then(|jobs| jobs.log(job))
                    .ok_or_else(|| no_such_job(job))?,
                caller,
            );
        }
        let events = folder
            .read(EVENTS)
            .step_with(|| format!("read the events in {:?}", folder.path))?;
        let records: Vec<EventRecord> = events
            .split(|&byte| byte == b'\n')
            .filter_map(|line| serde_json::from_slice(line).ok())
            .collect();
        let began = records.first().map_or(0.0, |first| first.time);
        print(
            records
                .iter()
                .map(|record| record.since(began) + "\n")
                .collect::<String>(),
            caller,
        )
    }
}

fn no_such_job(job: u64) -> Error {
    Error::Refused(format!(
        "nothing is known of job {job}; `boundary status` lists the jobs"
    ))
}

pub fn status(place: StateLocation, json: bool, caller: &Caller) -> Result<Exit> {
    caller.signals.restore();
    let status = client::status(&place.required()?, place.name)?;
    print(
        if json {
            serde_json::to_string(&status).unwrap_or_default() + "\n"
        } else {
            status.to_string()
        },
        caller,
    )?;
    Ok(Exit::Code(if status.live { 0 } else { NOT_LIVE }))
}

pub fn list(json: bool, caller: &Caller) -> Result<Exit> {
    caller.signals.restore();
    let folder = names::private_names_folder(false)?;
    let entries = std::fs::read_dir(&folder)
        .into_iter()
        .flatten()
        .flatten()
        .filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = entries
        .filter_map(|entry| names::name(entry.file_name().to_str()?).ok())
        .collect();
    names.sort();
    let all = names
        .iter()
        .map(|name| client::status(&folder.join(name), Some(name.clone())))
        .collect::<Result<Vec<_>>>()?;
    if json {
        return print(
            serde_json::to_string(&all).unwrap_or_default() + "\n",
            caller,
        );
    }
    let width = names.iter().map(String::len).max().unwrap_or(0);
    print(
        names
            .iter()
            .zip(&all)
            .map(|(name, status)| format!("{name:width$}  {}\n", status.summary()))
            .collect::<String>(),
        caller,
    )
}
