//! Forks the boundary process, and falls back to a weaker containment where that is allowed.
//!
//! The only reliable test of a namespace is to make it. Container runtimes and AppArmor allow the
//! first steps and refuse a later one, so a choice stands only once the boundary process has said
//! that it is ready.

use std::time::{Duration, Instant};

use boundary_report::{Containment, Report, SandboxMode};
use boundary_sandbox::fails_every_sandbox;
use boundary_supervisor::channel::{self, DownChannel, UpChannel};
use boundary_supervisor::message::Notice;
use boundary_supervisor::tree::proc;
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::Poll;
use boundary_sys::process::{self, Forked};
use boundary_sys::signal::{self, Signal};
use rustix::io::Errno;
use rustix::process::{Pid, WaitId, WaitIdOptions, WaitOptions, getpid, waitid, waitpid};
use rustix::thread::UnshareFlags;

use crate::error::{Error, Result, refuse};
use crate::runtime::boundary_setup::{UserNamespacePlan, become_subreaper, set_up_containment};
use crate::runtime::confinement::Confinement;
use crate::runtime::containment::ContainmentChoice;
use crate::runtime::restrictions::{HOW_TO_SATISFY_APPARMOR, Restrictions};

/// How long the boundary process may take to set itself up.
const SET_UP_TIMEOUT: Duration = Duration::from_secs(30);

/// How often the launcher looks for a stop during the set-up. It also sends CONT this often, in case
/// the boundary process is suspended.
const CHECK_INTERVAL: Duration = Duration::from_millis(20);

/// Tells which process [`fork_boundary`] has returned in. Both get the report of the set-up.
pub(crate) enum ForkSide {
    Launcher {
        boundary: Pid,
        channel: DownChannel,
        report: Box<Report>,
    },
    Boundary {
        launcher: UpChannel,
        report: Box<Report>,
    },
}

/// Why one attempt to set up the boundary process failed.
struct SetUpFailure {
    stage: Stage,
    error: StepError,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Stage {
    Containment,
    Confinement,
    /// Nothing failed, but the run was stopped.
    Stopped,
}

impl SetUpFailure {
    fn in_containment(error: StepError) -> Self {
        let stage = Stage::Containment;
        Self { stage, error }
    }

    fn in_confinement(error: StepError) -> Self {
        let stage = Stage::Confinement;
        Self { stage, error }
    }

    /// Returns whether an attempt without namespaces could succeed. A best-effort sandbox leaves
    /// out the layers that need them, whereas a limit that failed would fail again.
    fn may_be_due_to_namespaces(&self, choice: &ContainmentChoice) -> bool {
        match self.stage {
            Stage::Containment => true,
            Stage::Confinement => choice.sandbox_mode.is_some(),
            Stage::Stopped => false,
        }
    }

    /// Makes the error for the user, which names the feature that is unavailable.
    fn into_error(self, choice: &ContainmentChoice) -> Error {
        let what = match choice.sandbox_mode {
            Some(SandboxMode::Default | SandboxMode::Strict) => "sandbox",
            _ if self.stage == Stage::Containment && choice.has_namespaces() => {
                "namespace containment"
            }
            _ => return self.error.into(),
        };
        let cure = self.cure();
        let refusal = self.error;
        Error::Unavailable {
            what,
            refusal,
            cure,
        }
    }

    /// Returns what to add to the error. It points to `doctor` only if the same step would fail
    /// there, and `doctor` knows nothing of this run's paths and limits.
    fn cure(&self) -> Option<&'static str> {
        let error = &self.error;
        let shortages = [Errno::AGAIN, Errno::NOMEM, Errno::MFILE, Errno::NFILE];
        if shortages.into_iter().any(|errno| error.is(errno)) {
            return Some("end some processes, or raise the limit that has been reached");
        }
        if self.stage == Stage::Containment && Restrictions::inspect().is_due_to_apparmor(error) {
            return Some(HOW_TO_SATISFY_APPARMOR);
        }
        let is_tried_by_doctor = self.stage == Stage::Containment || fails_every_sandbox(error);
        is_tried_by_doctor.then_some("`boundary doctor` says what can be done")
    }
}

/// Forks the boundary process, which sets up the containment and builds the confinement. This
/// returns in both processes, and leaves in `choice` the containment that was tried last.
pub(crate) fn fork_boundary(
    choice: &mut ContainmentChoice,
    confinement: &mut Confinement,
) -> Result<ForkSide> {
    fork_boundary_unless(choice, confinement, &mut || false)
}

/// Does the same as [`fork_boundary`], but fails if `is_stopped` returns true before the boundary
/// process is ready. That process is then killed, and left for the caller to reap.
pub(super) fn fork_boundary_unless(
    choice: &mut ContainmentChoice,
    confinement: &mut Confinement,
    is_stopped: &mut dyn FnMut() -> bool,
) -> Result<ForkSide> {
    loop {
        if !choice.has_namespaces() {
            prepare_without_namespaces(choice.containment)?;
        }
        let failure = match try_fork(choice, confinement, is_stopped) {
            Ok(side) => return Ok(side),
            Err(failure) => failure,
        };
        // A gateway serves one attempt, and a filtered network needs the namespaces in any case.
        let has_used_gateway = failure.stage == Stage::Confinement && confinement.gateway.is_some();
        if !has_used_gateway && choice.may_fall_back() && failure.may_be_due_to_namespaces(choice) {
            choice.fall_back(&failure.error);
        } else {
            return Err(failure.into_error(choice));
        }
    }
}

/// Makes sure that the launcher can find and end the tree itself if the boundary process is lost.
fn prepare_without_namespaces(containment: Containment) -> Result<()> {
    if containment == Containment::Init && !getpid().is_init() {
        refuse!(
            "no init containment: this process is not PID 1; make it the entrypoint, or use \
             --containment auto"
        );
    }
    if proc::own_pid().is_none() {
        refuse!("no {containment} containment: it finds processes through /proc; mount /proc");
    }
    Ok(become_subreaper()?)
}

fn try_fork(
    choice: &ContainmentChoice,
    confinement: &mut Confinement,
    is_stopped: &mut dyn FnMut() -> bool,
) -> Result<ForkSide, SetUpFailure> {
    let (mut channel, mut launcher) = channel::pair().map_err(SetUpFailure::in_containment)?;
    let mut report = choice.blank_report();
    let plan = UserNamespacePlan::new(choice).map_err(SetUpFailure::in_containment)?;
    match fork_into_namespaces(choice).map_err(SetUpFailure::in_containment)? {
        Forked::Parent(boundary) => {
            // The channel can show that the child has died only if we let go of the child's end.
            drop(launcher);
            let _map_programs = plan.start_mapping(boundary);
            if let Some(fuller_report) = wait_until_ready(boundary, &mut channel, is_stopped)? {
                report = fuller_report;
            }
            Ok(ForkSide::Launcher {
                boundary,
                channel,
                report,
            })
        }
        Forked::Child => {
            drop(channel);
            set_up_or_exit(choice, plan, confinement, &mut report, &mut launcher);
            Ok(ForkSide::Boundary { launcher, report })
        }
    }
}

fn fork_into_namespaces(choice: &ContainmentChoice) -> Result<Forked, StepError> {
    let pid_and_mount = UnshareFlags::NEWPID | UnshareFlags::NEWNS;
    if choice.has_user_namespace() {
        process::fork_into(pid_and_mount | UnshareFlags::NEWUSER)
            .step("create user, PID and mount namespaces")
    } else if choice.has_namespaces() {
        process::fork_into(pid_and_mount).step("create PID and mount namespaces")
    } else {
        process::fork_into(UnshareFlags::empty()).step("fork the boundary")
    }
}

/// Runs in the boundary process, and tells the launcher how the set-up went.
fn set_up_or_exit(
    choice: &ContainmentChoice,
    plan: UserNamespacePlan,
    confinement: &mut Confinement,
    report: &mut Report,
    launcher: &mut UpChannel,
) {
    if let Err(error) = set_up_containment(choice, plan) {
        launcher.send(Notice::Refused(error));
        process::exit(0);
    }
    if let Err(error) = confinement.build(choice, report) {
        launcher.send(Notice::Unenforceable(error));
        process::exit(0);
    }
    // A plain run saves the time to send a report that the launcher already has.
    if report.sandbox.is_some() || report.limits.is_some() {
        launcher.send(Notice::Accepted(Box::new(report.clone())));
    } else {
        launcher.send(Notice::Ready);
    }
}

/// Waits for the set-up to end, and returns the boundary's report if it sent one.
///
/// Signals stay pending meanwhile, so a stop that is seen too late still reaches the command.
fn wait_until_ready(
    boundary: Pid,
    channel: &mut DownChannel,
    is_stopped: &mut dyn FnMut() -> bool,
) -> Result<Option<Box<Report>>, SetUpFailure> {
    let deadline = Instant::now() + SET_UP_TIMEOUT;
    let failure = loop {
        let ready = Poll::default()
            .read(&*channel)
            .until(Instant::now() + CHECK_INTERVAL)
            .wait();
        let must_stop = !ready.has(&*channel) && is_stopped();
        if must_stop {
            // Once suspended it cannot become ready, so the channel shows whether the command may
            // have started.
            let _ = signal::send(boundary, Signal::STOP);
        }
        let notice = channel.receive();
        if must_stop && notice.is_none() {
            let _ = signal::send(boundary, Signal::KILL);
            let error = StepError::because("set up the boundary", "it was stopped");
            let stage = Stage::Stopped;
            return Err(SetUpFailure { stage, error });
        }
        if must_stop {
            let _ = signal::send(boundary, Signal::CONT);
        }
        match notice {
            Some(Notice::Accepted(report)) => return Ok(Some(report)),
            Some(Notice::Ready) => return Ok(None),
            Some(Notice::Refused(error)) => break SetUpFailure::in_containment(error),
            Some(Notice::Unenforceable(error)) => break SetUpFailure::in_confinement(error),
            _ => {}
        }
        if channel.is_closed() {
            if was_killed_by_seccomp(boundary) {
                let reason = "a system-call filter killed it";
                let error = StepError::because("set up the boundary", reason);
                break SetUpFailure::in_containment(error);
            }
            // The launcher's main loop reports any other death, as it would a later one.
            return Ok(None);
        }
        if Instant::now() >= deadline {
            // A process that is stuck in the kernel may outlast KILL, so we do not wait for it.
            let _ = signal::send(boundary, Signal::KILL);
            let reason = format!("it timed out after {} s", SET_UP_TIMEOUT.as_secs());
            let error = StepError::because("set up the boundary", reason);
            return Err(SetUpFailure::in_confinement(error));
        }
        let _ = signal::send(boundary, Signal::CONT);
    };
    if signal::send(boundary, Signal::KILL).is_ok() {
        let _ = waitpid(Some(boundary), WaitOptions::empty());
    }
    Err(failure)
}

/// A seccomp filter, such as systemd's, may refuse a call by killing the process that makes it.
/// This check leaves the process unreaped.
fn was_killed_by_seccomp(boundary: Pid) -> bool {
    let options = WaitIdOptions::EXITED | WaitIdOptions::NOWAIT;
    match waitid(WaitId::Pid(boundary), options) {
        Ok(Some(status)) => status.terminating_signal() == Some(Signal::SYS.number()),
        _ => false,
    }
}
