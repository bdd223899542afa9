//! The launcher of `exec`, whose boundary is not its child.

use std::ffi::CString;
use std::os::fd::AsFd;
use std::path::Path;

use boundary_report::Report;
use boundary_supervisor::channel::DownChannel;
use boundary_supervisor::descriptors::{Descriptors, empty_pipe};
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::policy::Leftovers;
use boundary_supervisor::report_sink::ReportSink;
use boundary_sys::error::Step;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::umask;

use super::context::LaunchContext;
use super::{Below, Launcher};
use crate::error::{Result, refuse};
use crate::runtime::terminal::guard::TerminalModesGuard;
use crate::spec::Spec;
use crate::spec::c_string;
use crate::spec::overrides::Overrides;
use crate::state::folder::StateFolder;
use crate::state::protocol::{DESCRIPTOR_LIMIT, Exec, Payload, Request};
use crate::state::status::title;

/// What `exec` adds to a specification.
pub struct ExecOptions<'a> {
    pub state: &'a Path,
    pub overrides: Overrides,
    pub has_own_timeout: bool,
    /// For a detached command: called with its id once it runs. It may end this process, or else we wait for the job.
    pub on_detach: Option<Box<dyn FnOnce(u64)>>,
}

pub fn exec(
    mut spec: Spec,
    mut descriptors: Descriptors,
    mut options: ExecOptions<'_>,
) -> Result<Report> {
    let mut context = match LaunchContext::new(
        &spec,
        &descriptors,
        Report::blank(None, "no boundary was reached".into()),
    )? {
        Ok(context) => context,
        Err(report) => return Ok(report),
    };
    context.begin();
    if let Some(cause) = context.stop_triggers.alarm() {
        return Ok(context.stop_before_start(cause));
    }
    if !spec.output.tty && options.on_detach.is_none() {
        context.tty_guard = TerminalModesGuard::for_command(&descriptors);
    }
    let (folder, channel) =
        match request(&mut spec, &mut descriptors, &mut options, &context.evidence) {
            Ok(connected) => connected,
            Err(error) => return Ok(context.fail(error)),
        };
    descriptors.close_unlocked();
    let below = Below::Remote {
        folder,
        is_accepted: false,
        on_detach: options.on_detach,
    };
    Ok(Launcher::new(spec, context, channel, below, None).run())
}

fn request(
    spec: &mut Spec,
    descriptors: &mut Descriptors,
    options: &mut ExecOptions<'_>,
    evidence: &Evidence,
) -> Result<(StateFolder, DownChannel)> {
    // The evidence has its own copies by now. A job would hold any other pipe of the caller's open.
    if options.on_detach.is_some() {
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
    let (sink, events) = (evidence.sinks.first(), evidence.event_log.logs().next());
    let exec = Exec {
        title: title(spec.workload.argv.iter().map(CString::as_bytes)),
        policy: spec.policy,
        has_own_timeout: options.has_own_timeout,
        output: spec.output,
        is_detached: options.on_detach.is_some(),
        report: sink.map(ReportSink::describe),
        has_events: events.is_some(),
        timeline: evidence.event_log.timeline,
        numbers,
    };
    let mut workload = std::mem::take(&mut spec.workload);
    workload.cwd = std::env::current_dir().ok().map(c_string);
    workload.umask = Some(own_umask().bits());
    let payload = Payload {
        workload,
        overrides: std::mem::take(&mut options.overrides),
    }
    .store()?;
    let ours = [
        Some(payload.as_fd()),
        sink.map(AsFd::as_fd),
        events.map(AsFd::as_fd),
    ];
    let attached: Vec<_> = ours.into_iter().flatten().chain(handed).collect();

    if let Some(folder) = StateFolder::open(options.state)?
        && let Some(socket) = folder.connect()?
    {
        match Request::Exec(Box::new(exec)).send(&socket, &attached) {
            Err(Errno::PIPE | Errno::CONNRESET) => {}
            sent => {
                return Ok(sent
                    .map(|()| (folder, DownChannel::new(socket)))
                    .step("send the command to the boundary")?);
            }
        }
    }
    refuse!(
        "no boundary is live at {:?}; start one with `boundary hold`",
        options.state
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
    let (nothing, mut descriptors) = (empty_pipe()?, Descriptors::default());
    for number in 0..=2 {
        descriptors.insert(number, nothing.try_clone()?);
    }
    Ok(descriptors)
}
