//! Applies the sandbox and the resource limits of a boundary to each of its commands.

mod command_hooks;

use boundary_report::Report;
use boundary_sandbox::Sandbox;
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::message::Order;
use boundary_sys::error::StepError;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use boundary_workspace::Session;
use rustix::process::Pid;

use crate::runtime::containment::ContainmentChoice;
use crate::runtime::explain::{self, DenialRecorder};
use crate::runtime::helper_process::HelperProcess;
use crate::runtime::image::{ImageSession, InheritedFiles};
use crate::runtime::limits::{CommandLimits, LimitEnforcer};
use crate::runtime::network::GatewayLink;
use crate::runtime::sandbox_helper;
use crate::runtime::terminal::gate::StartGate;

/// Everything that restricts a command. The launcher plans it, the boundary process builds it, and
/// each command enters it between `fork` and `exec`. The large parts are boxed, because each page
/// that a plain run touches costs it a page fault in every layer.
#[derive(Default)]
pub(crate) struct Confinement {
    /// Delays the boundary's own command until the launcher can lend it the caller's terminal.
    pub(super) gate: Option<StartGate>,
    /// This is set if the sandbox's network is filtered.
    pub(super) gateway: Option<GatewayLink>,
    /// This is set if a workspace keeps what the sandbox writes.
    pub(super) workspace: Option<Box<Session>>,
    /// This is set if the sandbox has a writable root of its own.
    pub(super) image: Option<Box<ImageSession>>,
    /// Each supervisor watches over its command's files, because the caller may be killed.
    inherited_files: InheritedFiles,
    /// This is true if each command's report is to say what was denied.
    pub(super) records_denials: bool,
    /// Only a supervisor has these two.
    pub(super) command_limits: Option<CommandLimits>,
    denial_recorder: Option<DenialRecorder>,
    pub(super) sandbox: Option<Box<Sandbox>>,
    pub(super) limits: Option<LimitEnforcer>,
    /// A live boundary takes further commands, which share its limits and bring descriptors.
    pub(super) is_live: bool,
    /// This is true if we have capabilities only because we made a user namespace.
    has_borrowed_capabilities: bool,
}

impl Confinement {
    /// Makes a confinement that has no limits.
    pub(crate) fn with_sandbox(sandbox: Sandbox) -> Self {
        Self {
            sandbox: Some(Box::new(sandbox)),
            ..Self::default()
        }
    }

    /// Lets a sandboxed command find the caller's terminal by name.
    pub(super) fn show_terminals(&mut self, descriptors: &Descriptors) {
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.show_terminals(descriptors);
        }
    }

    /// Does the preparation that takes other processes, and returns the sandbox's helper if it
    /// needs one. The launcher calls this once it has a single thread.
    pub(super) fn start_helper(&mut self) -> Result<Option<HelperProcess>, StepError> {
        let Some(sandbox) = &mut self.sandbox else {
            return Ok(None);
        };
        if let Some(image) = &self.image {
            image.shift_owners_of_folder(sandbox);
        }
        sandbox.is_observed = self.records_denials;
        if !sandbox.needs_helper() {
            return Ok(None);
        }
        sandbox_helper::start(sandbox, self.workspace.as_deref()).map(Some)
    }

    /// Closes the launcher's copies of what only the boundary process needs.
    pub(super) fn leave_to_boundary(&mut self) {
        self.gate = None;
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.set_helper(None);
        }
    }

    /// Builds the limits and the sandbox, and notes in the report what is in force. The boundary
    /// process calls this before it says that it is ready.
    pub(super) fn build(
        &mut self,
        choice: &ContainmentChoice,
        report: &mut Report,
    ) -> Result<(), StepError> {
        self.has_borrowed_capabilities = choice.has_user_namespace() && !choice.is_admin;
        report.image = self.image.as_deref().map(ImageSession::report);
        let namespaces = choice.namespaces();
        let mut memory_limit = None;
        let mut has_pids_limit = false;
        if let Some(enforcer) = &mut self.limits {
            report.limits = Some(enforcer.build(&namespaces, self.sandbox.is_some())?);
            memory_limit = enforcer.limits.memory;
            has_pids_limit = enforcer.limits.pids.is_some();
        }
        if let Some(sandbox) = &mut self.sandbox {
            let offer_network = || match &self.gateway {
                Some(gateway) => gateway.offer_network(self.has_borrowed_capabilities),
                None => Ok(()),
            };
            sandbox.build(&namespaces, memory_limit, has_pids_limit, offer_network)?;
            if let Some(gateway) = &self.gateway {
                gateway.await_set_up()?;
            }
            report.sandbox = Some(sandbox.report().clone());
        }
        if let Some(session) = &self.workspace {
            session.note_own_pid_namespace()?;
        }
        Ok(())
    }

    /// Tells the limits which supervisors and helpers the boundary process has now.
    pub(super) fn follow(&mut self, children: Vec<Pid>) {
        if let Some(limits) = &mut self.limits {
            limits.follow(children);
        }
    }

    /// Tells the limits which descriptors a new command has inherited from its client.
    pub(super) fn note_inherited(&mut self, descriptors: &Descriptors) {
        if let Some(limits) = &mut self.limits {
            limits.note_inherited(descriptors);
        }
    }

    /// Makes `poll` wake up when the limits need another check.
    pub(super) fn watch_limits<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(limits) = &self.limits {
            limits.watch(poll);
        }
    }

    /// Returns the order that ends the commands, if they have exceeded a limit.
    pub(super) fn check_limits(&mut self, stop_signal: Signal) -> Option<Order> {
        self.limits.as_mut()?.check(stop_signal)
    }

    /// Adds to the report what all the commands together have used. They must all be gone.
    pub(super) fn account_for_all(&self, report: &mut Report) {
        if let Some(limits) = &self.limits {
            limits.account(report);
        }
        self.finish_network(report);
        if self.records_denials && self.is_live {
            explain::replace_host_denials(report);
        }
    }

    /// Closes a filtered network, and adds to the report what it carried.
    pub(super) fn finish_network(&self, report: &mut Report) {
        if let Some(gateway) = &self.gateway {
            gateway.finish(report);
        }
    }

    /// Gives the caller what the users of an image have left on the host. The launcher calls this.
    pub(super) fn reclaim_host_files(&self) {
        if let (Some(image), Some(sandbox)) = (&self.image, &self.sandbox) {
            image.reclaim_host_files(sandbox, false);
        }
    }

    /// Does the same in a boundary process whose launcher has gone, and lets it see the host.
    pub(super) fn take_over_from_launcher(&mut self) {
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.return_to_host();
            if let Some(image) = &self.image {
                image.reclaim_host_files(sandbox, true);
            }
        }
    }

    /// Searches the writable folders, which can take seconds unless `is_stopping` returns true.
    pub(super) fn quarantine_planted_repositories(
        &self,
        event_log: &EventLog,
        is_stopping: &dyn Fn() -> bool,
    ) {
        if let Some(sandbox) = &self.sandbox {
            sandbox.quarantine_planted_repositories(event_log, is_stopping);
        }
    }

    /// Gives up the cgroup and what an image holds in its store, when no command is to run after all.
    pub(super) fn abandon(&mut self, event_log: &EventLog) {
        self.reclaim_host_files();
        self.clean_up_quickly(event_log);
        if let Some(session) = self.image.take() {
            session.end();
        }
    }

    /// Removes the cgroup and quarantines the files that a command planted in known places.
    pub(super) fn clean_up_quickly(&self, event_log: &EventLog) {
        if let Some(limits) = &self.limits {
            limits.clean_up();
        }
        if let Some(sandbox) = &self.sandbox {
            sandbox.quarantine_planted_files(event_log);
        }
    }
}
