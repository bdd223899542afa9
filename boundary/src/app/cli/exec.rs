//! `boundary exec`

use std::ffi::OsString;

use boundary_report::{Exit, FAILED};
use boundary_supervisor::descriptors::{Descriptors, empty_pipe};
use boundary_supervisor::policy::{Leftovers, MAX_DURATION};
use boundary_supervisor::writer::{NonBlockingWriter, print_error};
use boundary_sys::error::Step;
use boundary_sys::process;
use clap::Args;

use super::detach;
use super::options::{Output, Recording, Setting, Stopping, Supervising};
use super::state_options::StateLocation;
use crate::error::Result;
use crate::runtime::caller::Caller;
use crate::runtime::launcher::remote;
use crate::spec::Spec;

#[derive(Args, Debug, Default, PartialEq)]
pub struct Exec {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    /// Start it as a job, print the job's id and return; its output goes to the job's log
    #[arg(long, conflicts_with = "max_output")]
    detach: bool,
    #[command(flatten)]
    pub place: StateLocation,
    #[command(flatten)]
    pub stopping: Stopping,
    #[command(flatten)]
    supervising: Supervising,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub recording: Recording,
    #[command(flatten)]
    setting: Setting,
}

impl Exec {
    pub fn execute(self, mut caller: Caller) -> Result<Exit> {
        let has_own_timeout = self.stopping.timeout.is_some();
        let mut spec = self
            .stopping
            .spec(caller.workload(self.command), self.recording)?;
        self.supervising.refine(&mut spec.policy);
        self.output.refine(&mut spec);
        let on_detach = self
            .detach
            .then(|| prepare_to_detach(&mut spec, &mut caller.descriptors))
            .transpose()?;
        let state = &self.place.required()?;
        let options = remote::ExecOptions {
            state,
            overrides: self.setting.into(),
            has_own_timeout,
            on_detach,
        };
        Ok(remote::exec(spec, caller.descriptors, options)?.launcher_exit())
    }
}

fn prepare_to_detach(
    spec: &mut Spec,
    descriptors: &mut Descriptors,
) -> Result<Box<dyn FnOnce(u64)>> {
    if spec.policy.leftovers == Leftovers::Keep {
        spec.policy.leftovers = Leftovers::Wait;
    }
    // The caller's terminal is nothing to a detached command, under --tty either.
    descriptors.insert(0, empty_pipe().step("make a pipe")?);
    let stdout = descriptors
        .get(1)
        .map(|stdout| stdout.try_clone_to_owned())
        .transpose()
        .step("copy stdout")?;
    let has_watch_to_keep = spec.triggers.stop_file.is_some() || spec.triggers.parent.is_some();
    Ok(Box::new(move |job| {
        let printed = stdout.map(|stdout| {
            NonBlockingWriter::new(stdout).write_all(format!("{job}\n").as_bytes(), MAX_DURATION)
        });
        if let Err(error) = printed
            .unwrap_or(Ok(()))
            .step_with(|| format!("print the id of job {job}"))
        {
            print_error(error);
            process::exit(FAILED);
        }
        if has_watch_to_keep {
            detach::linger()
        } else {
            process::exit(0)
        }
    }))
}
