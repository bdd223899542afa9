//! Reaps, signals and kills the supervisor's tree.

use std::time::Instant;

use boundary_report::event::LogEvent;
use boundary_report::{Exit, Report, Survivor};
use boundary_sys::namespace::DelegatedNamespace;
use boundary_sys::process::{self, ChildEvent};
use boundary_sys::signal;
use boundary_sys::signal::Signal;
use rustix::process::Pid;

use crate::event_log::EventLog;
use crate::lifecycle::{Ending, Event, Targets};
use crate::message::Recipient;
use crate::tree::Tree;
use crate::tree::hang_up::HangUp;
use crate::tree::held_leader::HeldLeader;
use crate::tree::proc::{self, Process, ProcessHandle};
use crate::tree::sweeper::Sweeper;

#[derive(Default)]
pub(super) struct TreeControl {
    /// The main process. This is cleared when it is reaped, because its PID can then be reused.
    pub(super) main: Option<Pid>,
    /// The process group that was made for the command.
    pub(super) own_group: Option<Pid>,
    /// This is set if the command has a pseudo-terminal of ours.
    pub(super) hang_up: Option<HangUp>,
    /// This is set while the main process's stop signal is held back.
    pub(super) held_leader: Option<HeldLeader>,
    /// This is made on first use, so that a command without leftovers costs no look at `/proc`.
    sweeper: Option<Sweeper>,
    pub(super) has_escalated: bool,
    /// This is set once a child has died of KILL, whoever sent it.
    pub(super) has_any_died_of_kill: bool,
    /// These members were alive when the wait after KILL ended.
    survivors: Vec<Survivor>,
}

impl TreeControl {
    /// Reaps every child that has ended, and calls `on_suspended` if the main process is suspended.
    pub(super) fn reap(
        &mut self,
        event_log: &mut EventLog,
        mut on_suspended: impl FnMut(Signal),
    ) -> Option<Event> {
        let mut main = None;
        let mut has_reaped_any = false;
        let tree_empty = process::reap_children(|change| match change {
            ChildEvent::Ended(pid, mut exit) if self.main == Some(pid) => {
                // The stop signal would have ended it before our KILL, had we not held that back.
                if let Some(held) = self.held_leader.take()
                    && self.has_escalated
                    && exit == Exit::Signal(Signal::KILL)
                {
                    exit = Exit::Signal(held.stop_signal);
                }
                event_log.record(LogEvent::workload_exited(exit));
                self.main = None;
                main = Some(exit);
                self.has_any_died_of_kill |= exit == Exit::Signal(Signal::KILL);
                has_reaped_any = true;
            }
            ChildEvent::Ended(pid, exit) => {
                if let (Some(sweeper), Exit::Signal(Signal::KILL)) = (&mut self.sweeper, exit) {
                    sweeper.note_death_by_kill(pid);
                }
                self.has_any_died_of_kill |= exit == Exit::Signal(Signal::KILL);
                event_log.orphan_reaped(pid);
                has_reaped_any = true;
            }
            ChildEvent::Suspended(pid, signal)
                if self.main == Some(pid) && self.held_leader.is_none() =>
            {
                on_suspended(signal)
            }
            ChildEvent::Suspended(..) => {}
        });
        if !has_reaped_any && !tree_empty {
            return None;
        }
        Some(Event::Reaped { main, tree_empty })
    }

    pub(super) fn sweeper(&mut self) -> &mut Sweeper {
        let sweeper = self
            .sweeper
            .get_or_insert_with(|| Sweeper::new(Tree::own(), self.main.and_then(proc::translate)));
        sweeper.own_group = self.own_group.map(|group| group.as_raw_nonzero().get());
        sweeper
    }

    pub(super) fn is_any_busy(&mut self) -> bool {
        self.sweeper().is_any_busy()
    }

    /// Sends the stop signal to the targets that have not had it.
    pub(super) fn stop(&mut self, signal: Signal, mut targets: Targets, event_log: &mut EventLog) {
        if targets != Targets::Orphans && self.hold_leader(signal) {
            // The main process is as good as dead, so the turn of the rest has come in any order.
            let processes = self.sweeper().stop_all_but_main(signal);
            event_log.record(LogEvent::SignalSent { signal, processes });
            return;
        }
        // An interactive shell will neither exit nor pass the signal on, so its jobs cannot wait.
        if targets == Targets::Main
            && let Some(hang_up) = &self.hang_up
            && hang_up.is_main_a_shell(signal)
        {
            targets = Targets::Tree;
        }
        let mut processes = match targets {
            Targets::Main => 0,
            Targets::Group => self.stop_group(signal),
            Targets::Tree => self.sweeper().stop_all(signal),
            Targets::Orphans => self.sweeper().stop_orphans(signal),
        };
        // We can signal the main process even where `/proc` hides it from the sweep.
        if targets != Targets::Orphans
            && let Some(main) = self.main
            && self.sweeper().reserve_stop_for_main(signal)
        {
            let _ = signal::send(main, signal);
            self.follow_up_main(signal);
            processes += 1;
        }
        if processes > 0 {
            event_log.record(LogEvent::SignalSent { signal, processes });
        }
    }

    /// Sends the stop signal to the main process's group, and returns the number of its members.
    fn stop_group(&mut self, signal: Signal) -> usize {
        // The group is signalled in one call, which a member that is forking cannot slip past.
        let members = Tree::own().members();
        let group = self.signal_afresh(members.clone(), signal, Targets::Group);
        self.sweeper().note_group_stop(&members, &group, signal);
        self.sweeper().reserve_stop_for_main(signal);
        group.len().max(1)
    }

    /// Sends the stop signal to all the targets, whatever they have had.
    pub(super) fn repeat(&self, signal: Signal, targets: Targets, event_log: &mut EventLog) {
        let members = Tree::own().members();
        let processes = self.signal_afresh(members, signal, targets).len().max(1);
        event_log.record(LogEvent::SignalSent { signal, processes });
    }

    /// Signals the targets without regard to their history, and returns those among `members`.
    fn signal_afresh(
        &self,
        members: Vec<Process>,
        signal: Signal,
        targets: Targets,
    ) -> Vec<Process> {
        let members = self.select(members, targets);
        let recipient = match targets {
            Targets::Main => Recipient::Main,
            Targets::Group => Recipient::Group,
            Targets::Tree | Targets::Orphans => Recipient::Tree,
        };
        self.forward(signal, recipient);
        for member in &members {
            if member.may_be_suspended()
                && let Some(handle) = member.reopen()
            {
                handle.follow_up(signal);
            }
        }
        if members.is_empty() {
            self.follow_up_main(signal);
        }
        members
    }

    /// Continues the main process if it is suspended, or if `/proc` does not show whether it is.
    fn follow_up_main(&self, signal: Signal) {
        if let Some(handle) = self.open_main() {
            handle.follow_up(signal);
        } else if let (Some(main), Some(follow_up)) = (self.main, signal.follow_up()) {
            let _ = signal::send(main, follow_up);
        }
    }

    pub(super) fn open_main(&self) -> Option<ProcessHandle> {
        ProcessHandle::open(proc::translate(self.main?)?)
    }

    /// Keeps those of the members that are among the targets.
    fn select(&self, mut members: Vec<Process>, targets: Targets) -> Vec<Process> {
        if matches!(targets, Targets::Tree | Targets::Orphans) {
            return members;
        }
        let Some(main) = self.open_main().map(|handle| handle.process) else {
            return Vec::new();
        };
        if targets == Targets::Group && self.group_of_main().is_some() {
            members.retain(|member| member.group == main.group);
        } else {
            members.retain(|member| member.pid == main.pid);
        }
        members
    }

    /// Returns the main process's group. The command may have joined our own, and that is left out
    /// because a signal to it would come back to us.
    fn group_of_main(&self) -> Option<Pid> {
        let group = process::group_of(Some(self.main?))?;
        if Some(group) == process::group_of(None) {
            return None;
        }
        Some(group)
    }

    /// Continues the targets that are suspended, and hangs up on interactive shells. Returns
    /// whether the input of the command's terminal must end too.
    pub(super) fn check_stuck(
        &mut self,
        stop_signal: Signal,
        targets: Targets,
        kill_at: Option<Instant>,
        event_log: &mut EventLog,
    ) -> bool {
        let Some(mut members) = self.sweeper().survey(kill_at) else {
            return false;
        };
        match &self.held_leader {
            Some(held) => members.retain(|member| member.pid != held.pid()),
            None => members = self.select(members, targets),
        }
        for member in &members {
            member.resume_if_suspended();
        }
        let (Some(hang_up), Some(sweeper)) = (&mut self.hang_up, &mut self.sweeper) else {
            return false;
        };
        let outcome = hang_up.check(&members, stop_signal, sweeper);
        if outcome.shells_signalled > 0 {
            event_log.record(LogEvent::SignalSent {
                signal: Signal::HUP,
                processes: outcome.shells_signalled,
            });
        }
        outcome.must_end_input
    }

    pub(super) fn kill(
        &mut self,
        targets: Targets,
        namespace: Option<DelegatedNamespace>,
        event_log: &mut EventLog,
    ) {
        let mut processes = 0;
        if targets != Targets::Main {
            processes = self.kill_tree(namespace);
        }
        // A signal to a zombie succeeds too, and that is no escalation.
        if let Some(main) = self.main
            && !process::has_ended(main)
            && signal::send(main, Signal::KILL).is_ok()
        {
            processes = processes.max(1);
        }
        if processes > 0 && !self.has_escalated {
            self.has_escalated = true;
            event_log.record(LogEvent::Escalated { processes });
        }
    }

    fn kill_tree(&mut self, namespace: Option<DelegatedNamespace>) -> usize {
        let Some(namespace) = namespace else {
            return self.sweeper().kill_all();
        };
        // A suspended tree can neither outrun nor starve the sweep that names its members.
        namespace.signal_all_others(Signal::STOP);
        let killed = self.sweeper().kill_all();
        namespace.signal_all_others(Signal::KILL);
        killed
    }

    /// Passes a signal on, without counting it as a stop.
    pub(super) fn forward(&self, signal: Signal, recipient: Recipient) {
        if recipient == Recipient::Tree {
            for member in Tree::own().members() {
                if let Some(handle) = member.reopen() {
                    handle.signal(signal);
                }
            }
            return;
        }
        let Some(main) = self.main else {
            // A server that has daemonized lives on as our orphan.
            for pid in Tree::own().top_level() {
                if let Some(orphan) = ProcessHandle::open(pid) {
                    orphan.signal(signal);
                }
            }
            return;
        };
        if recipient == Recipient::Group
            && let Some(group) = self.group_of_main()
        {
            let _ = signal::send_to_group(group, signal);
        } else {
            let _ = signal::send(main, signal);
        }
    }

    /// Remembers the living members, for a report that ends with survivors.
    pub(super) fn note_survivors(&mut self) {
        self.survivors = self.sweeper().list_survivors();
    }

    pub(super) fn add_to_report(&self, ending: Ending, report: &mut Report) {
        if let Some(sweeper) = &self.sweeper {
            sweeper.add_to_report(report);
        }
        report.escalated |= self.has_escalated;
        if ending == Ending::Survivors {
            report.add_survivors(self.survivors.clone());
        }
    }
}
