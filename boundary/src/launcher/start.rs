//! From a specification to three running layers, or to the report of why not.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use boundary_supervisor::driver::Assignment;
use boundary_supervisor::error::Step;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::report::Report;
use rustix::process::getpid;

use super::child::{Bystanders, Child};
use super::outset::Outset;
use super::{Below, Launcher};
use crate::caller::Caller;
use crate::containment::{Choice, Side};
use crate::error::Result;
use crate::init::{self, Post, Service};
use crate::limits::Enforcer;
use crate::live::folder::StateFolder;
use crate::live::place;
use crate::sandbox::{OwnFiles, Sandbox};
use crate::spec::{LiveSpec, Spec};
use crate::terminal::Terminal;
use crate::walls::Walls;

/// Runs a boundary to its end. An error means that there was not even a report to be written.
pub fn run(mut spec: Spec, Caller { descriptors, .. }: Caller) -> Result<Report> {
    let mut choice = Choice::new(
        spec.containment,
        spec.sandbox.as_ref().map(|(policy, _)| policy.mode()),
    );
    let mut outset = match Outset::new(&spec, &descriptors, choice.blank_report())? {
        Ok(outset) => outset,
        Err(report) => return Ok(report),
    };
    let state = spec.live.as_ref().map(|live| live.state.clone());
    // A stop in the state folder is for the boundary that we are about to be, and not a reason to refuse.
    let early_stop = outset.sentry.alarm();
    let (service, lock) = match spec
        .live
        .take()
        .map(|live| move_in(live, &mut outset))
        .transpose()
    {
        Ok(live) => live.unzip(),
        Err(error) => return Ok(outset.fail(error)),
    };
    outset.begin();
    if let Some(cause) = early_stop {
        return Ok(outset.stop_before_start(cause));
    }
    let mut walls = match plan_walls(&mut spec, state, &outset.evidence) {
        Ok(walls) => walls,
        Err(error) => return Ok(outset.fail(error)),
    };

    let shares_terminal = !spec.workload.argv.is_empty() && !spec.output.tty;
    let terminal;
    (terminal, walls.gate) = shares_terminal
        .then(|| Terminal::share_with(&mut spec.workload, &descriptors))
        .flatten()
        .unzip();
    // PID 1 outlives all others, and has the last word on the container's other processes.
    let (is_init, bystanders) = (getpid().is_init(), Bystanders::note());
    let report = match choice.establish(&mut walls) {
        Ok(Side::Boundary { launcher, report }) => {
            drop((terminal, spec.ready, lock));
            let (mut evidence, signals) = outset.hand_down();
            evidence.report = *report;
            evidence.sinks.retain(|_| !is_init);
            let Spec {
                workload,
                policy,
                output,
                ..
            } = spec;
            let assignment = Assignment {
                workload: Ok(workload),
                descriptors,
                policy,
                output,
                job: None,
                evidence,
            };
            init::run(
                assignment,
                service,
                Post {
                    signals,
                    launcher,
                    walls,
                    namespace: None,
                },
            )
        }
        Ok(Side::Launcher {
            boundary,
            channel,
            report,
        }) => {
            descriptors.let_go();
            drop((walls.gate.take(), service));
            outset.evidence.report = *report;
            if let Some(ready) = spec.ready.take()
                && !channel.is_closed()
            {
                let _ = rustix::io::write(ready, b".");
            }
            let below = Below::Child(Box::new(Child::new(boundary, spec.policy, bystanders)));
            Launcher::new(spec, outset, channel, below, terminal).run()
        }
        Err(error) => {
            outset.evidence.report = choice.blank_report();
            outset.fail(error)
        }
    };
    walls.clear_away();
    Ok(report)
}

fn plan_walls(spec: &mut Spec, state: Option<PathBuf>, evidence: &Evidence) -> Result<Walls> {
    let is_shared = state.is_some();
    let sandbox = spec.sandbox.take().map(|(policy, site)| {
        let own = OwnFiles {
            hidden: state.into_iter().chain([place::names_folder()]).collect(),
            sealed: spec.evidence.events.iter().cloned().collect(),
            pinned: evidence
                .sinks
                .iter()
                .filter_map(|sink| sink.path()?.parent())
                .map(PathBuf::from)
                .collect(),
        };
        Sandbox::plan(policy, site, &own)
    });
    let mut sandbox = sandbox.transpose()?;
    if let Some(sandbox) = &mut sandbox {
        sandbox.is_quiet = spec.evidence.quiet;
    }
    let limits = Enforcer::plan(std::mem::take(&mut spec.limits), &spec.workload)?;
    Ok(Walls {
        sandbox,
        limits,
        is_shared,
        ..Walls::default()
    })
}

/// Takes the state folder. Returns our own hold on its lock too, since the launcher is the last to go.
fn move_in(
    LiveSpec {
        state,
        exec_timeout,
        surroundings,
    }: LiveSpec,
    outset: &mut Outset,
) -> Result<(Service, OwnedFd)> {
    let folder = StateFolder::create(&state)?;
    let (tenancy, report, events) = folder.acquire()?;
    outset.evidence.sinks.push(report);
    outset.evidence.journal.add_log(events);
    outset.sentry.watch_state(folder)?;
    let lock = tenancy.lock.try_clone().step("keep the lock")?;
    Ok((
        Service {
            tenancy,
            exec_timeout,
            surroundings,
        },
        lock,
    ))
}
