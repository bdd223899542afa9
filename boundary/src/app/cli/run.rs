//! `boundary run`

use std::ffi::OsString;

use boundary_report::Exit;
use boundary_supervisor::policy::Leftovers;
use clap::Args;

use super::boundary_options::BoundaryOptions;
use super::options::{Output, Recording, Stopping, Supervising};
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::launcher;

#[derive(Args, Debug, Default, PartialEq)]
pub struct Run {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub stopping: Stopping,
    #[command(flatten)]
    supervising: Supervising,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub recording: Recording,
    #[command(flatten)]
    pub boundary_options: BoundaryOptions,
}

impl Run {
    pub fn execute(self, caller: Caller) -> Result<Exit> {
        let mut spec = self
            .stopping
            .spec(caller.workload(self.command), self.recording)?;
        self.supervising.refine(&mut spec.policy);
        if spec.policy.leftovers == Leftovers::Keep {
            refuse!(
                "nothing outlives `run`; use --leftovers wait, or `boundary exec --leftovers keep` in a live boundary"
            );
        }
        self.output.refine(&mut spec);
        self.boundary_options
            .refine(&mut spec, &caller.descriptors)?;
        Ok(launcher::run(spec, caller)?.launcher_exit())
    }
}
