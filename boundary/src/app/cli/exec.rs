//! Implements `boundary exec`.

use std::ffi::OsString;
use std::fs::File;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use boundary_report::{Exit, FAILED};
use boundary_supervisor::descriptors::{Descriptors, empty_pipe};
use boundary_supervisor::policy::{Leftovers, MAX_DURATION};
use boundary_supervisor::writer::{NonBlockingWriter, print_error};
use boundary_sys::error::Step;
use boundary_sys::process;
use clap::Args;

use super::detach;
use super::options::{EvidenceOptions, OutputOptions, StopOptions, TreeOptions};
use super::override_options::OverrideOptions;
use super::state_options::StateLocation;
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::runtime::launcher::{self, SetUpWatch, Subject};
use crate::runtime::limits::check_memory_limit;
use crate::spec::Spec;
use crate::spec::values::{self, Limit};
use crate::state::protocol::ExecExtras;
use crate::transfer::Operation;

#[derive(Args, Debug, Default, PartialEq)]
pub(super) struct Exec {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,
    /// Start it as a job, print the job's id and return; its output goes to the job's log
    #[arg(long, conflicts_with = "max_output")]
    detach: bool,
    /// Write its id here once the boundary has accepted it, for `stop`, `signal` and `resize`
    #[arg(long, value_name = "PATH")]
    id_file: Option<PathBuf>,
    #[command(flatten)]
    pub(super) location: StateLocation,
    #[command(flatten)]
    pub(super) stop: StopOptions,
    #[command(flatten)]
    tree: TreeOptions,
    #[command(flatten)]
    pub(super) output: OutputOptions,
    #[command(flatten)]
    pub(super) evidence: EvidenceOptions,
    #[command(flatten)]
    overrides: OverrideOptions,
    #[command(flatten)]
    limits: OwnLimits,
    #[arg(skip)]
    is_transfer: bool,
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Limits that end this command, and not the boundary")]
struct OwnLimits {
    /// Stop when it uses more memory, and exit 137
    #[arg(long, value_name = "SIZE", value_parser = values::size, allow_hyphen_values = true)]
    memory: Option<u64>,
    /// Stop after this much CPU time, and exit 124
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    cpu_time: Option<Limit>,
}

impl Exec {
    /// Makes the command that is the sandbox's end of a copy.
    pub(super) fn of_transfer(
        operation: &Operation,
        location: StateLocation,
        overrides: OverrideOptions,
    ) -> Self {
        let mut exec = Self {
            command: operation.to_words(),
            location,
            overrides,
            is_transfer: true,
            ..Self::default()
        };
        exec.evidence.quiet = true;
        exec
    }

    pub(super) fn execute(self, mut caller: Caller) -> Result<Exit> {
        check_memory_limit(self.limits.memory)?;
        let extras = ExecExtras {
            is_transfer: self.is_transfer,
            memory: self.limits.memory,
            cpu_time: self.limits.cpu_time.unwrap_or_default().0,
        };
        let has_own_timeout = self.stop.timeout.is_some();
        let mut spec = self
            .stop
            .into_spec(caller.workload(self.command), self.evidence)?;
        self.tree.apply_to(&mut spec.policy);
        self.output.apply_to(&mut spec);
        let overrides = self.overrides.into_overrides();
        // A boundary of an older release ignores the removals, so they are made here as well.
        overrides.remove_variables(&mut spec.workload);
        let on_detach = if self.detach {
            Some(prepare_to_detach(&mut spec, &mut caller.descriptors)?)
        } else {
            None
        };
        let watch = SetUpWatch::start(Subject::Exec, &spec, &caller, true);
        let (state, id_file) = match resolve_paths(&self.location, self.id_file.as_deref()) {
            Ok(resolved) => resolved,
            Err(error) => {
                watch.end_without_report(&spec.evidence);
                return Err(error);
            }
        };
        let options = launcher::ExecOptions {
            state: &state,
            overrides,
            has_own_timeout,
            on_detach,
            extras,
            id_file,
        };
        Ok(launcher::exec(spec, caller, watch, options)?.launcher_exit())
    }
}

/// Returns the path of the state folder, and creates the file for the command's id.
fn resolve_paths(
    location: &StateLocation,
    id_path: Option<&Path>,
) -> Result<(PathBuf, Option<File>)> {
    let state = location.required_path()?;
    let Some(path) = id_path else {
        return Ok((state, None));
    };
    let id_file = File::create(path).step_with(|| format!("create the id file {path:?}"))?;
    Ok((state, Some(id_file)))
}

/// Adapts the command to run as a job, and returns what to do once the job's id is known.
fn prepare_to_detach(
    spec: &mut Spec,
    descriptors: &mut Descriptors,
) -> Result<Box<dyn FnOnce(u64)>> {
    if spec.policy.leftovers == Leftovers::Keep {
        spec.policy.leftovers = Leftovers::Wait;
    }
    // A detached command must not read the caller's terminal, even under --tty.
    descriptors.insert(0, empty_pipe().step("make a pipe")?);
    let stdout = match descriptors.get(1) {
        Some(stdout) => Some(stdout.try_clone_to_owned().step("copy stdout")?),
        None => None,
    };
    // This process watches the stop file and the parent, so it must stay if there is either.
    let has_stop_triggers = spec.triggers.stop_file.is_some() || spec.triggers.parent.is_some();
    Ok(Box::new(move |job| {
        if let Some(stdout) = stdout {
            print_job_id(stdout, job);
        }
        if has_stop_triggers {
            detach::continue_in_background()
        } else {
            process::exit(0)
        }
    }))
}

/// Prints the id, and exits if that fails.
fn print_job_id(stdout: OwnedFd, job: u64) {
    let line = format!("{job}\n");
    let written = NonBlockingWriter::new(stdout).write_all(line.as_bytes(), MAX_DURATION);
    if let Err(error) = written.step_with(|| format!("print the id of job {job}")) {
        print_error(error);
        process::exit(FAILED);
    }
}
