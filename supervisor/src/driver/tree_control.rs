//! What the supervisor does to its tree: reaps it, signals it and kills it.

use rustix::process::Pid;

use crate::event_log::EventLog;
use crate::lifecycle::{Ending, Event, Targets};
use crate::message::Recipient;
use crate::tree::proc::{self, Process, ProcessHandle};
use crate::tree::{Tree, sweeper::Sweeper};
use boundary_report::event::LogEvent;
use boundary_report::{Exit, Report};
use boundary_sys::namespace::DelegatedNamespace;
use boundary_sys::process::{self, ChildEvent};
use boundary_sys::signal::Signal;
use boundary_sys::signals;

#[derive(Default)]
pub struct TreeControl {
    /// The main process until it is reaped. So long, its PID can be no other's.
    pub main: Option<Pid>,
    /// The process group that was made for it.
    pub own_group: Option<Pid>,
    /// Made on first use, so that a command that leaves nothing behind costs no look at `/proc`.
    sweeper: Option<Sweeper>,
    has_escalated: bool,
}

impl TreeControl {
    /// Reaps every child that has ended. `suspended` hears of it when the main process is.
    pub fn reap(
        &mut self,
        event_log: &mut EventLog,
        mut suspended: impl FnMut(Signal),
    ) -> Option<Event> {
        let (mut main, mut any) = (None, false);
        let tree_empty = process::reap_children(|change| match change {
            ChildEvent::Ended(pid, exit) if self.main == Some(pid) => {
                event_log.record(LogEvent::workload_exited(exit));
                (self.main, main, any) = (None, Some(exit), true);
            }
            ChildEvent::Ended(pid, exit) => {
                if let (Some(sweeper), Exit::Signal(Signal::KILL)) = (&mut self.sweeper, exit) {
                    sweeper.note_death_by_kill(pid);
                }
                event_log.orphan_reaped(pid);
                any = true;
            }
            ChildEvent::Suspended(pid, signal) if self.main == Some(pid) => suspended(signal),
            ChildEvent::Suspended(..) => {}
        });
        (any || tree_empty).then_some(Event::Reaped { main, tree_empty })
    }

    fn sweeper(&mut self) -> &mut Sweeper {
        let sweeper = self
            .sweeper
            .get_or_insert_with(|| Sweeper::new(Tree::own(), self.main.and_then(proc::translate)));
        sweeper.own_group = self.own_group.map(|group| group.as_raw_nonzero().get());
        sweeper
    }

    pub fn is_any_busy(&mut self) -> bool {
        self.sweeper().is_any_busy()
    }

    pub fn stop(&mut self, signal: Signal, targets: Targets, event_log: &mut EventLog) {
        let mut processes = match targets {
            Targets::Main => 0,
            Targets::Tree => self.sweeper().stop_all(signal),
            Targets::Orphans => self.sweeper().stop_orphans(signal),
        };
        // The main process is ours to signal even where `/proc` hides it.
        if let Some(main) = self.main.filter(|_| targets != Targets::Orphans)
            && self.sweeper().claim_main(signal)
        {
            let _ = signals::send(main, signal);
            if let Some(wake) = signal.follow_up() {
                let _ = signals::send(main, wake);
            }
            processes += 1;
        }
        if processes > 0 {
            event_log.record(LogEvent::SignalSent { signal, processes });
        }
    }

    pub fn repeat(&self, signal: Signal, targets: Targets, event_log: &mut EventLog) {
        let (recipient, processes) = match targets {
            Targets::Main => (Recipient::Main, 1),
            _ => (Recipient::Tree, Tree::own().members().len()),
        };
        [Some(signal), signal.follow_up()]
            .into_iter()
            .flatten()
            .for_each(|signal| self.forward(signal, recipient));
        event_log.record(LogEvent::SignalSent { signal, processes });
    }

    pub fn kill(
        &mut self,
        targets: Targets,
        namespace: Option<DelegatedNamespace>,
        event_log: &mut EventLog,
    ) {
        let namespace = namespace.filter(|_| targets != Targets::Main);
        // Held still, the tree can neither outrun the sweep that names its members nor starve it.
        if let Some(namespace) = namespace {
            namespace.signal_all_others(Signal::STOP);
        }
        let swept = if targets == Targets::Main {
            0
        } else {
            self.sweeper().kill_all()
        };
        if let Some(namespace) = namespace {
            namespace.signal_all_others(Signal::KILL);
        }
        let main = self
            .main
            .filter(|&main| signals::send(main, Signal::KILL).is_ok());
        let processes = swept.max(main.iter().len());
        if processes > 0 && !std::mem::replace(&mut self.has_escalated, true) {
            event_log.record(LogEvent::Escalated { processes });
        }
    }

    pub fn forward(&self, signal: Signal, recipient: Recipient) {
        // The command may have joined our group, and a signal to that would come back.
        let group = self.main.and_then(|main| process::group_of(Some(main)));
        let group = group.filter(|&group| Some(group) != process::group_of(None));
        match (recipient, self.main, group) {
            (Recipient::Group, _, Some(group)) => {
                signals::send_to_group(group, signal).unwrap_or(())
            }
            (Recipient::Group | Recipient::Main, Some(main), _) => {
                signals::send(main, signal).unwrap_or(())
            }
            (Recipient::Tree, ..) => {
                Tree::own()
                    .members()
                    .iter()
                    .filter_map(Process::reopen)
                    .for_each(|member| member.signal(signal));
            }
            // A server that has daemonized lives on as our orphan.
            (_, None, _) => Tree::own()
                .top_level()
                .into_iter()
                .filter_map(ProcessHandle::open)
                .for_each(|top| top.signal(signal)),
        }
    }

    pub fn add_to_report(&mut self, ending: Ending, report: &mut Report) {
        if let Some(sweeper) = &self.sweeper {
            sweeper.add_to_report(report);
        }
        report.escalated |= self.has_escalated;
        if ending == Ending::Survivors {
            self.sweeper().name_survivors(report);
        }
    }
}
