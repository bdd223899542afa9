//! Starts the gateway of a filtered network, and ties it to the sandbox and the report.

use std::os::fd::{AsFd, OwnedFd};
use std::rc::Rc;

use boundary_gateway::{Launch, Link};
use boundary_report::{NetworkReport, Report};
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::writer::print_line;
use boundary_sys::error::StepError;
use rustix::process::Pid;

use super::helper_process::HelperProcess;
use crate::spec::network::NetworkSpec;

/// The launcher's handle on the gateway. Dropping it ends and reaps that process.
///
/// The gateway is the launcher's child, so it is outside the sandbox's PID namespace, where no
/// command can see or signal it.
pub(crate) struct GatewayProcess {
    process: HelperProcess,
    pub(super) link: GatewayLink,
}

impl GatewayProcess {
    /// Forks the gateway. `control` is the socket on which a live boundary takes `boundary net`.
    pub(crate) fn start(
        spec: NetworkSpec,
        control: Option<OwnedFd>,
        event_log: &EventLog,
    ) -> Result<Self, StepError> {
        let (link, gateway_end) = Link::pair()?;
        let mut kept = vec![rustix::stdio::stderr()];
        kept.extend(gateway_end.descriptors());
        kept.extend(control.as_ref().map(AsFd::as_fd));
        kept.extend(event_log.callers_log().map(AsFd::as_fd));
        kept.extend(event_log.state_log().map(AsFd::as_fd));
        let (announces_ports, is_implied) = (spec.announces_ports, spec.is_implied);
        let process = HelperProcess::start_service(c"boundary-net", &kept, |parent| {
            let launch = Launch {
                changes: spec.changes,
                proxies: spec.proxies,
                event_log: event_log.clone(),
                link: &gateway_end,
                control: control.as_ref().map(AsFd::as_fd),
                parent: parent.as_fd(),
            };
            boundary_gateway::serve(launch);
        })?;
        let link = GatewayLink {
            link: Rc::new(link),
            announces_ports,
            is_implied,
        };
        Ok(Self { process, link })
    }

    pub(super) fn pid(&self) -> Pid {
        self.process.pid()
    }

    /// Continues the gateway in case it is suspended.
    pub(super) fn resume(&self) {
        self.process.resume();
    }
}

/// Every layer's way to the gateway.
#[derive(Clone)]
pub(super) struct GatewayLink {
    link: Rc<Link>,
    announces_ports: bool,
    is_implied: bool,
}

impl GatewayLink {
    /// Hands this process's network to the gateway, which sets it up while we go on.
    pub(super) fn offer_network(&self, has_user_namespace: bool) -> Result<(), StepError> {
        self.link
            .offer_network(has_user_namespace)
            .map_err(|error| self.with_cure(error))
    }

    /// Waits until the gateway serves the network. No command may start before that.
    pub(super) fn await_set_up(&self) -> Result<(), StepError> {
        let outcome = self.link.await_set_up();
        for published in outcome.map_err(|error| self.with_cure(error))? {
            if self.announces_ports {
                let address = published.host_address();
                print_line(format_args!(
                    "port {} is published at {address}",
                    published.port
                ));
            }
        }
        Ok(())
    }

    /// Tells a user who never asked for a filtered network how to do without it.
    fn with_cure(&self, error: StepError) -> StepError {
        if !self.is_implied {
            return error;
        }
        let reason = format!(
            "{}; --explain filters the network only to see which hosts are tried, so \
             add --net none to do without",
            error.reason()
        );
        StepError::because(error.step, reason)
    }

    pub(super) fn counts(&self) -> NetworkReport {
        self.link.counts()
    }

    /// Ends the gateway and adds its counts to the report, unless a lower layer has done so. This is
    /// for when the whole tree is gone.
    pub(super) fn finish(&self, report: &mut Report) {
        let was_set_up = report.sandbox.is_some();
        if was_set_up && report.network.is_none() {
            report.network = Some(self.link.finish());
        }
    }
}
