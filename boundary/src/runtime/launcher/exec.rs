//! Sends a command to a live boundary, and then acts as that command's launcher.

use std::ffi::CString;
use std::fs::File;
use std::io;
use std::os::fd::AsFd;
use std::path::Path;

use boundary_report::Report;
use boundary_supervisor::channel::DownChannel;
use boundary_supervisor::descriptors::{Descriptors, empty_pipe};
use boundary_supervisor::policy::Leftovers;
use boundary_supervisor::report_sink::ReportSink;
use boundary_supervisor::text::title;
use boundary_supervisor::workload::RootTerminals;
use boundary_sys::error::{Step, StepError};
use boundary_sys::process::leave_working_directory;
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::umask;

use super::context::{LaunchContext, SetUp};
use super::early_stop::EarlyStop;
use super::main_loop::{BoundaryPeer, Launcher};
use super::publish::blank_exec_report;
use super::remote::{DetachCallback, RemoteBoundary};
use super::set_up_watch::SetUpWatch;
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::explain::ProgramOnHost;
use crate::runtime::image::InheritedFiles;
use crate::runtime::terminal::guard::TerminalModesGuard;
use crate::spec::overrides::Overrides;
use crate::spec::{Spec, c_string};
use crate::state::client::not_live;
use crate::state::folder::StateFolder;
use crate::state::protocol::{
    DESCRIPTOR_LIMIT, Exec, ExecExtras, MAX_PACKET_DESCRIPTORS, Payload, Request,
};

/// What `exec` adds to a specification.
pub(crate) struct ExecOptions<'a> {
    pub(crate) state: &'a Path,
    pub(crate) overrides: Overrides,
    /// This is true if the command's timeout replaces the boundary's default one.
    pub(crate) has_own_timeout: bool,
    /// This is set if the command is to be detached.
    pub(crate) on_detach: Option<DetachCallback>,
    pub(crate) extras: ExecExtras,
    /// The command's id is written here as soon as the boundary has accepted it.
    pub(crate) id_file: Option<File>,
}

/// Runs a command in a live boundary. An error means that not even a report could be written.
pub(crate) fn exec(
    mut spec: Spec,
    caller: Caller,
    watch: SetUpWatch,
    mut options: ExecOptions<'_>,
) -> Result<Box<Report>> {
    let mut context = match LaunchContext::set_up(&spec, &caller, Some(watch), blank_exec_report())?
    {
        SetUp::Ready(context) => context,
        SetUp::Failed(report) => return Ok(report),
    };
    let mut descriptors = caller.descriptors;
    context.log_start();
    if let Some(cause) = context.stop_triggers.check() {
        return Ok(context.stop_before_start(cause));
    }
    if !spec.output.tty && options.on_detach.is_none() {
        context.terminal_modes = TerminalModesGuard::for_command(&descriptors);
    }
    if options.on_detach.is_some() {
        // We may stay behind for the job, and must not hold the caller's terminal open then.
        context.root_terminals = RootTerminals::default();
    } else {
        context.inherited_files = InheritedFiles::find(&descriptors);
    }
    let cwd = std::env::current_dir().ok();
    let program = ProgramOnHost::new(&spec.workload, &cwd.clone().unwrap_or_default());
    spec.workload.cwd = cwd.map(c_string);
    let sent = send_command(&mut spec, &mut descriptors, &mut options, &mut context);
    let (folder, channel) = match sent {
        Ok(Sent::To(folder, channel)) => (folder, channel),
        Ok(Sent::Stopped(stop)) => context.exit_after(stop),
        Err(error) => return Ok(context.fail(error)),
    };
    descriptors.close_unlocked();
    leave_working_directory();
    let boundary = BoundaryPeer::Remote(RemoteBoundary::new(
        folder,
        options.on_detach,
        options.id_file,
    ));
    let report = Launcher::new(spec, context, channel, boundary, None).run();
    program.name_flag_if_hidden(&report);
    Ok(report)
}

/// What became of the request.
enum Sent {
    To(StateFolder, DownChannel),
    /// A stop came first, so nothing was sent.
    Stopped(EarlyStop),
}

fn send_command(
    spec: &mut Spec,
    descriptors: &mut Descriptors,
    options: &mut ExecOptions<'_>,
    context: &mut LaunchContext,
) -> Result<Sent> {
    // A command that outlives us must not hold the caller's other pipes open. The report and the
    // event log have their own copies by now.
    if options.on_detach.is_some() {
        *descriptors = detached_stdio().step("make a pipe")?;
    } else if spec.policy.leftovers == Leftovers::Keep {
        descriptors.retain(|number| number <= 2);
    }
    let (numbers, command_fds): (Vec<_>, Vec<_>) = descriptors.iter().unzip();
    if numbers.len() > DESCRIPTOR_LIMIT {
        refuse!(
            "{} descriptors are open, and `exec` can hand over {DESCRIPTOR_LIMIT}; close the others",
            numbers.len()
        );
    }

    let Some(folder) = StateFolder::open(options.state)? else {
        return Err(not_live(options.state));
    };
    let Some(socket) = folder.connect()? else {
        return Err(not_live(options.state));
    };
    // Once the request is sent the command may run, and only the main loop can stop that.
    if let Some(stop) = context.end_blocking_set_up() {
        return Ok(Sent::Stopped(stop));
    }

    let evidence = &context.evidence;
    let report_sink = evidence.sinks.first();
    let events = evidence.event_log.callers_log();
    let request = Request::Exec(Box::new(Exec {
        title: title(spec.workload.argv.iter().map(CString::as_bytes)),
        policy: spec.policy,
        has_own_timeout: options.has_own_timeout,
        output: spec.output,
        is_detached: options.on_detach.is_some(),
        report: report_sink.map(ReportSink::describe),
        has_events: events.is_some(),
        timeline: evidence.event_log.timeline,
        numbers,
        set_up_time: context.started.elapsed(),
        needs_version_2: options.extras != ExecExtras::default()
            || options.id_file.is_some()
            || spec.policy.input_timeout.is_some(),
    }));
    let payload = take_payload(spec, options).store()?;

    // The boundary tells the descriptors apart by this order.
    let mut attached = vec![payload.as_fd()];
    attached.extend(report_sink.map(AsFd::as_fd));
    attached.extend(events.map(AsFd::as_fd));
    attached.extend(command_fds);
    if attached.len() < MAX_PACKET_DESCRIPTORS {
        attached.extend(evidence.outbox.as_ref().map(AsFd::as_fd));
    }
    match request.send(&socket, &attached) {
        Ok(()) => Ok(Sent::To(folder, DownChannel::new(socket))),
        // The boundary has ended since we connected.
        Err(Errno::PIPE | Errno::CONNRESET) => Err(not_live(options.state)),
        Err(errno) => Err(StepError::new("send the command to the boundary", errno).into()),
    }
}

/// Gathers the parts of the request that may be too large for one message.
fn take_payload(spec: &mut Spec, options: &mut ExecOptions<'_>) -> Payload {
    let mut workload = std::mem::take(&mut spec.workload);
    workload.umask = Some(own_umask().bits());
    Payload {
        workload,
        overrides: std::mem::take(&mut options.overrides),
        extras: options.extras,
    }
}

/// Reads the umask by setting it and setting it back, which works even without /proc.
fn own_umask() -> Mode {
    let own = umask(Mode::empty());
    umask(own);
    own
}

/// Makes the standard streams of a detached command from one empty pipe. The command thus has no
/// input, and a single stream of output that the supervisor redirects to the job's log.
fn detached_stdio() -> io::Result<Descriptors> {
    let pipe = empty_pipe()?;
    let mut descriptors = Descriptors::default();
    for number in 0..=2 {
        descriptors.insert(number, pipe.try_clone()?);
    }
    Ok(descriptors)
}
