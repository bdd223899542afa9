//! The launcher of `exec`, whose boundary is not its child.

use std::ffi::CString;
use std::os::fd::AsFd;
use std::path::Path;

use boundary_supervisor::channel::Downward;
use boundary_supervisor::descriptors::{Descriptors, dead_end};
use boundary_supervisor::error::Step;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::policy::Leftovers;
use boundary_supervisor::report::Report;
use boundary_supervisor::report_sink::ReportSink;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::umask;

use super::outset::Outset;
use super::{Below, Launcher};
use crate::caller::c_string;
use crate::error::{Result, refuse};
use crate::live::folder::StateFolder;
use crate::live::protocol::{DESCRIPTOR_LIMIT, Exec, Payload, Request};
use crate::live::status::title;
use crate::spec::Spec;
use crate::surroundings::Surroundings;
use crate::terminal::guard::TtyGuard;

/// What `exec` adds to a specification.
pub struct Errand<'a> {
    pub state: &'a Path,
    pub surroundings: Surroundings,
    pub has_own_timeout: bool,
    /// For a detached command: called with its id once it runs. It may end this process, or else we wait for the job.
    pub on_detach: Option<Box<dyn FnOnce(u64)>>,
}

pub fn exec(
    mut spec: Spec,
    mut descriptors: Descriptors,
    mut errand: Errand<'_>,
) -> Result<Report> {
    let mut outset = match Outset::new(
        &spec,
        &descriptors,
        Report::blank(None, "no boundary was reached".into()),
    )? {
        Ok(outset) => outset,
        Err(report) => return Ok(report),
    };
    outset.begin();
    if let Some(cause) = outset.sentry.alarm() {
        return Ok(outset.stop_before_start(cause));
    }
    if !spec.output.tty && errand.on_detach.is_none() {
        outset.tty_guard = TtyGuard::for_command(&descriptors);
    }
    let (folder, channel) =
        match request(&mut spec, &mut descriptors, &mut errand, &outset.evidence) {
            Ok(connected) => connected,
            Err(error) => return Ok(outset.fail(error)),
        };
    descriptors.let_go();
    let below = Below::Remote {
        folder,
        is_accepted: false,
        on_detach: errand.on_detach,
    };
    Ok(Launcher::new(spec, outset, channel, below, None).run())
}

fn request(
    spec: &mut Spec,
    descriptors: &mut Descriptors,
    errand: &mut Errand<'_>,
    evidence: &Evidence,
) -> Result<(StateFolder, Downward)> {
    // The evidence has its own copies by now. A job would hold any other pipe of the caller's open.
    if errand.on_detach.is_some() {
        *descriptors = stand_ins().step("make a pipe")?;
    } else if spec.policy.leftovers == Leftovers::Keep {
        descriptors.retain(|number| number <= 2);
    }
    let (numbers, handed): (Vec<_>, Vec<_>) = descriptors.iter().unzip();
    if numbers.len() > DESCRIPTOR_LIMIT {
        refuse!(
            "{} descriptors are open, and `exec` can hand over {DESCRIPTOR_LIMIT}; close the others",
            numbers.len()
        );
    }
    let (sink, events) = (evidence.sinks.first(), evidence.journal.logs().next());
    let exec = Exec {
        title: title(spec.workload.argv.iter().map(CString::as_bytes)),
        policy: spec.policy,
        has_own_timeout: errand.has_own_timeout,
        output: spec.output,
        is_detached: errand.on_detach.is_some(),
        report: sink.map(ReportSink::shape),
        has_events: events.is_some(),
        timeline: evidence.journal.timeline,
        numbers,
    };
    let mut workload = std::mem::take(&mut spec.workload);
    workload.cwd = std::env::current_dir().ok().map(c_string);
    workload.umask = Some(own_umask().bits());
    let payload = Payload {
        workload,
        surroundings: std::mem::take(&mut errand.surroundings),
    }
    .store()?;
    let ours = [
        Some(payload.as_fd()),
        sink.map(AsFd::as_fd),
        events.map(AsFd::as_fd),
    ];
    let attached: Vec<_> = ours.into_iter().flatten().chain(handed).collect();

    if let Some(folder) = StateFolder::open(errand.state)?
        && let Some(socket) = folder.connect()?
    {
        match Request::Exec(Box::new(exec)).send(&socket, &attached) {
            Err(Errno::PIPE | Errno::CONNRESET) => {}
            sent => {
                return Ok(sent
                    .map(|()| (folder, Downward::new(socket)))
                    .step("send the command to the boundary")?);
            }
        }
    }
    refuse!(
        "no boundary is live at {:?}; start one with `boundary hold`",
        errand.state
    )
}

/// It can be read only by setting it.
fn own_umask() -> Mode {
    let own = umask(Mode::empty());
    umask(own);
    own
}

/// One for all three of a detached command: no input, and one stream of output, which the supervisor turns to the log.
fn stand_ins() -> std::io::Result<Descriptors> {
    let (nothing, mut descriptors) = (dead_end()?, Descriptors::default());
    for number in 0..=2 {
        descriptors.insert(number, nothing.try_clone()?);
    }
    Ok(descriptors)
}
