//! Waits for signals, orders, exits, output and deadlines, and turns them into lifecycle events.

use boundary_report::Cause;
use boundary_report::event::{Layer, LogEvent};
use boundary_sys::poll::Poll;
use boundary_sys::process::leave_working_directory;
use boundary_sys::signal::Signal;

use super::supervisor::Supervisor;
use super::task::{SupervisorLinks, SupervisorTask};
use super::tree_control::TreeControl;
use crate::lifecycle::{Ending, Event, Lifecycle};
use crate::message::{Notice, Order, Recipient};
use crate::waits::InputWatch;
use crate::workload::{CommandHooks, RootTerminals, StartFailure};

/// Runs the command until its tree is gone, reports on it, and exits.
pub fn supervise(task: SupervisorTask, links: SupervisorLinks, hooks: &mut dyn CommandHooks) -> ! {
    let _ = rustix::thread::set_name(c"boundary-super");
    let mut evidence = task.evidence;
    evidence.event_log = evidence.event_log.of(Layer::Supervisor);
    let started = evidence.started();
    let mut supervisor = Supervisor {
        lifecycle: Lifecycle::new(task.policy, started),
        policy: task.policy,
        evidence,
        links,
        started,
        tree_control: TreeControl::default(),
        job: task.job,
        job_input: None,
        hooks,
        relay: None,
        input_watch: task.policy.input_timeout.map(InputWatch::new),
        given_terminals: RootTerminals::default(),
        output_drain: None,
        diagnosed_usage: 0,
        is_stop_requested: false,
        has_announced_kill: false,
        is_kill_ordered: false,
    };
    let outcome = match task.workload {
        Ok(workload) => supervisor.start(workload, task.builtin, task.descriptors, task.output),
        Err(failure) => {
            // The caller's pipes close before the report goes out, as after any other failed start.
            drop(task.descriptors);
            Err(failure)
        }
    };
    if let Err(StartFailure { status, message }) = outcome {
        let evidence = &mut supervisor.evidence;
        evidence.event_log.started("but the command could not be");
        evidence.report.fail(status, message);
        supervisor.report_and_exit(Ending::Empty, Cause::StartFailed);
    }
    leave_working_directory();
    // The set-up counts toward the timeout, but is no silence of the command's.
    supervisor.handle(Event::Output);
    supervisor.run()
}

impl Supervisor<'_> {
    fn run(mut self) -> ! {
        loop {
            self.wait();
            // Orders come before exits, because a layer above may be the reason for an exit. Exits
            // and output come before the clock, so that a command that was in time is not failed
            // for our own lateness.
            if self.links.signals.drain_for_term() {
                self.handle(Event::Stop(Cause::Signal, self.policy.signal));
            }
            self.take_orders();
            // A process that has just ended still counts toward a limit until it is reaped.
            if let Some(order) = self.hooks.check(self.policy.signal) {
                self.obey(order);
            }
            self.reap();
            let event_log = &mut self.evidence.event_log;
            self.tree_control.release_leader_if_due(event_log);
            self.relay_output();
            self.handle(Event::Tick);
            self.watch_for_prompt();
            self.finish_if_drained();
        }
    }

    fn wait(&self) {
        let mut poll = Poll::default();
        self.links.boundary.watch(&mut poll);
        if let Some(relay) = &self.relay {
            relay.watch(&mut poll);
        }
        if let Some(drain) = &self.output_drain {
            poll.until(drain.wake_at());
        }
        if let Some(held) = &self.tree_control.held_leader {
            poll.until(held.next_check);
        }
        poll.until(self.input_watch.as_ref().map(InputWatch::wake_at));
        self.hooks.watch(&mut poll);
        poll.read(&self.links.signals);
        poll.until(self.lifecycle.wake_at());
        poll.wait();
    }

    fn take_orders(&mut self) {
        while let Some(order) = self.links.boundary.receive() {
            self.obey(order);
        }
        if self.links.boundary.is_closed() {
            self.handle(Event::Kill(Cause::SupervisorLost));
        }
    }

    fn obey(&mut self, order: Order) {
        match order {
            Order::Stop(cause, signal) => self.handle(Event::Stop(cause, signal)),
            Order::ShutDown(shutdown) => self.handle(Event::ShutDown(shutdown)),
            Order::Kill(cause) => self.obey_kill(cause),
            Order::Forward(signal, recipient) => self.forward(signal, recipient),
            Order::Resize(size) => {
                if let Some(relay) = &self.relay {
                    relay.set_terminal_size(size);
                }
            }
        }
    }

    fn obey_kill(&mut self, cause: Cause) {
        self.is_kill_ordered = true;
        let event_log = &mut self.evidence.event_log;
        event_log.record(LogEvent::StopRequested { cause });
        self.handle(Event::Kill(cause));
    }

    fn forward(&self, signal: Signal, recipient: Recipient) {
        // When our pseudo-terminal is resized, the kernel sends WINCH to the command by itself.
        if signal == Signal::WINCH
            && let Some(relay) = &self.relay
            && relay.resize_terminal()
        {
            return;
        }
        self.tree_control.forward(signal, recipient);
    }

    fn reap(&mut self) {
        let on_suspended = |signal| self.links.boundary.send(Notice::Suspended(signal));
        let event_log = &mut self.evidence.event_log;
        let Some(reaped) = self.tree_control.reap(event_log, on_suspended) else {
            return;
        };
        if self.tree_control.has_any_died_of_kill {
            self.look_for_kill_from_above();
        }
        // The kernel enforces a limit by killing, and may do so before the boundary has told us.
        if let Event::Reaped { main: Some(_), .. } = reaped
            && let Some(cause) = self.hooks.exceeded_limit()
        {
            self.lifecycle.record_cause(cause);
        }
        self.handle(reaped);
    }

    /// Finds out whether a layer above has sent KILL in our place, before the lifecycle concludes
    /// that a process ended by itself.
    fn look_for_kill_from_above(&mut self) {
        self.take_orders();
        if !self.is_kill_ordered
            && let Some(cause) = self.links.kill_note.read()
        {
            self.obey_kill(cause);
        }
    }

    fn watch_for_prompt(&mut self) {
        if let Some(watch) = &mut self.input_watch
            && watch.has_expired(self.lifecycle.wake_at())
        {
            self.handle(Event::Stop(Cause::InputTimeout, self.policy.signal));
        }
    }

    fn relay_output(&mut self) {
        let Some(relay) = &mut self.relay else {
            return;
        };
        let before = relay.bytes_written();
        relay.pump();
        if relay.bytes_written() > before {
            self.handle(Event::Output);
        }
    }
}
