//! `boundary hold`

use boundary_report::Exit;
use clap::Args;

use super::boundary_options::BoundaryOptions;
use super::detach;
use super::options::{Recording, Stopping};
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::launcher;
use crate::spec::Spec;

#[derive(Args, Debug, PartialEq)]
pub struct Hold {
    /// Go into the background, and return once it takes commands
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    stopping: Stopping,
    #[command(flatten)]
    recording: Recording,
    #[command(flatten)]
    boundary_options: BoundaryOptions,
}

impl Hold {
    pub fn execute(self, mut caller: Caller) -> Result<Exit> {
        let mut spec = self
            .stopping
            .spec(caller.workload(Vec::new()), self.recording)?;
        self.boundary_options
            .refine(&mut spec, &caller.descriptors)?;
        spec.triggers
            .routing
            .stop_on_what_would_end_a_program(spec.policy.signal, caller.signals.ignored);
        if self.detach {
            if spec.live.is_none() {
                refuse!(
                    "nothing could reach a detached boundary without --state DIR or --name NAME; add one"
                );
            }
            if rustix::process::getpid().is_init() {
                refuse!(
                    "a container ends with its PID 1, so that cannot detach; leave out --detach"
                );
            }
            spec.ready = Some(detach::daemonize(&caller)?);
            caller
                .descriptors
                .retain(|number| is_evidence(&spec, number));
        }
        Ok(launcher::run(spec, caller)?.launcher_exit())
    }
}

fn is_evidence(spec: &Spec, number: i32) -> bool {
    [&spec.evidence.report, &spec.evidence.events]
        .into_iter()
        .flatten()
        .any(|path| crate::runtime::evidence::descriptor_named_by(path) == Some(number))
}
