//! What a boundary puts around each of its commands.

use boundary_report::{Cause, Report};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::message::Order;
use boundary_supervisor::workload::CommandHooks;
use boundary_sys::error::StepError;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;

use crate::runtime::containment::ContainmentChoice;
use crate::runtime::limits::LimitEnforcer;
use crate::runtime::terminal::gate::StartGate;
use boundary_sandbox::Sandbox;
use boundary_sandbox::capabilities;

#[derive(Default)]
pub struct Confinement {
    /// For the boundary's own command, if that shares the caller's terminal.
    pub gate: Option<StartGate>,
    pub sandbox: Option<Sandbox>,
    pub limits: Option<LimitEnforcer>,
    /// Whether several commands share the limits, so that their counts are no single one's.
    pub is_shared: bool,
    /// Whether our capabilities are only those that a user namespace gives its maker.
    pub has_borrowed_capabilities: bool,
}

impl Confinement {
    /// In the boundary, before it reports that it is ready. Notes in the report what is in force.
    pub fn build(
        &mut self,
        choice: &ContainmentChoice,
        report: &mut Report,
    ) -> Result<(), StepError> {
        self.has_borrowed_capabilities = choice.has_user_namespace();
        report.limits = self
            .limits
            .as_mut()
            .map(|limits| limits.build(&choice.namespaces()))
            .transpose()?;
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.build(
                &choice.namespaces(),
                self.limits
                    .as_ref()
                    .and_then(|enforcer| enforcer.limits.memory),
            )?;
            report.sandbox = Some(sandbox.report().clone());
        }
        Ok(())
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(limits) = &self.limits {
            limits.watch(poll);
        }
    }

    pub fn check_limits(&mut self, stop_signal: Signal) -> Option<Order> {
        self.limits.as_mut()?.check(stop_signal)
    }

    pub fn account_for_all(&self, report: &mut Report) {
        if let Some(limits) = &self.limits {
            limits.account(report);
        }
    }

    /// By the last layer, once the tree is gone.
    pub fn clean_up(&self) {
        if let Some(limits) = &self.limits {
            limits.clean_up();
        }
        if let Some(sandbox) = &self.sandbox {
            sandbox.quarantine_planted_files();
        }
    }
}

impl CommandHooks for Confinement {
    fn prepare(&mut self, descriptors: &mut Descriptors) -> Result<(), StepError> {
        self.sandbox
            .iter_mut()
            .try_for_each(|sandbox| sandbox.prepare(descriptors))
    }

    fn before_user_change(&self) -> Result<(), StepError> {
        if let Some(gate) = &self.gate {
            gate.pass();
        }
        self.limits.iter().try_for_each(LimitEnforcer::enter)?;
        if self.sandbox.is_some() {
            capabilities::empty_bounding_set();
        }
        // `exec` would drop them, but only after it had used them to search folders that the caller cannot.
        if self.has_borrowed_capabilities {
            capabilities::drop_all()
        } else {
            Ok(())
        }
    }

    fn before_exec(&self) -> Result<(), StepError> {
        self.limits.iter().try_for_each(LimitEnforcer::check_user)?;
        self.sandbox.iter().try_for_each(Sandbox::confine)
    }

    fn entered(&mut self) {
        (self.gate, self.sandbox) = (None, None);
    }

    fn exceeded_limit(&self) -> Option<Cause> {
        self.limits.as_ref()?.exceeded_in_kernel()
    }

    fn account(&self, report: &mut Report) {
        if !self.is_shared {
            self.account_for_all(report);
        }
    }
}
