//! Does the supervisor's part of the confinement: it puts one command into it, and watches that
//! command's own limits and denials.

use boundary_report::{Cause, Report};
use boundary_sandbox::capabilities;
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::message::Order;
use boundary_supervisor::workload::{CommandHooks, Workload};
use boundary_sys::error::StepError;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;

use super::Confinement;
use crate::runtime::explain::{self, DenialRecorder};
use crate::runtime::image::{ImageSession, InheritedFiles};
use crate::runtime::limits::LimitEnforcer;

impl CommandHooks for Confinement {
    fn prepare(
        &mut self,
        workload: &Workload,
        descriptors: &mut Descriptors,
    ) -> Result<(), StepError> {
        if let Some(sandbox) = &mut self.sandbox {
            sandbox.prepare(descriptors)?;
        }
        if self.records_denials {
            let (gateway, limits) = (self.gateway.as_ref(), self.limits.as_ref());
            let recorder =
                DenialRecorder::begin(workload, self.sandbox.as_deref_mut(), gateway, limits)?;
            self.denial_recorder = Some(recorder);
        }
        if self
            .image
            .as_deref()
            .is_some_and(ImageSession::has_id_range)
        {
            self.inherited_files = InheritedFiles::find(descriptors);
        }
        Ok(())
    }

    fn prepare_builtin(&mut self) -> Result<(), StepError> {
        match &mut self.sandbox {
            Some(sandbox) => sandbox.trust_modes_of_command(),
            None => Ok(()),
        }
    }

    fn is_sandboxed(&self) -> bool {
        self.sandbox.is_some()
    }

    fn limits_our_processes(&self) -> bool {
        self.limits.as_ref().is_some_and(LimitEnforcer::uses_rlimit)
    }

    fn before_user_change(&self) -> Result<(), StepError> {
        if let Some(gate) = &self.gate {
            gate.pass();
        }
        if let Some(limits) = &self.limits {
            limits.enter()?;
        }
        if let Some(sandbox) = &self.sandbox {
            sandbox.limit_capabilities();
        }
        // `exec` would drop these capabilities too, but only after it had used them to search
        // folders that the caller cannot.
        if self.has_borrowed_capabilities && self.image.is_none() {
            capabilities::drop_all()?;
        }
        Ok(())
    }

    fn before_exec(&self) -> Result<(), StepError> {
        if let Some(limits) = &self.limits {
            limits.check_user()?;
        }
        if let Some(sandbox) = &self.sandbox {
            sandbox.confine()?;
        }
        Ok(())
    }

    fn entered(&mut self) {
        self.gate = None;
        self.sandbox = None;
    }

    fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(recorder) = &self.denial_recorder {
            poll.until(recorder.next_sample());
        }
        if let Some(limits) = &self.command_limits {
            limits.watch(poll);
        }
    }

    fn check(&mut self, stop_signal: Signal) -> Option<Order> {
        if let Some(recorder) = &mut self.denial_recorder {
            recorder.sample();
        }
        self.command_limits.as_mut()?.check(stop_signal)
    }

    fn exceeded_limit(&self) -> Option<Cause> {
        self.limits.as_ref()?.exceeded_in_kernel()
    }

    fn after_end(&self) {
        self.inherited_files.reclaim_from_inside();
    }

    fn account(&self, report: &mut Report) {
        if !self.is_live {
            self.account_for_all(report);
        }
        if let Some(recorder) = &self.denial_recorder {
            let limits = match &self.command_limits {
                Some(own) if own.exceeded == Some(report.cause) => Some(&own.limits),
                _ => self.limits.as_ref().map(|enforcer| &enforcer.limits),
            };
            if let Some(limits) = limits {
                report.add_denials(explain::exceeded_limit(report.cause, limits));
            }
            recorder.add_to_report(report, self.gateway.as_ref(), self.limits.as_ref());
        }
    }
}
