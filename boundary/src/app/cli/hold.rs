//! Implements `boundary hold`.

use boundary_report::Exit;
use clap::Args;

use super::boundary_options::BoundaryOptions;
use super::detach;
use super::options::{EvidenceOptions, StopOptions};
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::descriptor_path::Destination;
use crate::runtime::launcher::{self, SetUpWatch, Subject};
use crate::spec::Spec;

#[derive(Args, Debug, PartialEq)]
pub(super) struct Hold {
    /// Go into the background, and return once it takes commands
    #[arg(long)]
    detach: bool,
    #[command(flatten)]
    stop: StopOptions,
    #[command(flatten)]
    evidence: EvidenceOptions,
    #[command(flatten)]
    boundary_options: BoundaryOptions,
}

impl Hold {
    pub(super) fn execute(self, mut caller: Caller) -> Result<Exit> {
        let mut spec = self
            .stop
            .into_spec(caller.workload(Vec::new()), self.evidence)?;
        spec.triggers
            .routing
            .stop_on_terminal_signals(spec.policy.signal, caller.signals.ignored);
        let subject = if self.detach {
            Subject::DetachedHold
        } else {
            Subject::Hold
        };
        let mut watch = self
            .boundary_options
            .watch_set_up(subject, &mut spec, &caller);
        if let Err(error) = self
            .boundary_options
            .apply_to(subject, &mut spec, &caller.descriptors)
        {
            watch.end_without_report(&spec.evidence);
            return Err(error);
        }
        if self.detach {
            if spec.live.is_none() {
                refuse!(
                    "nothing could reach a detached boundary without --state DIR or --name NAME; \
                     add one"
                );
            }
            if rustix::process::getpid().is_init() {
                refuse!(
                    "a container ends with its PID 1, so that cannot detach; leave out --detach"
                );
            }
            let destinations = evidence_destinations(&spec);
            // A thread does not survive a fork, so the background process starts its own watch.
            drop(watch);
            spec.ready = Some(detach::daemonize(&caller)?);
            // A caller that reads a pipe to its end would otherwise wait for the boundary to end.
            caller
                .descriptors
                .retain(|number| destinations.contains(&Destination::Descriptor(number)));
            watch = SetUpWatch::start(subject, &spec, &caller, true);
        }
        Ok(launcher::run(spec, caller, Some(watch))?.launcher_exit())
    }
}

/// Returns where the report and the event log go.
fn evidence_destinations(spec: &Spec) -> Vec<Destination> {
    let paths = spec.evidence.report.iter().chain(&spec.evidence.events);
    paths.map(|path| Destination::of(path)).collect()
}
