//! Signals a tree, and remembers who has had what: one stop signals each process once.

use std::collections::{BTreeMap, BTreeSet};

use rustix::process::Pid;

use super::proc::{self, Process, ProcessHandle};
use super::{Family, Tree};
use boundary_report::{Leftover, Report, Survivor};
use boundary_sys::signal::Signal;
use boundary_sys::signals;

pub struct Sweeper {
    pub tree: Tree,
    /// The process group that was made for the command.
    pub own_group: Option<i32>,
    ledger: Ledger,
    /// The zombies that earlier KILL sweeps have met, by PID and start time. `None` before the first.
    known_zombies: Option<BTreeSet<(i32, u64)>>,
}

#[derive(Default)]
struct Ledger {
    signalled: BTreeMap<i32, (u64, Leftover)>,
    /// The main process, which is no leftover.
    main: Option<i32>,
    /// Those of the signalled that died of KILL, which a layer above may have sent in our place.
    died_of_kill: BTreeSet<i32>,
    escalated: bool,
}

impl Ledger {
    fn last_signal(&self, process: &Process) -> Option<Signal> {
        let entry = self
            .signalled
            .get(&process.pid)
            .filter(|(started, _)| *started == process.started);
        entry.map(|(_, leftover)| leftover.ended_by)
    }

    /// Returns whether this is news to the process.
    fn note(&mut self, process: &Process, signal: Signal) -> bool {
        let is_news = self.last_signal(process) != Some(signal);
        let leftover = Leftover {
            name: process.name.clone(),
            ended_by: signal,
        };
        self.signalled
            .insert(process.pid, (process.started, leftover));
        is_news
    }

    /// Returns whether it had not had KILL before.
    fn kill(&mut self, handle: &ProcessHandle) -> bool {
        handle.signal(Signal::KILL);
        self.note(&handle.process, Signal::KILL)
    }

    fn stop(&mut self, handle: &ProcessHandle, signal: Signal) -> bool {
        let is_due = handle.process.is_alive() && self.last_signal(&handle.process).is_none();
        if is_due {
            self.note(&handle.process, signal);
            handle.signal(signal);
            if let Some(wake) = signal.follow_up() {
                handle.signal(wake);
            }
        }
        is_due
    }
}

impl Sweeper {
    pub fn new(tree: Tree, main: Option<i32>) -> Self {
        Self {
            tree,
            own_group: None,
            ledger: Ledger {
                main,
                ..Ledger::default()
            },
            known_zombies: None,
        }
    }

    /// Stops every member, and returns how many that were. The list is complete before the first signal goes out,
    /// so that what a handler starts is not on it.
    pub fn stop_all(&mut self, signal: Signal) -> usize {
        let members = self.tree.members();
        members
            .iter()
            .filter_map(Process::reopen)
            .filter(|handle| self.ledger.stop(handle, signal))
            .count()
    }

    pub fn stop_orphans(&mut self, signal: Signal) -> usize {
        let mut orphans = self.tree.top_level();
        // Going by the PID alone saves reading thousands of dying processes again at every exit.
        orphans.retain(|pid| !self.ledger.signalled.contains_key(pid));
        self.tree
            .open_tops(orphans)
            .filter(|handle| self.ledger.stop(handle, signal))
            .count()
    }

    /// Says whether the main process has still to get the stop signal, which is then the caller's to send.
    pub fn claim_main(&mut self, signal: Signal) -> bool {
        let Some(pid) = self.ledger.main else {
            return true;
        };
        let is_due = !self.ledger.signalled.contains_key(&pid);
        if is_due {
            let started = ProcessHandle::open(pid).map_or(0, |main| main.process.started);
            self.ledger.signalled.insert(
                pid,
                (
                    started,
                    Leftover {
                        name: String::new(),
                        ended_by: signal,
                    },
                ),
            );
        }
        is_due
    }

    /// Returns how many members had not had KILL before.
    pub fn kill_all(&mut self) -> usize {
        let (mut killed, mut groups, mut is_outrun) = (0, BTreeSet::new(), false);
        let is_first_sweep = self.known_zombies.is_none();
        let known_zombies = self.known_zombies.get_or_insert_default();
        self.tree.walk_with(Family::read, |handle| {
            let process = &handle.process;
            if process.is_alive() {
                killed += usize::from(self.ledger.kill(handle));
                return;
            }
            let has_eluded_us = known_zombies.insert((process.pid, process.started))
                && self.ledger.last_signal(process).is_none();
            is_outrun |= has_eluded_us;
            // At a terminal, the command's own group also holds the process that passes Ctrl-C on to the caller.
            // So it is spared for a zombie that was there from the start, which says nothing of a successor.
            if (has_eluded_us && !is_first_sweep) || Some(process.group) != self.own_group {
                groups.insert((process.session, process.group));
            }
        });
        self.kill_successors(groups);
        if is_outrun {
            killed += self
                .tree
                .newest_tops()
                .filter(|handle| self.ledger.kill(handle))
                .count();
        }
        if let Some(namespace) = self.tree.namespace.filter(|_| self.tree.spared.is_empty()) {
            namespace.kill_all_others();
        }
        self.ledger.escalated |= killed > 0;
        killed
    }

    /// A process that keeps changing its PID may be a zombie wherever we look. But a signal to a group is atomic, and
    /// the zombie keeps its group's number from being reused. Only groups that can hold no stranger are signalled: the
    /// command's own, and those in a session that it made.
    fn kill_successors(&self, groups: BTreeSet<(i32, i32)>) {
        let root = self
            .tree
            .root
            .filter(|_| !groups.is_empty() && !proc::is_foreign())
            .and_then(ProcessHandle::open);
        let Some(root) = root.filter(|_| self.tree.spared.is_empty()) else {
            return;
        };
        for (session, group) in groups {
            let is_ours =
                Some(group) == self.own_group || (session != root.process.session && session != 0);
            if is_ours && let Some(group) = Pid::from_raw(group) {
                let _ = signals::send_to_group(group, Signal::KILL);
            }
        }
    }

    /// Work can pass from one member to another between two reads. But if two walks find the same processes in the
    /// same sleeps, there was an instant at which all were idle.
    pub fn is_any_busy(&self) -> bool {
        let sleepers = || {
            let mut sleepers = Some(BTreeSet::new());
            self.tree.walk(|handle| {
                let naps = sleepers.as_ref().and_then(|_| handle.naps());
                sleepers = sleepers.take().zip(naps).map(|(mut sleepers, naps)| {
                    sleepers.insert((handle.process.pid, naps));
                    sleepers
                });
            });
            sleepers
        };
        sleepers().is_none_or(|first| sleepers() != Some(first))
    }

    pub fn note_death_by_kill(&mut self, child: Pid) {
        let pid = child.as_raw_nonzero().get();
        if self.ledger.signalled.contains_key(&pid) {
            self.ledger.died_of_kill.insert(pid);
        }
    }

    /// Adds what was signalled to the report.
    pub fn add_to_report(&self, report: &mut Report) {
        // Under another namespace's `/proc`, the PIDs that we reap are not those that we signalled.
        let was_killed_from_above = report.escalated && !proc::is_foreign();
        let others = self
            .ledger
            .signalled
            .iter()
            .filter(|(pid, _)| Some(**pid) != self.ledger.main);
        report.add_leftovers(others.map(|(pid, (_, leftover))| {
            let was_killed = was_killed_from_above && self.ledger.died_of_kill.contains(pid);
            Leftover {
                ended_by: if was_killed {
                    Signal::KILL
                } else {
                    leftover.ended_by
                },
                ..leftover.clone()
            }
        }));
        report.escalated |= self.ledger.escalated;
    }

    pub fn name_survivors(&self, report: &mut Report) {
        let survivor = |Process {
                            name, pid, state, ..
                        }| Survivor { name, pid, state };
        report.add_survivors(self.tree.members().into_iter().map(survivor).collect());
    }
}
