//! What is to be run, and how. Every front end only builds one of these.

mod environment;
pub mod overrides;
pub mod policy_file;
pub mod sandbox_defaults;
mod sandbox_errors;
mod user;
pub mod values;

use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStringExt;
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

use crate::spec::overrides::Overrides;

pub struct Spec {
    /// Without arguments, the boundary is only held open.
    pub workload: Workload,
    pub policy: StopPolicy,
    pub output: OutputPolicy,
    pub triggers: TriggerSpec,
    pub evidence: EvidencePaths,
    /// `None` picks the strongest that can be had.
    pub containment: Option<Containment>,
    pub sandbox: Option<boundary_sandbox::Config>,
    pub limits: Limits,
    pub live: Option<LiveSpec>,
    /// Gets one byte once the boundary is set up.
    pub ready: Option<OwnedFd>,
}

impl Spec {
    pub fn new(
        workload: Workload,
        policy: StopPolicy,
        routing: Routing,
        evidence: EvidencePaths,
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
            output,
            triggers,
            evidence,
            containment: None,
            sandbox: None,
            limits: Limits::default(),
            live: None,
            ready: None,
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Limits {
    pub memory: Option<u64>,
    pub pids: Option<u64>,
    pub cpus: Option<f64>,
    pub cpu_time: Option<Duration>,
    pub cgroup_parent: Option<PathBuf>,
}

/// For a boundary that takes commands.
pub struct LiveSpec {
    pub state: PathBuf,
    pub exec_timeout: Option<Duration>,
    pub overrides: Overrides,
}

/// What the launcher listens for in the caller's world.
pub struct TriggerSpec {
    pub routing: Routing,
    pub stop_file: Option<PathBuf>,
    /// The process whose death is a request to stop.
    pub parent: Option<Pid>,
}

#[derive(Default)]
pub struct EvidencePaths {
    pub report: Option<PathBuf>,
    pub events: Option<PathBuf>,
    pub verbose: bool,
    /// Leave warnings to the report.
    pub quiet: bool,
    pub observer: Option<Rc<dyn EventObserver>>,
}

/// What each signal to the launcher does. Those without an entry go on to the main process.
pub struct Routing(pub BTreeMap<Signal, Route>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Route {
    /// Begin a stop with this signal.
    Stop(Signal),
    /// The same, but during a stop the signal is forwarded.
    StopOrForward(Signal, Recipient),
    Forward(Signal, Recipient),
    /// Act as if the deadline had come.
    Expire,
    Ignore,
}

impl Routing {
    pub fn new(stop_signal: Signal, stop_on: &[Signal]) -> Self {
        let keyboard = [Signal::INT, Signal::QUIT]
            .map(|signal| (signal, Route::Forward(signal, Recipient::Group)));
        let stops = stop_on
            .iter()
            .chain(&[Signal::TERM])
            .map(|&signal| (signal, Route::Stop(stop_signal)));
        Self(keyboard.into_iter().chain(stops).collect())
    }

    /// With no command to forward them to, Ctrl-C and a hang-up must do what they do to any program.
    pub fn stop_on_what_would_end_a_program(&mut self, stop_signal: Signal, ignored: SignalSet) {
        let heeded = [Signal::HUP, Signal::INT, Signal::QUIT]
            .into_iter()
            .filter(|&signal| !ignored.contains(signal));
        self.0
            .extend(heeded.map(|signal| (signal, Route::Stop(stop_signal))));
    }

    pub fn route(&self, signal: Signal) -> Route {
        self.0
            .get(&signal)
            .copied()
            .unwrap_or(Route::Forward(signal, Recipient::Main))
    }
}

/// For text that came in through `exec`, and so holds no NUL.
pub fn c_string(text: impl Into<OsString>) -> CString {
    CString::new(text.into().into_vec()).unwrap_or_default()
}
