//! What tini and dumb-init have in common: they pass every signal on, and never KILL the command.

use std::rc::Rc;

use boundary_report::Containment;
use boundary_report::event::Layer;
use boundary_report::event::LogEvent;
use boundary_supervisor::event_log::EventObserver;
use boundary_supervisor::message::Recipient;
use boundary_supervisor::policy::{Leftovers, StopOrder, StopPolicy};
use boundary_supervisor::writer::print_with_prefix;
use boundary_sys::signal::Signal;

use super::Translation;
use crate::spec::{Route, Routing};

pub struct Init<R> {
    /// Whether signals go to the command's children too.
    pub signals_children: bool,
    /// Whether the tool signals those that are left when the command exits by itself.
    pub stops_leftovers: bool,
    /// What is sent on for each signal received, if anything.
    pub rewrite: R,
    pub commentary: Commentary,
}

impl<R: Fn(Signal) -> Option<Signal>> Init<R> {
    pub fn translate(self, containment: Containment) -> Translation {
        // Nothing outlives PID 1, so there the choice is only between a stop and the kernel's KILL.
        let stops_leftovers = self.stops_leftovers || containment == Containment::Init;
        let policy = StopPolicy {
            signal: (self.rewrite)(Signal::TERM).unwrap_or(Signal::TERM),
            order: if self.signals_children {
                StopOrder::All
            } else {
                StopOrder::MainFirst
            },
            grace: None,
            leftovers: if stops_leftovers {
                Leftovers::Stop
            } else {
                Leftovers::Keep
            },
            ..StopPolicy::default()
        };
        let routing = Routing(
            Signal::all()
                .map(|signal| (signal, self.route(signal)))
                .collect(),
        );
        let has_comments = self.commentary.steps.is_some() || self.commentary.orphans.is_some();
        Translation {
            policy,
            routing,
            observer: has_comments.then(|| Rc::new(self.commentary) as _),
        }
    }

    fn route(&self, received: Signal) -> Route {
        let (in_a_stop, otherwise) = match self.signals_children {
            true => (Recipient::Tree, Recipient::Group),
            false => (Recipient::Main, Recipient::Main),
        };
        // A stop ends with CONT, which would undo a signal that suspends.
        let suspends = |signal: Signal| signal == Signal::STOP || signal.is_job_control();
        match (self.rewrite)(received).filter(|_| received != Signal::CHLD) {
            None => Route::Ignore,
            Some(sent) if [received, sent].contains(&Signal::TERM) && !suspends(sent) => {
                Route::StopOrForward(sent, in_a_stop)
            }
            Some(sent) => Route::Forward(sent, otherwise),
        }
    }
}

/// What to tell on stderr. Each kind of line is wanted if it has a prefix.
pub struct Commentary {
    pub steps: Option<String>,
    /// Whether the steps of the outer layers count too.
    pub every_layer: bool,
    pub orphans: Option<String>,
}

impl EventObserver for Commentary {
    fn step(&self, layer: Layer, entry: &LogEvent) {
        match &self.steps {
            Some(prefix) if self.every_layer => {
                print_with_prefix(prefix, format_args!("{}: {entry}", layer.name()))
            }
            Some(prefix) if layer == Layer::Supervisor && *entry != LogEvent::LayerExited => {
                print_with_prefix(prefix, entry)
            }
            _ => {}
        }
    }

    fn orphan_reaped(&self, pid: i32) {
        if let Some(prefix) = &self.orphans {
            print_with_prefix(prefix, format_args!("Reaped zombie process with pid={pid}"));
        }
    }
}
