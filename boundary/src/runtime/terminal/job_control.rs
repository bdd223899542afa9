//! Suspends and continues the launcher with its command, so that the caller's shell sees one job.

use boundary_supervisor::message::{Order, Recipient};
use boundary_sys::signal::{self, Origin, ReceivedSignal, Signal};
use rustix::process::getpid;

use super::helpers::{RELAY_MARKER, TERMINAL_SIGNALS};
use super::sharing::Terminal;
use crate::spec::Route;

const CONTINUE: Order = Order::Forward(Signal::CONT, Recipient::Group);

pub(crate) struct JobControl {
    pub(crate) terminal: Option<Terminal>,
    state: State,
    /// We sent this signal and then suspended ourselves, so a waiting notice of its effect is stale.
    stale_signal: Option<Signal>,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// We have passed on a request to suspend.
    Suspending,
    /// CONT has overtaken that request, so the news that the command obeyed it is stale.
    Overtaken,
    Suspended,
}

impl JobControl {
    pub(crate) fn new(terminal: Option<Terminal>) -> Self {
        Self {
            terminal,
            state: State::Running,
            stale_signal: None,
        }
    }

    /// Amends the route of a signal that has to do with the terminal or with job control.
    pub(crate) fn reroute(&mut self, received: ReceivedSignal, route: Route) -> Route {
        let ReceivedSignal { signal, origin } = received;
        if let Some(terminal) = &self.terminal
            && terminal.is_from_relay(origin)
        {
            // The command has had this signal from the terminal, so at most a stop is left to begin.
            return match route {
                Route::Stop(stop) | Route::StopOrForward(stop, _) if signal != RELAY_MARKER => {
                    Route::Stop(stop)
                }
                _ => Route::Ignore,
            };
        }
        if let Some(terminal) = &mut self.terminal
            && matches!(route, Route::Forward(..) | Route::ForwardAndSuspend(..))
        {
            if origin == Origin::Kernel && asks_for_terminal(signal) && yield_to_own_group(terminal)
            {
                return Route::Ignore;
            }
            if signal == Signal::CONT {
                terminal.lend_if_wanted();
            }
        }

        let Route::Forward(forwarded, recipient) = route else {
            return route;
        };
        let previous = self.state;
        self.state = match (signal, previous) {
            (Signal::CONT, State::Suspending) => State::Overtaken,
            (Signal::CONT, State::Suspended) => State::Running,
            _ if signal.is_job_control() => State::Suspending,
            _ => previous,
        };
        let ends_suspension = signal == Signal::CONT && self.state != previous;
        if recipient == Recipient::Main && (ends_suspension || self.is_for_whole_job(received)) {
            return Route::Forward(forwarded, Recipient::Group);
        }
        route
    }

    fn is_for_whole_job(&self, ReceivedSignal { signal, origin }: ReceivedSignal) -> bool {
        let is_terminal_signal = signal.is_job_control() || TERMINAL_SIGNALS.contains(&signal);
        if origin == Origin::Kernel && is_terminal_signal {
            return true;
        }
        match &self.terminal {
            Some(terminal) => terminal.concerns_job(signal),
            None => false,
        }
    }

    /// Suspends the launcher alone, after it has sent the command this signal, if any. Returns when
    /// it is continued, or at once in PID 1, which the kernel does not let suspend itself.
    pub(crate) fn suspend_launcher(&mut self, sent: Option<Signal>) {
        if let Some(terminal) = &mut self.terminal {
            terminal.take_back();
        }
        self.state = State::Running;
        self.stale_signal = sent;
        // Even a STOP that has no effect would discard a CONT that is pending.
        if !getpid().is_init() {
            let _ = signal::send(getpid(), Signal::STOP);
        }
    }

    /// Notes that the launcher has read every notice that was waiting, so the next one is news.
    pub(crate) fn note_notices_read(&mut self) {
        self.stale_signal = None;
    }

    /// Reacts to the suspension of the main process, and returns the order to send, if any.
    ///
    /// If the launcher suspends itself too, this returns only when it is continued.
    pub(crate) fn command_suspended(&mut self, signal: Signal) -> Option<Order> {
        if self.stale_signal == Some(signal) {
            return None;
        }
        let wants_terminal = asks_for_terminal(signal);
        let previous = std::mem::replace(&mut self.state, State::Running);
        let with_whole_group = match &mut self.terminal {
            Some(terminal) if wants_terminal && terminal.tty.is_ours() => {
                terminal.lend();
                return Some(CONTINUE);
            }
            // The terminal was lent just after the command had asked for it.
            Some(terminal) if wants_terminal && terminal.is_with_command() => {
                return Some(CONTINUE);
            }
            // Our group has not had the signal, and a script in it must stop too before its shell
            // takes over.
            Some(terminal) if terminal.is_lent || wants_terminal => {
                let was_with_command = terminal.take_back();
                was_with_command || wants_terminal
            }
            Some(_) if signal.is_job_control() && previous != State::Overtaken => false,
            _ if previous == State::Suspending => false,
            _ => return None,
        };
        let own_signal = if wants_terminal { signal } else { Signal::TSTP };
        if signal::suspend(own_signal, with_whole_group) {
            self.state = State::Suspended;
            return None;
        }

        // The kernel has refused to suspend us, because no shell could continue us. Without us the
        // command would have run on too. But one that wants a terminal that we cannot give would
        // only stop again, so it waits for the foreground.
        if let Some(terminal) = &mut self.terminal {
            terminal.awaits_foreground = wants_terminal;
            if !wants_terminal {
                terminal.lend_if_wanted();
            }
        }
        if wants_terminal { None } else { Some(CONTINUE) }
    }
}

/// The kernel suspends a background group with one of these when it uses the terminal.
fn asks_for_terminal(signal: Signal) -> bool {
    matches!(signal, Signal::TTIN | Signal::TTOU)
}

/// Gives the terminal to another member of our job, such as a pager, that was suspended for using
/// it. Returns false if our job does not have the terminal to give.
fn yield_to_own_group(terminal: &mut Terminal) -> bool {
    let was_with_command = terminal.take_back();
    if !was_with_command && !terminal.tty.is_ours() {
        return false;
    }
    terminal.is_wanted = false;
    let _ = signal::send_to_own_group(Signal::CONT);
    true
}
