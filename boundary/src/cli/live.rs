//! The subcommands of live boundaries.

use std::ffi::OsString;
use std::path::PathBuf;

use boundary_supervisor::descriptors::{Descriptors, dead_end};
use boundary_supervisor::error::Step;
use boundary_supervisor::journal::Record;
use boundary_supervisor::outlet::{Outlet, complain};
use boundary_supervisor::policy::{LONGEST, Leftovers};
use boundary_supervisor::report::{Exit, FAILED};
use boundary_supervisor::sys::process;
use clap::Args;

use super::enclosure::Enclosure;
use super::options::{Output, Recording, Setting, Stopping, Supervising};
use super::values::{self, Limit};
use super::{detach, print};
use crate::caller::Caller;
use crate::error::{Error, Result, refuse};
use crate::launcher::{self, remote};
use crate::live::folder::{EVENTS, StateFolder};
use crate::live::protocol::Request;
use crate::live::{client, place};
use crate::spec::{LiveSpec, Spec};
use crate::surroundings::Surroundings;

pub const EXAMPLES: &str = "\
Examples:
  boundary hold --name dev --detach
  boundary exec --name dev --detach -- python3 -m http.server      prints the job's id
  boundary exec --name dev --timeout 30s -- curl localhost:8000
  boundary status --name dev
  boundary stop --name dev";

const NOT_LIVE: u8 = 3;

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Live boundary")]
pub struct Place {
    /// The folder that holds its lock, stop file, socket and evidence
    #[arg(long, value_name = "DIR", conflicts_with = "name")]
    state: Option<PathBuf>,

    /// Such a folder under your runtime directory
    #[arg(long, value_parser = place::name)]
    name: Option<String>,
}

impl Place {
    fn path(&self, create: bool) -> Result<Option<PathBuf>> {
        let named = self.name.as_ref().map(|name| place::private_names_folder(create).map(|folder| folder.join(name)));
        Ok(named.transpose()?.or_else(|| self.state.clone()))
    }

    fn required(&self) -> Result<PathBuf> {
        self.path(false)?.ok_or_else(|| Error::Refused("say which boundary, with --state DIR or --name NAME".into()))
    }

    fn existing(&self) -> Result<StateFolder> {
        let path = self.required()?;
        StateFolder::open(&path)?.ok_or_else(|| Error::Refused(format!("there has been no boundary at {path:?}")))
    }
}

// The options by which `run` and `hold` take commands.
#[derive(Args, Debug, Default, PartialEq)]
pub struct Serving {
    #[command(flatten)]
    place: Place,

    /// The timeout of each `exec` that names none
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    exec_timeout: Option<Limit>,
}

impl Serving {
    pub fn spec(&self, mut surroundings: Surroundings) -> Result<Option<LiveSpec>> {
        let Some(state) = self.place.path(true)? else {
            if self.exec_timeout.is_some() {
                refuse!("--exec-timeout is for a boundary that takes commands; add --state DIR or --name NAME");
            }
            return Ok(None);
        };
        surroundings.anchor()?;
        Ok(Some(LiveSpec { state, exec_timeout: self.exec_timeout.unwrap_or_default().0, surroundings }))
    }
}

#[derive(Args)]
pub struct Hold {
    /// Go into the background, and return once it takes commands
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    stopping: Stopping,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    enclosure: Enclosure,
}

impl Hold {
    pub fn execute(self, mut caller: Caller) -> Result<Exit> {
        let mut spec = self.stopping.spec(caller.workload(Vec::new()), self.recording)?;
        self.enclosure.refine(&mut spec, &caller.descriptors)?;
        spec.triggers.routing.stop_on_what_would_end_a_program(spec.policy.signal, caller.signals.ignored);
        if self.detach {
            if spec.live.is_none() {
                refuse!("nothing could reach a detached boundary without --state DIR or --name NAME; add one");
            }
            if rustix::process::getpid().is_init() {
                refuse!("a container ends with its PID 1, so that cannot detach; leave out --detach");
            }
            spec.ready = Some(detach::daemonize(&caller)?);
            caller.descriptors.retain(|number| is_evidence(&spec, number));
        }
        Ok(launcher::run(spec, caller)?.launcher_exit())
    }
}

#[derive(Args)]
pub struct Exec {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
    /// Start it as a job, print the job's id and return; its output goes to the job's log
    #[arg(long, conflicts_with = "max_output")]
    detach: bool,
    #[command(flatten)]
    place: Place,
    #[command(flatten)]
    stopping: Stopping,
    #[command(flatten)]
    supervising: Supervising,
    #[command(flatten)]
    output: Output,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    setting: Setting,
}

impl Exec {
    pub fn execute(self, mut caller: Caller) -> Result<Exit> {
        let has_own_timeout = self.stopping.timeout.is_some();
        let mut spec = self.stopping.spec(caller.workload(self.command), self.recording)?;
        self.supervising.refine(&mut spec.policy);
        self.output.refine(&mut spec);
        let on_detach = self.detach.then(|| prepare_to_detach(&mut spec, &mut caller.descriptors)).transpose()?;
        let state = &self.place.required()?;
        let errand = remote::Errand { state, surroundings: self.setting.into(), has_own_timeout, on_detach };
        Ok(remote::exec(spec, caller.descriptors, errand)?.launcher_exit())
    }
}

fn is_evidence(spec: &Spec, number: i32) -> bool {
    [&spec.evidence.report, &spec.evidence.events]
        .into_iter()
        .flatten()
        .any(|path| crate::evidence::descriptor_named_by(path) == Some(number))
}

fn prepare_to_detach(spec: &mut Spec, descriptors: &mut Descriptors) -> Result<Box<dyn FnOnce(u64)>> {
    if spec.policy.leftovers == Leftovers::Keep {
        spec.policy.leftovers = Leftovers::Wait;
    }
    // The caller's terminal is nothing to a detached command, under --tty either.
    descriptors.insert(0, dead_end().step("make a pipe")?);
    let stdout = descriptors.get(1).map(|stdout| stdout.try_clone_to_owned()).transpose().step("copy stdout")?;
    let has_watch_to_keep = spec.triggers.stop_file.is_some() || spec.triggers.parent.is_some();
    Ok(Box::new(move |job| {
        let printed = stdout.map(|stdout| Outlet::new(stdout).write_all(format!("{job}\n").as_bytes(), LONGEST));
        if let Err(error) = printed.unwrap_or(Ok(())).step_with(|| format!("print the id of job {job}")) {
            complain(error);
            process::exit(FAILED);
        }
        if has_watch_to_keep { detach::linger() } else { process::exit(0) }
    }))
}

// A boundary, or one of its jobs.
#[derive(Args)]
pub struct Target {
    /// Only this job
    #[arg(long, value_name = "ID")]
    job: Option<u64>,
    #[command(flatten)]
    place: Place,
}

impl Target {
    pub fn stop(self, caller: &Caller) -> Result<Exit> {
        let path = self.place.required()?;
        let Some(folder) = StateFolder::open(&path)? else {
            complain(format_args!("nothing to stop: there has been no boundary at {path:?}"));
            return Ok(Exit::Code(0));
        };
        match (client::await_end(&folder, &Request::Stop { job: self.job }, caller.signals)?, self.job) {
            (Some(report), _) if report.survivor_count > 0 => refuse!("{}", report.error.unwrap_or_default()),
            (None, Some(job)) if folder.jobs().is_ok_and(|jobs| jobs.log(job).is_none()) => Err(no_such_job(job)),
            _ => Ok(Exit::Code(0)),
        }
    }

    pub fn wait(self, json: bool, caller: &Caller) -> Result<Exit> {
        let folder = self.place.existing()?;
        let Some(report) = client::await_end(&folder, &Request::Wait { job: self.job }, caller.signals)? else {
            let left_no_report =
                || Error::Refused(format!("the boundary at {:?} is gone, and left no report", folder.path));
            return Err(self.job.map_or_else(left_no_report, no_such_job));
        };
        if json {
            print(serde_json::to_string(&report).unwrap_or_default() + "\n", caller)?;
        }
        report.error.iter().for_each(complain);
        Ok(Exit::Code(report.exit_status))
    }

    pub fn logs(self, caller: &Caller) -> Result<Exit> {
        let folder = self.place.existing()?;
        if let Some(job) = self.job {
            return print(folder.jobs().ok().and_then(|jobs| jobs.log(job)).ok_or_else(|| no_such_job(job))?, caller);
        }
        let events = folder.read(EVENTS).step_with(|| format!("read the events in {:?}", folder.path))?;
        let records: Vec<Record> =
            events.split(|&byte| byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).collect();
        let began = records.first().map_or(0.0, |first| first.time);
        print(records.iter().map(|record| record.since(began) + "\n").collect::<String>(), caller)
    }
}

fn no_such_job(job: u64) -> Error {
    Error::Refused(format!("nothing is known of job {job}; `boundary status` lists the jobs"))
}

pub fn status(place: Place, json: bool, caller: &Caller) -> Result<Exit> {
    caller.signals.restore();
    let status = client::status(&place.required()?, place.name)?;
    print(if json { serde_json::to_string(&status).unwrap_or_default() + "\n" } else { status.to_string() }, caller)?;
    Ok(Exit::Code(if status.live { 0 } else { NOT_LIVE }))
}

pub fn list(json: bool, caller: &Caller) -> Result<Exit> {
    caller.signals.restore();
    let folder = place::private_names_folder(false)?;
    let entries = std::fs::read_dir(&folder).into_iter().flatten().flatten().filter(|entry| entry.path().is_dir());
    let mut names: Vec<_> = entries.filter_map(|entry| place::name(entry.file_name().to_str()?).ok()).collect();
    names.sort();
    let all =
        names.iter().map(|name| client::status(&folder.join(name), Some(name.clone()))).collect::<Result<Vec<_>>>()?;
    if json {
        return print(serde_json::to_string(&all).unwrap_or_default() + "\n", caller);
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
