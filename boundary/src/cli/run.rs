//! `boundary run`

use std::ffi::OsString;

use boundary_supervisor::policy::Leftovers;
use boundary_supervisor::report::Exit;
use clap::Args;

use super::enclosure::Enclosure;
use super::options::{Output, Recording, Stopping, Supervising};
use crate::caller::Caller;
use crate::error::{Result, refuse};
use crate::launcher;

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
    pub enclosure: Enclosure,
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
        self.enclosure.refine(&mut spec, &caller.descriptors)?;
        Ok(launcher::run(spec, caller)?.launcher_exit())
    }
}
