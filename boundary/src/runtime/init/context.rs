//! What the boundary process inherits from the launcher, and the two ways to leave its role.

use std::os::fd::AsFd;

use boundary_report::event::LogEvent;
use boundary_supervisor::channel::UpChannel;
use boundary_supervisor::driver::{SupervisorLinks, SupervisorTask, supervise};
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::kill_note::KillNote;
use boundary_supervisor::message::{FinalReport, Notice};
use boundary_sys::namespace::DelegatedNamespace;
use boundary_sys::process;
use boundary_sys::signal::SignalFd;

use crate::runtime::confinement::Confinement;

/// What every kind of boundary has, and hands on to its supervisors.
pub(crate) struct InitContext {
    pub(crate) signals: SignalFd,
    pub(crate) launcher: UpChannel,
    pub(crate) kill_note: KillNote,
    pub(crate) confinement: Box<Confinement>,
    /// This is set if the PID namespace is ours and will hold only one command.
    pub(crate) namespace: Option<DelegatedNamespace>,
}

impl InitContext {
    /// Turns a fresh fork of the boundary process into the supervisor of `task`.
    ///
    /// `client` is the command's caller, if that is not the launcher.
    pub(super) fn become_supervisor(
        mut self,
        task: SupervisorTask,
        boundary: UpChannel,
        client: Option<UpChannel>,
    ) -> ! {
        let caller = client.unwrap_or(self.launcher);
        let callers_socket = caller.as_fd().try_clone_to_owned().ok();
        drop(caller);
        let links = SupervisorLinks {
            signals: self.signals,
            boundary,
            launcher: callers_socket,
            kill_note: self.kill_note,
            namespace: self.namespace,
        };
        supervise(task, links, &mut *self.confinement)
    }

    /// Cleans up, delivers the final report and exits.
    ///
    /// The report is on disk before anyone hears of the end. The launcher hears last.
    pub(super) fn exit(
        &mut self,
        mut final_report: FinalReport,
        evidence: &mut Evidence,
        tell_clients: impl FnOnce(&FinalReport),
    ) -> ! {
        self.confinement.finish_network(&mut final_report.report);
        if self.launcher.is_closed() {
            self.confinement.take_over_from_launcher();
        }
        self.confinement.clean_up_quickly(&evidence.event_log);
        if self.launcher.is_closed() {
            // Nobody waits for a boundary whose launcher has gone.
            self.confinement
                .quarantine_planted_repositories(&evidence.event_log, &|| false);
        }
        evidence.record(&mut final_report);
        tell_clients(&final_report);
        evidence.event_log.record(LogEvent::LayerExited);
        self.launcher.send(Notice::Finished(final_report));
        process::exit(0)
    }
}
