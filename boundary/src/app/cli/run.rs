//! Implements `boundary run`.

use std::ffi::OsString;

use boundary_report::Exit;
use boundary_supervisor::policy::Leftovers;
use clap::Args;

use super::boundary_options::BoundaryOptions;
use super::options::{EvidenceOptions, OutputOptions, StopOptions, TreeOptions};
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::launcher::{self, Subject};

#[derive(Args, Debug, Default, PartialEq)]
pub(super) struct Run {
    /// The command and its arguments [default: those of the image]
    #[arg(required_unless_present_any = ["image", "policy_file", "workspace"], trailing_var_arg = true)]
    pub(super) command: Vec<OsString>,
    #[command(flatten)]
    pub(super) stop: StopOptions,
    #[command(flatten)]
    tree: TreeOptions,
    #[command(flatten)]
    pub(super) output: OutputOptions,
    #[command(flatten)]
    pub(super) evidence: EvidenceOptions,
    #[command(flatten)]
    pub(super) boundary_options: BoundaryOptions,
}

impl Run {
    pub(super) fn execute(self, caller: Caller) -> Result<Exit> {
        let mut spec = self
            .stop
            .into_spec(caller.workload(self.command), self.evidence)?;
        self.tree.apply_to(&mut spec.policy);
        if spec.policy.leftovers == Leftovers::Keep {
            refuse!(
                "nothing outlives `run`; use --leftovers wait, or `boundary exec --leftovers \
                 keep` in a live boundary"
            );
        }
        self.output.apply_to(&mut spec);
        let watch = self
            .boundary_options
            .watch_set_up(Subject::Run, &mut spec, &caller);
        if let Err(error) =
            self.boundary_options
                .apply_to(Subject::Run, &mut spec, &caller.descriptors)
        {
            watch.end_without_report(&spec.evidence);
            return Err(error);
        }
        Ok(launcher::run(spec, caller, Some(watch))?.launcher_exit())
    }
}
