//! Choosing what holds the tree, and forking the boundary into it.
//!
//! Whether a namespace can be had is found out by making it. Container runtimes and AppArmor allow the first steps
//! and refuse a later one, so the choice stands only once the boundary has reported that it is ready.

use std::time::{Duration, Instant};

use boundary_report::{Containment, Report, SandboxMode};
use boundary_supervisor::channel::{self, DownChannel, UpChannel};
use boundary_supervisor::message::Notice;
use boundary_supervisor::tree::proc;
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::Poll;
use boundary_sys::process::{self, Forked};
use boundary_sys::signal::Signal;
use boundary_sys::signals;
use rustix::fs::CWD;
use rustix::io::Errno;
use rustix::mount::{self, MountFlags, MountPropagationFlags};
use rustix::process::{
    Gid, Pid, Uid, WaitOptions, getegid, geteuid, getpid, set_child_subreaper, setpgid, waitpid,
};
use rustix::process::{WaitId, WaitIdOptions, set_parent_process_death_signal, waitid};
use rustix::thread::{CapabilitySet, UnshareFlags, capabilities};

use crate::error::{Error, Result, refuse};
use crate::runtime::confinement::Confinement;
use boundary_sys::kernel_file::write;

/// How long the boundary may take to set itself up.
const SET_UP_LIMIT: Duration = Duration::from_secs(30);

/// A containment, and why it is the one.
#[derive(Clone, Debug)]
pub struct ContainmentChoice {
    pub containment: Containment,
    pub reason: String,
    is_negotiable: bool,
    sandbox: Option<SandboxMode>,
    /// Who we are, if a user namespace must stand in for the privilege that we lack.
    user_namespace: Option<(Uid, Gid)>,
}

/// Both have the report as far as it is known once the boundary is set up.
pub enum ForkSide {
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

/// Why a boundary was not set up.
enum Refusal {
    Containment(StepError),
    Confinement(StepError),
}

impl From<StepError> for Refusal {
    fn from(refusal: StepError) -> Self {
        Self::Containment(refusal)
    }
}

impl ContainmentChoice {
    /// The one to try first.
    pub fn new(wanted: Option<Containment>, sandbox: Option<SandboxMode>) -> Self {
        let held = capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective);
        let is_admin = held.contains(CapabilitySet::SYS_ADMIN);
        let (containment, reason) = match wanted {
            Some(containment) => (containment, "it was asked for"),
            None if sandbox.is_some() => (Containment::Namespace, "the sandbox needs it"),
            None if getpid().is_init() => (Containment::Init, "already PID 1"),
            None if is_admin => (
                Containment::Namespace,
                "a PID namespace with its own /proc can be set up",
            ),
            None if held.is_empty() => (
                Containment::Namespace,
                "a PID namespace can be set up in a user namespace",
            ),
            None => (
                Containment::Subreaper,
                "cannot create a PID namespace without CAP_SYS_ADMIN, \
                 and a user namespace would take the other capabilities from the command",
            ),
        };
        let user_namespace = (!is_admin).then(|| (geteuid(), getegid()));
        let is_negotiable =
            wanted.is_none() && sandbox.is_none_or(|mode| mode == SandboxMode::BestEffort);
        Self {
            containment,
            reason: reason.into(),
            is_negotiable,
            sandbox,
            user_namespace,
        }
    }

    pub fn blank_report(&self) -> Report {
        Report::blank(Some(self.containment), self.reason.clone())
    }

    pub fn has_namespaces(&self) -> bool {
        self.containment == Containment::Namespace
    }

    pub fn has_user_namespace(&self) -> bool {
        self.has_namespaces() && self.user_namespace.is_some()
    }

    pub fn namespaces(&self) -> boundary_sandbox::Namespaces {
        use boundary_sandbox::Namespaces;
        match self.user_namespace {
            _ if !self.has_namespaces() => Namespaces::Unavailable(self.reason.clone()),
            Some(_) => Namespaces::Unprivileged,
            None => Namespaces::Privileged,
        }
    }

    /// Forks the boundary and has it build the walls, falling back if that is allowed. Returns on both sides.
    pub fn establish(&mut self, confinement: &mut Confinement) -> Result<ForkSide> {
        loop {
            if !self.has_namespaces() {
                self.prepare_to_sweep()?;
            }
            let may_fall_back = self.has_namespaces() && self.is_negotiable;
            let refusal = match (self.attempt(confinement), self.sandbox) {
                (Ok(side), _) => return Ok(side),
                (Err(Refusal::Containment(refusal)), _)
                | (Err(Refusal::Confinement(refusal)), Some(_))
                    if may_fall_back =>
                {
                    refusal
                }
                (
                    Err(Refusal::Containment(refusal) | Refusal::Confinement(refusal)),
                    Some(SandboxMode::Default | SandboxMode::Strict),
                ) => {
                    return Err(Error::Unavailable {
                        what: "sandbox",
                        refusal,
                    });
                }
                (Err(Refusal::Containment(refusal)), _) if self.has_namespaces() => {
                    return Err(Error::Unavailable {
                        what: "namespace containment",
                        refusal,
                    });
                }
                (Err(Refusal::Containment(refusal) | Refusal::Confinement(refusal)), _) => {
                    return Err(refusal.into());
                }
            };
            self.containment = if getpid().is_init() {
                Containment::Init
            } else {
                Containment::Subreaper
            };
            self.reason = refusal.to_string();
        }
    }

    fn attempt(&self, confinement: &mut Confinement) -> Result<ForkSide, Refusal> {
        let (namespaces, step) = match (self.containment, self.user_namespace) {
            (Containment::Namespace, None) => (NAMESPACES, "create PID and mount namespaces"),
            (Containment::Namespace, Some(_)) => (
                NAMESPACES | UnshareFlags::NEWUSER,
                "create user, PID and mount namespaces",
            ),
            _ => (UnshareFlags::empty(), "fork the boundary"),
        };
        let (mut channel, mut launcher) = channel::pair()?;
        let mut report = Box::new(self.blank_report());
        if let Forked::Parent(boundary) = process::fork_into(namespaces).step(step)? {
            drop(launcher);
            let report = await_ready(boundary, &mut channel)?.unwrap_or(report);
            return Ok(ForkSide::Launcher {
                boundary,
                channel,
                report,
            });
        }
        drop(channel);
        let built = self.move_in().map_err(Notice::Refused);
        if let Err(refusal) = built.and_then(|()| {
            confinement
                .build(self, &mut report)
                .map_err(Notice::Unenforceable)
        }) {
            launcher.send(refusal);
            process::exit(0);
        }
        let has_news = report.sandbox.is_some() || report.limits.is_some();
        launcher.send(if has_news {
            Notice::Accepted(report.clone())
        } else {
            Notice::Ready
        });
        Ok(ForkSide::Boundary { launcher, report })
    }

    fn prepare_to_sweep(&self) -> Result<()> {
        if self.containment == Containment::Init && !getpid().is_init() {
            refuse!(
                "no init containment: this process is not PID 1; make it the entrypoint, or use --containment auto"
            );
        }
        if proc::own_pid().is_none() {
            refuse!(
                "no {} containment: it finds processes through /proc; mount /proc",
                self.containment
            );
        }
        Ok(set_child_subreaper(Some(getpid())).step("become a subreaper")?)
    }

    /// The boundary's first steps.
    fn move_in(&self) -> Result<(), StepError> {
        // A KILL to the caller's whole group must leave someone to clean up.
        setpgid(None, None).step("leave the caller's process group")?;
        // Whatever suspended us, we must be running to see the launcher's end of the channel close.
        let _ = set_parent_process_death_signal(Some(rustix::process::Signal::CONT));
        if self.containment != Containment::Namespace {
            return set_child_subreaper(Some(getpid())).step("become a subreaper");
        }
        if let Some((uid, gid)) = self.user_namespace {
            keep_identity(uid, gid)?;
        }
        let one_way = MountPropagationFlags::DOWNSTREAM | MountPropagationFlags::REC;
        mount::mount_change(c"/", one_way).step("keep new mounts from reaching the host")?;
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount::mount(c"proc", c"/proc", c"proc", flags, None).step("mount /proc")
    }
}

const NAMESPACES: UnshareFlags = UnshareFlags::NEWPID.union(UnshareFlags::NEWNS);

/// Maps our own ids to themselves, and no others.
fn keep_identity(uid: Uid, gid: Gid) -> Result<(), StepError> {
    write(CWD, "/proc/self/setgroups", "deny").step("write setgroups in the user namespace")?;
    write(
        CWD,
        "/proc/self/uid_map",
        &format!("{0} {0} 1", uid.as_raw()),
    )
    .step("write uid_map in the user namespace")?;
    write(
        CWD,
        "/proc/self/gid_map",
        &format!("{0} {0} 1", gid.as_raw()),
    )
    .step("write gid_map in the user namespace")
}

/// A seccomp filter, such as systemd's, may refuse a call by killing whoever makes it.
fn has_died_of_a_filter(boundary: Pid) -> bool {
    let ended = waitid(
        WaitId::Pid(boundary),
        WaitIdOptions::EXITED | WaitIdOptions::NOWAIT,
    );
    ended
        .ok()
        .flatten()
        .and_then(|status| status.terminating_signal())
        == Some(Signal::SYS.number())
}

/// Signals stay pending meanwhile, so a request is kept for whichever boundary comes to be.
fn await_ready(boundary: Pid, channel: &mut DownChannel) -> Result<Option<Box<Report>>, Refusal> {
    let deadline = Instant::now() + SET_UP_LIMIT;
    let refusal = loop {
        Poll::default()
            .read(&*channel)
            .until(Instant::now() + Duration::from_millis(50))
            .wait();
        match channel.receive() {
            Some(Notice::Accepted(report)) => return Ok(Some(report)),
            Some(Notice::Ready) => return Ok(None),
            Some(Notice::Refused(refusal)) => break Refusal::Containment(refusal),
            Some(Notice::Unenforceable(refusal)) => break Refusal::Confinement(refusal),
            _ if channel.is_closed() && has_died_of_a_filter(boundary) => {
                break StepError::new(
                    "set up the boundary under this system-call filter",
                    Errno::PERM,
                )
                .into();
            }
            // A boundary that has died otherwise is for the launcher to report, as at any later instant.
            _ if channel.is_closed() => return Ok(None),
            _ if Instant::now() < deadline => _ = signals::send(boundary, Signal::CONT),
            _ => {
                let _ = signals::send(boundary, Signal::KILL);
                return Err(Refusal::Confinement(StepError::new(
                    "set up the boundary",
                    Errno::TIMEDOUT,
                )));
            }
        }
    };
    let _ = signals::send(boundary, Signal::KILL)
        .and_then(|()| waitpid(Some(boundary), WaitOptions::empty()));
    Err(refusal)
}
