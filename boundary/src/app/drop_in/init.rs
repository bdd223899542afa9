//! Holds what tini and dumb-init have in common: they pass every signal on, and never KILL the
//! command.

use std::rc::Rc;

use boundary_report::Containment;
use boundary_report::event::{Layer, LogEvent};
use boundary_supervisor::event_log::EventObserver;
use boundary_supervisor::message::Recipient;
use boundary_supervisor::policy::{Leftovers, StopOrder, StopPolicy};
use boundary_supervisor::writer::print_with_prefix;
use boundary_sys::signal::Signal;

use super::tool::Translation;
use crate::spec::{Route, Routing};

/// The ways in which the two inits, and their options, differ.
pub(super) struct InitBehaviour<R> {
    /// This is true if signals go to the command's whole process group.
    pub(super) signals_group: bool,
    /// This is true if the tool suspends itself when it receives TSTP, TTIN or TTOU.
    pub(super) suspends_itself: bool,
    /// This is true if the tool signals what is left when the command exits by itself.
    pub(super) stops_leftovers: bool,
    /// Maps a received signal to the one that is sent on, or to `None` to drop it.
    pub(super) rewrite: R,
    pub(super) log: VerboseLog,
}

impl<R: Fn(Signal) -> Option<Signal>> InitBehaviour<R> {
    pub(super) fn translate(self, containment: Containment) -> Translation {
        // Nothing outlives PID 1, so there the choice is only between a stop and the kernel's KILL.
        let stops_leftovers = self.stops_leftovers || containment == Containment::Init;
        let policy = StopPolicy {
            signal: (self.rewrite)(Signal::TERM).unwrap_or(Signal::TERM),
            order: if self.signals_group {
                StopOrder::GroupFirst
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
                .map(|signal| (signal, self.route(signal, containment)))
                .collect(),
        );
        let mut observer: Option<Rc<dyn EventObserver>> = None;
        if self.log.step_prefix.is_some() || self.log.orphan_prefix.is_some() {
            observer = Some(Rc::new(self.log));
        }
        Translation {
            policy,
            routing,
            observer,
        }
    }

    fn route(&self, received: Signal, containment: Containment) -> Route {
        if received == Signal::CHLD {
            return Route::Ignore;
        }
        let sent = (self.rewrite)(received);
        let recipient = if self.signals_group {
            Recipient::Group
        } else {
            Recipient::Main
        };
        // In PID 1's group the kernel drops a signal of job control. Our command has a group of its
        // own, and a plain forward has the same effect there, since the command is continued.
        let would_be_dropped =
            containment == Containment::Init && sent.is_some_and(Signal::is_job_control);
        if self.suspends_itself && received.is_job_control() && !would_be_dropped {
            return Route::ForwardAndSuspend(sent, recipient);
        }
        let Some(sent) = sent else {
            return Route::Ignore;
        };
        // A stop continues suspended processes, which would undo a signal that suspends.
        let suspends = sent == Signal::STOP || sent.is_job_control();
        if (received == Signal::TERM || sent == Signal::TERM) && !suspends {
            Route::StopOrForward(sent, recipient)
        } else {
            Route::Forward(sent, recipient)
        }
    }
}

/// Prints events on stderr. Each kind of line is printed only if it has a prefix.
pub(super) struct VerboseLog {
    pub(super) step_prefix: Option<String>,
    /// This is true if the outer layers' steps are printed too, and not only the supervisor's.
    pub(super) every_layer: bool,
    pub(super) orphan_prefix: Option<String>,
}

impl EventObserver for VerboseLog {
    fn step(&self, layer: Layer, entry: &LogEvent) {
        match &self.step_prefix {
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
        if let Some(prefix) = &self.orphan_prefix {
            print_with_prefix(prefix, format_args!("Reaped zombie process with pid={pid}"));
        }
    }
}
