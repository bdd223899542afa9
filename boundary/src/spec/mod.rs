//! Describes what is to be run, and how. Every front end only builds a [`Spec`].

mod c_strings;
mod environment;
pub(crate) mod id_range;
pub(crate) mod image;
pub(crate) mod image_defaults;
mod mount_option;
pub(crate) mod network;
mod option_types;
pub(crate) mod overrides;
mod policy_file;
pub(crate) mod sandbox_defaults;
mod sandbox_errors;
pub(crate) mod sandbox_policy;
pub(crate) mod user;
pub(crate) mod values;
mod workspace_name;

use std::collections::BTreeMap;
use std::ffi::OsString;
use std::os::fd::OwnedFd;
use std::path::PathBuf;
use std::rc::Rc;
use std::time::Duration;

use boundary_report::Containment;
use boundary_supervisor::event_log::EventObserver;
use boundary_supervisor::message::Recipient;
use boundary_supervisor::output::OutputPolicy;
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::workload::Workload;
use boundary_sys::signal::{Signal, SignalSet};
use rustix::process::Pid;

pub(crate) use self::c_strings::c_string;
use self::image::ImageSpec;
use self::network::NetworkSpec;
use self::overrides::Overrides;
use crate::error::Result;

/// Everything that the runtime needs to know to run one command or to hold one boundary. The
/// large parts are boxed, so that a plain run moves few bytes.
pub(crate) struct Spec {
    /// If the workload has no arguments, the boundary is only held open.
    pub(crate) workload: Workload,
    pub(crate) policy: StopPolicy,
    /// If this is false, an image may choose the policy's signal.
    pub(crate) is_stop_signal_given: bool,
    pub(crate) output: OutputPolicy,
    pub(crate) triggers: TriggerSpec,
    pub(crate) evidence: EvidenceSpec,
    /// `None` picks the strongest containment that is available.
    pub(crate) containment: Option<Containment>,
    pub(crate) sandbox: Option<Box<boundary_sandbox::Config>>,
    /// This is set if the sandbox's network is filtered.
    pub(crate) network: Option<Box<NetworkSpec>>,
    /// This is set if a workspace keeps what the sandbox writes.
    pub(crate) workspace: Option<boundary_workspace::Location>,
    /// This is set if the sandbox has a writable root of its own.
    pub(crate) image: Option<Box<ImageSpec>>,
    pub(crate) limits: Limits,
    pub(crate) live: Option<Box<LiveSpec>>,
    /// One byte is written to this descriptor once the boundary is set up.
    pub(crate) ready: Option<OwnedFd>,
}

impl Spec {
    /// Makes a specification with no sandbox, no limits and no state folder.
    pub(crate) fn new(
        workload: Workload,
        policy: StopPolicy,
        routing: Routing,
        evidence: EvidenceSpec,
    ) -> Self {
        let triggers = TriggerSpec {
            routing,
            stop_file: None,
            parent: None,
        };
        let output = OutputPolicy::default();
        Self {
            workload,
            policy,
            is_stop_signal_given: false,
            output,
            triggers,
            evidence,
            containment: None,
            sandbox: None,
            network: None,
            workspace: None,
            image: None,
            limits: Limits::default(),
            live: None,
            ready: None,
        }
    }

    /// Makes every stop begin with the image's own signal, if it has one and none was given.
    pub(crate) fn adopt_stop_signal_of_image(&mut self) -> Result<()> {
        if !self.is_stop_signal_given
            && let Some(image) = &self.image
            && let Some(signal) = image.stop_signal()?
        {
            self.policy.signal = signal;
            for route in self.triggers.routing.0.values_mut() {
                if let Route::Stop(stop_signal) = route {
                    *stop_signal = signal;
                }
            }
        }
        Ok(())
    }
}

/// The limits on the resources of the whole tree.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Limits {
    pub(crate) memory: Option<u64>,
    pub(crate) pids: Option<u64>,
    pub(crate) cpus: Option<f64>,
    pub(crate) cpu_time: Option<Duration>,
    pub(crate) cgroup_parent: Option<PathBuf>,
}

/// The settings of a boundary that takes commands from `exec`.
pub(crate) struct LiveSpec {
    /// The path of the state folder.
    pub(crate) state: PathBuf,
    /// The timeout of each `exec` that names none.
    pub(crate) exec_timeout: Option<Duration>,
    /// These apply to every `exec`, before that command's own overrides.
    pub(crate) overrides: Overrides,
    /// The name or the absolute folder of the boundary's workspace.
    pub(crate) workspace: Option<OsString>,
}

/// The events outside the boundary that the launcher reacts to.
pub(crate) struct TriggerSpec {
    pub(crate) routing: Routing,
    pub(crate) stop_file: Option<PathBuf>,
    /// The process whose death is a request to stop.
    pub(crate) parent: Option<Pid>,
}

/// Says where the report, the events and the messages of a run go.
#[derive(Default)]
pub(crate) struct EvidenceSpec {
    pub(crate) report: Option<PathBuf>,
    pub(crate) events: Option<PathBuf>,
    pub(crate) verbose: bool,
    /// If this is set, warnings appear only in the report.
    pub(crate) quiet: bool,
    pub(crate) explanation: Explanation,
    pub(crate) records_denials: bool,
    pub(crate) observer: Option<Rc<dyn EventObserver>>,
}

/// What the launcher says on stderr about why a run has ended.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(crate) enum Explanation {
    #[default]
    Silent,
    /// It prints one line after a deadline or a limit, if stderr is a terminal.
    LineAtTerminal,
    /// It prints that line anywhere, and then the tree and what was denied.
    Full,
}

/// Says what the launcher does with each signal. A signal without an entry is forwarded to the main
/// process.
pub(crate) struct Routing(pub(crate) BTreeMap<Signal, Route>);

/// What the launcher does with a signal that it receives.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Route {
    /// Begins a stop with this signal.
    Stop(Signal),
    /// Begins a stop with this signal, or forwards it if a stop is under way.
    StopOrForward(Signal, Recipient),
    Forward(Signal, Recipient),
    /// Forwards this signal, if there is one, and suspends the launcher whatever the command does.
    ForwardAndSuspend(Option<Signal>, Recipient),
    /// Acts as if the deadline had come.
    Expire,
    Ignore,
}

impl Routing {
    /// Makes the default routing: TERM and the signals in `stop_on` begin a stop, and the
    /// keyboard's signals go to the command's process group.
    pub(crate) fn new(stop_signal: Signal, stop_on: &[Signal]) -> Self {
        let mut routes = BTreeMap::new();
        for signal in [Signal::INT, Signal::QUIT] {
            routes.insert(signal, Route::Forward(signal, Recipient::Group));
        }
        for &signal in stop_on.iter().chain(&[Signal::TERM]) {
            routes.insert(signal, Route::Stop(stop_signal));
        }
        Self(routes)
    }

    /// Makes HUP, INT and QUIT begin a stop, unless the caller ignores them. A boundary with no
    /// command has nobody to forward them to, and they must end it as they end any program.
    pub(crate) fn stop_on_terminal_signals(&mut self, stop_signal: Signal, ignored: SignalSet) {
        for signal in [Signal::HUP, Signal::INT, Signal::QUIT] {
            if !ignored.contains(signal) {
                self.0.insert(signal, Route::Stop(stop_signal));
            }
        }
    }

    pub(crate) fn route(&self, signal: Signal) -> Route {
        self.0
            .get(&signal)
            .copied()
            .unwrap_or(Route::Forward(signal, Recipient::Main))
    }
}
