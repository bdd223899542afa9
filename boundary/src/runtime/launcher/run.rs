//! Starts a new boundary from a specification, or reports why it cannot be started.

use std::os::fd::OwnedFd;
use std::path::PathBuf;

use boundary_report::{Cause, Report, seconds};
use boundary_sandbox::{ProtectedFiles, Sandbox};
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::driver::SupervisorTask;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::kill_note::KillNote;
use boundary_sys::error::Step;
use boundary_sys::process::leave_working_directory;
use rustix::process::getpid;

use super::child::{ChildBoundary, InheritedChildren};
use super::context::{LaunchContext, SetUp};
use super::early_stop::is_fatal_signal_pending;
use super::main_loop::{BoundaryPeer, Launcher};
use super::set_up_watch::SetUpWatch;
use crate::error::Result;
use crate::runtime::boundary_fork::{ForkSide, fork_boundary_unless};
use crate::runtime::caller::Caller;
use crate::runtime::confinement::Confinement;
use crate::runtime::containment::ContainmentChoice;
use crate::runtime::image::{self, ImageSession, InheritedFiles};
use crate::runtime::init::{self, InitContext, Service};
use crate::runtime::limits::LimitEnforcer;
use crate::runtime::network::GatewayProcess;
use crate::runtime::terminal::Terminal;
use crate::runtime::workspace;
use crate::spec::{LiveSpec, Spec};
use crate::state::entries::STOP;
use crate::state::folder::StateFolder;
use crate::state::{names, network};

/// Runs a boundary to its end. An error means that not even a report could be written.
pub(crate) fn run(
    mut spec: Spec,
    caller: Caller,
    watch: Option<SetUpWatch>,
) -> Result<Box<Report>> {
    let sandbox_mode = spec.sandbox.as_ref().map(|config| config.mode);
    let mut choice = ContainmentChoice::new(spec.containment, sandbox_mode);
    let mut context = match LaunchContext::set_up(&spec, &caller, watch, choice.blank_report())? {
        SetUp::Ready(context) => context,
        SetUp::Failed(report) => return Ok(report),
    };
    let descriptors = caller.descriptors;
    if let Some(image) = &spec.image {
        choice.image_ids = Some(image::id_maps(image));
        context.inherited_files = InheritedFiles::find(&descriptors);
    }

    // This check comes before the state folder is watched. A stop file in that folder is meant for
    // the boundary that we are about to start, and is no reason to refuse.
    let early_stop = context.stop_triggers.check();
    let (mut state_path, mut service, mut state_lock) = (None, None, None);
    let mut network_control = None;
    if let Some(live) = spec.live.take() {
        state_path = Some(live.state.clone());
        match acquire_state_folder(*live, spec.network.is_some(), &mut context) {
            Ok(acquired) => {
                service = Some(acquired.service);
                state_lock = Some(acquired.lock);
                network_control = acquired.network_control;
            }
            Err(error) => return Ok(context.fail(error)),
        }
    }
    context.log_start();
    if let Some(cause) = early_stop {
        return Ok(context.stop_before_start(cause));
    }
    let kill_note = match KillNote::new() {
        Ok(note) => note,
        Err(error) => return Ok(context.fail(error.into())),
    };
    let planned = plan_confinement(&mut spec, state_path, &descriptors, &context.evidence);
    let mut confinement = match planned {
        Ok(confinement) => confinement,
        Err(error) => return Ok(context.fail(error)),
    };
    if let Some(stop) = context.end_blocking_set_up() {
        confinement.abandon(&context.evidence.event_log);
        context.exit_after(stop);
    }
    if let Err(error) = start_helpers(&mut spec, network_control, &mut confinement, &mut context) {
        confinement.abandon(&context.evidence.event_log);
        return Ok(context.fail(error));
    }
    let terminal = share_terminal(&mut spec, &descriptors, &mut confinement);

    let is_launcher_pid_1 = getpid().is_init();
    let inherited_children = InheritedChildren::list();
    let mut late_stop = None;
    let forked = fork_boundary_unless(&mut choice, &mut confinement, &mut || {
        // The set-up waits for the gateway, and only our main loop would notice its suspension.
        if let Some(gateway) = &context.gateway {
            gateway.resume();
        }
        late_stop = context.check_for_early_stop();
        late_stop.is_some()
    });
    if let (Err(_), Some(stop)) = (&forked, late_stop) {
        context.evidence.report = choice.blank_report();
        let survivors = inherited_children.kill_others(spec.policy.kill_wait);
        context.evidence.report.merge(&survivors);
        confinement.abandon(&context.evidence.event_log);
        context.exit_after(stop);
    }
    context.watch = None;
    let event_log = context.evidence.event_log.clone();
    let report = match forked {
        Ok(ForkSide::Boundary { launcher, report }) => {
            drop((terminal, spec.ready.take(), state_lock, event_log));
            context.evidence.report = report;
            context.evidence.report.wall_seconds = seconds(context.started.elapsed());
            // A launcher that is PID 1 writes the report itself, because it ends the container's
            // other processes after the boundary process has exited.
            if is_launcher_pid_1 {
                context.evidence.sinks.clear();
            }
            run_boundary_process(
                spec,
                descriptors,
                context,
                service,
                launcher,
                kill_note,
                confinement,
            )
        }
        Ok(ForkSide::Launcher {
            boundary,
            channel,
            report,
        }) => {
            // These now belong to the boundary process, and our copies would keep them open.
            descriptors.close_unlocked();
            leave_working_directory();
            confinement.leave_to_boundary();
            drop(service);
            context.evidence.report = report;
            if let Some(ready) = spec.ready.take()
                && !channel.is_closed()
            {
                let _ = rustix::io::write(ready, b".");
            }
            let mut child =
                ChildBoundary::new(boundary, spec.policy, inherited_children, kill_note);
            child.helpers = context.helper_pids();
            let boundary = BoundaryPeer::Child(Box::new(child));
            Launcher::new(spec, context, channel, boundary, terminal).run()
        }
        Err(error) => {
            // A fallback may have changed the containment that the report names.
            context.evidence.report = choice.blank_report();
            context.fail(error)
        }
    };
    confinement.reclaim_host_files();
    confinement.clean_up_quickly(&event_log);
    let was_stopped = report.cause != Cause::Exited || report.signal.is_some();
    let is_stopping = move || was_stopped || is_fatal_signal_pending();
    confinement.quarantine_planted_repositories(&event_log, &is_stopping);
    // A survivor still has the layers mounted.
    if let Some(session) = confinement.workspace.take()
        && report.survivor_count == 0
    {
        workspace::end_session(*session, is_stopping);
    }
    if let Some(session) = confinement.image.take() {
        session.end();
    }
    Ok(report)
}

/// Starts the processes that work for the sandbox from outside.
#[inline(never)] // This keeps its large frame off the stack of a plain run.
fn start_helpers(
    spec: &mut Spec,
    network_control: Option<OwnedFd>,
    confinement: &mut Confinement,
    context: &mut LaunchContext,
) -> Result<()> {
    if let Some(network) = spec.network.take() {
        let gateway =
            GatewayProcess::start(*network, network_control, &context.evidence.event_log)?;
        confinement.gateway = Some(gateway.link.clone());
        context.gateway = Some(gateway);
    }
    context.sandbox_helper = confinement.start_helper()?;
    Ok(())
}

/// What each process holds in the state folder of a live boundary.
struct AcquiredState {
    service: Box<Service>,
    /// The launcher holds this copy of the lock, because it is the last to exit.
    lock: OwnedFd,
    /// The gateway of a filtered network listens here.
    network_control: Option<OwnedFd>,
}

#[inline(never)] // This keeps its large frame off the stack of a plain run.
fn acquire_state_folder(
    live: LiveSpec,
    has_gateway: bool,
    context: &mut LaunchContext,
) -> Result<AcquiredState> {
    let _guard = context.watch.as_ref().map(SetUpWatch::lock_evidence);
    let folder = StateFolder::create(&live.state)?;
    let (lease, report, events) = folder.acquire()?;
    folder.set_workspace(live.workspace.as_deref())?;
    context.evidence.sinks.push(report);
    context.evidence.event_log.set_state_log(events);
    if let Some(watch) = &context.watch {
        watch.add_state_folder(folder.path.join(STOP), &context.evidence);
    }
    let mut network_control = None;
    if has_gateway {
        network_control = Some(network::listen(&folder)?);
    }
    context.stop_triggers.add_state_folder(folder)?;
    let lock = lease.lock.try_clone().step("keep the lock")?;
    let service = Box::new(Service {
        lease,
        exec_timeout: live.exec_timeout,
        overrides: live.overrides,
    });
    Ok(AcquiredState {
        service,
        lock,
        network_control,
    })
}

fn plan_confinement(
    spec: &mut Spec,
    state_path: Option<PathBuf>,
    descriptors: &Descriptors,
    evidence: &Evidence,
) -> Result<Box<Confinement>> {
    let mut confinement = Box::<Confinement>::default();
    confinement.is_live = state_path.is_some();
    confinement.records_denials = spec.evidence.records_denials;
    if let Some(config) = spec.sandbox.take() {
        let protected = protected_files(spec, state_path, evidence);
        plan_sandbox(spec, *config, protected, descriptors, &mut confinement)?;
    }
    let limits = LimitEnforcer::plan(std::mem::take(&mut spec.limits), &spec.workload)?;
    confinement.limits = limits;
    Ok(confinement)
}

/// Adds the sandbox to `confinement`, with the workspace and the image that it uses.
#[inline(never)] // This keeps its large frame off the stack of a plain run.
fn plan_sandbox(
    spec: &mut Spec,
    config: boundary_sandbox::Config,
    protected: ProtectedFiles,
    descriptors: &Descriptors,
    confinement: &mut Confinement,
) -> Result<()> {
    let mut own_folders = protected.hidden.clone();
    let mut sandbox = match &spec.workspace {
        Some(location) => {
            let image = spec.image.as_deref();
            let (sandbox, session) = workspace::plan_sandbox(location, config, protected, image)?;
            own_folders.push(session.storage().into());
            confinement.workspace = Some(Box::new(session));
            sandbox
        }
        None => Sandbox::plan(config, &protected)?,
    };
    if let Some(image) = spec.image.take() {
        sandbox.may_inherit_files = confinement.is_live || image::can_lead_to_a_file(descriptors);
        let has_workspace = confinement.workspace.is_some();
        let session = ImageSession::begin(*image, &mut sandbox, has_workspace, own_folders)?;
        confinement.image = Some(Box::new(session));
    }
    sandbox.is_quiet = spec.evidence.quiet;
    confinement.sandbox = Some(Box::new(sandbox));
    Ok(())
}

/// Lists our own files, which a sandboxed command must not tamper with.
fn protected_files(
    spec: &Spec,
    state_path: Option<PathBuf>,
    evidence: &Evidence,
) -> ProtectedFiles {
    let mut hidden = Vec::from_iter(state_path);
    hidden.push(names::names_folder());
    hidden.extend(boundary_workspace::named_workspaces_folder());
    hidden.extend(boundary_image::Store::location());
    let mut report_folders = Vec::new();
    for sink in &evidence.sinks {
        if let Some(path) = sink.path()
            && let Some(folder) = path.parent()
        {
            report_folders.push(folder.to_owned());
        }
    }
    ProtectedFiles {
        hidden,
        sealed: Vec::from_iter(spec.evidence.events.clone()),
        pinned: report_folders,
    }
}

/// Prepares to lend the caller's terminal to the command, unless it gets a terminal of its own.
fn share_terminal(
    spec: &mut Spec,
    descriptors: &Descriptors,
    confinement: &mut Confinement,
) -> Option<Terminal> {
    if spec.workload.argv.is_empty() || spec.output.tty {
        return None;
    }
    confinement.show_terminals(descriptors);
    let (terminal, gate) = Terminal::share_with(&mut spec.workload, descriptors)?;
    confinement.gate = Some(gate);
    Some(terminal)
}

/// Continues in the forked child, as the boundary process.
fn run_boundary_process(
    spec: Spec,
    descriptors: Descriptors,
    context: Box<LaunchContext>,
    service: Option<Box<Service>>,
    launcher: UpChannel,
    kill_note: KillNote,
    confinement: Box<Confinement>,
) -> ! {
    let (evidence, signals) = context.into_boundary_parts();
    let task = SupervisorTask {
        workload: Ok(spec.workload),
        builtin: None,
        descriptors,
        policy: spec.policy,
        output: spec.output,
        job: None,
        evidence,
    };
    let init_context = InitContext {
        signals,
        launcher,
        kill_note,
        confinement,
        namespace: None,
    };
    init::run(task, service, init_context)
}
