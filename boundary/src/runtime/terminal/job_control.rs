//! Makes the launcher stop and continue with its command, so that the caller's shell sees one job.

use boundary_supervisor::message::{Order, Recipient};
use boundary_sys::signal::Signal;
use boundary_sys::signals::{self, Origin, ReceivedSignal};

use super::Terminal;
use super::helpers::{FROM_THE_TERMINAL, HERALD};
use crate::spec::Route;

const CONTINUE: Order = Order::Forward(Signal::CONT, Recipient::Group);

pub struct JobControl {
    pub terminal: Option<Terminal>,
    state: State,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum State {
    Running,
    /// We have passed on a request to suspend.
    Suspending,
    /// CONT has overtaken that request, so news that the command obeyed it is stale.
    Overtaken,
    Suspended,
}

impl JobControl {
    pub fn new(terminal: Option<Terminal>) -> Self {
        Self {
            terminal,
            state: State::Running,
        }
    }

    /// Amends the route of a signal that has to do with the terminal.
    pub fn reroute(
        &mut self,
        ReceivedSignal { signal, origin }: ReceivedSignal,
        route: Route,
    ) -> Route {
        // The command has had it from the terminal itself, so all that is left is to begin a stop.
        if self
            .terminal
            .as_ref()
            .is_some_and(|terminal| terminal.is_messenger(origin))
        {
            return match route {
                Route::Stop(stop) | Route::StopOrForward(stop, _) if signal != HERALD => {
                    Route::Stop(stop)
                }
                _ => Route::Ignore,
            };
        }
        let Route::Forward(forwarded, recipient) = route else {
            return route;
        };
        if let Some(terminal) = &mut self.terminal {
            match (signal, origin) {
                // Another member of our job, such as a pager, was stopped for using the terminal.
                (Signal::TTIN | Signal::TTOU, Origin::Kernel)
                    if terminal.take_back() || terminal.loan.is_in_foreground() =>
                {
                    terminal.is_wanted = false;
                    let _ = signals::send_to_own_group(Signal::CONT);
                    return Route::Ignore;
                }
                (Signal::CONT, _) => terminal.resume(),
                _ => {}
            }
        }
        let was = self.state;
        self.state = match (signal, was) {
            (Signal::CONT, State::Suspending) => State::Overtaken,
            (Signal::CONT, State::Suspended) => State::Running,
            _ if signal.is_job_control() => State::Suspending,
            _ => was,
        };
        let is_from_terminal = origin == Origin::Kernel
            && (signal.is_job_control() || FROM_THE_TERMINAL.contains(&signal));
        let is_for_job = is_from_terminal
            || (signal == Signal::CONT && self.state != was)
            || self
                .terminal
                .as_ref()
                .is_some_and(|terminal| terminal.concerns_job(signal));
        Route::Forward(
            forwarded,
            if is_for_job && recipient == Recipient::Main {
                Recipient::Group
            } else {
                recipient
            },
        )
    }

    /// The main process has been suspended. If we follow it, this returns when we are continued.
    pub fn command_suspended(&mut self, signal: Signal) -> Option<Order> {
        let wants_terminal = matches!(signal, Signal::TTIN | Signal::TTOU);
        let was = std::mem::replace(&mut self.state, State::Running);
        let mut with_whole_group = false;
        match &mut self.terminal {
            Some(terminal) if wants_terminal && terminal.loan.is_in_foreground() => {
                terminal.lend();
                return Some(CONTINUE);
            }
            // It was lent after the command had asked.
            Some(terminal) if wants_terminal && terminal.is_with_command() => {
                return Some(CONTINUE);
            }
            // Our group has not been told, and a script in it must stop too before its shell takes over.
            Some(terminal) if terminal.is_lent || wants_terminal => {
                with_whole_group = terminal.take_back() || wants_terminal
            }
            Some(_) if signal.is_job_control() && was != State::Overtaken => {}
            _ if was == State::Suspending => {}
            _ => return None,
        }
        if signals::suspend(
            if wants_terminal { signal } else { Signal::TSTP },
            with_whole_group,
        ) {
            self.state = State::Suspended;
            return None;
        }
        // No shell could resume us, so the kernel has refused. Unwrapped, the command would have run on too; but one
        // that wants a terminal that we cannot give would only stop again, so it waits for its turn.
        if let Some(terminal) = &mut self.terminal {
            terminal.awaits_foreground = wants_terminal;
            if !wants_terminal {
                terminal.resume();
            }
        }
        (!wants_terminal).then_some(CONTINUE)
    }
}
