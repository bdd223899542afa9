//! Signals all the members of a tree. One pass over them is called a sweep.

use std::collections::BTreeSet;
use std::time::Instant;

use boundary_report::{Report, Survivor};
use boundary_sys::signal;
use boundary_sys::signal::Signal;
use rustix::process::Pid;

use super::children::ChildLookup;
use super::proc::{self, Process, ProcessHandle};
use super::signal_history::SignalHistory;
use super::survey::Survey;
use super::walk::{TopLevelReader, Tree};

/// Stops and kills one tree, and keeps what the report has to say of that.
pub struct Sweeper {
    pub tree: Tree,
    /// The process group that was made for the command.
    pub(crate) own_group: Option<i32>,
    history: SignalHistory,
    /// The PIDs and start times of the members that a stop of the command's group has passed over.
    passed_over: BTreeSet<(i32, u64)>,
    survey: Survey,
    /// The PIDs and start times of the zombies that KILL sweeps have met. It is `None` before the
    /// first such sweep.
    known_zombies: Option<BTreeSet<(i32, u64)>>,
    has_killed: bool,
}

impl Sweeper {
    /// `main` is the main process's PID in `/proc`. That process is not reported as a leftover.
    pub fn new(tree: Tree, main: Option<i32>) -> Self {
        Self {
            tree,
            own_group: None,
            history: SignalHistory::new(main),
            passed_over: BTreeSet::new(),
            survey: Survey::default(),
            known_zombies: None,
            has_killed: false,
        }
    }

    /// Sends the stop signal to every member that has had none, and returns their number. It spares
    /// what a living member has started since its own signal, such as a clean-up handler's helper.
    pub fn stop_all(&mut self, signal: Signal) -> usize {
        let due = self.due_for_stop();
        self.stop_each(due.iter().filter_map(Process::reopen), signal)
    }

    /// Does as [`Self::stop_all`], but leaves it to the caller to signal the main process.
    pub(crate) fn stop_all_but_main(&mut self, signal: Signal) -> usize {
        let due = self.due_for_stop();
        self.reserve_stop_for_main(signal);
        self.stop_each(due.iter().filter_map(Process::reopen), signal)
    }

    /// Lists the members to signal. The list is complete before the first signal goes out, so that
    /// a process that a signal handler starts is not on it.
    fn due_for_stop(&self) -> Vec<Process> {
        let mut cleaning_up = BTreeSet::new();
        let mut due = Vec::new();
        for member in self.tree.members() {
            let is_helper = cleaning_up.contains(&member.parent)
                && !self.passed_over.contains(&(member.pid, member.started));
            if is_helper || self.has_signalled(&member) {
                cleaning_up.insert(member.pid);
            } else {
                due.push(member);
            }
        }
        due
    }

    /// Sends the stop signal to the top-level members that have had none, and returns their number.
    pub fn stop_orphans(&mut self, signal: Signal) -> usize {
        let mut orphans = self.tree.top_level();
        // Going by the PID alone saves reading thousands of dying processes again at every exit.
        orphans.retain(|&pid| !self.history.has_pid(pid));
        self.stop_each(TopLevelReader::new(orphans), signal)
    }

    fn stop_each(&mut self, handles: impl Iterator<Item = ProcessHandle>, signal: Signal) -> usize {
        let mut stopped = 0;
        for handle in handles {
            if self.history.stop_once(&handle, signal) {
                stopped += 1;
            }
        }
        stopped
    }

    /// Returns whether the main process has still to get the stop signal. If so, the caller must
    /// send it.
    pub(crate) fn reserve_stop_for_main(&mut self, signal: Signal) -> bool {
        self.history.reserve_stop_for_main(signal)
    }

    /// Records that the caller has sent the stop signal to `group`, and to no other of `members`.
    pub(crate) fn note_group_stop(
        &mut self,
        members: &[Process],
        group: &[Process],
        signal: Signal,
    ) {
        for member in group {
            self.history.record(member, signal);
        }
        for member in members {
            if !self.has_signalled(member) {
                self.passed_over.insert((member.pid, member.started));
            }
        }
    }

    pub(crate) fn has_signalled(&self, member: &Process) -> bool {
        self.history.last_signal(member).is_some()
    }

    /// Sends HUP to a member that has not had it, and returns whether it did.
    pub(super) fn hang_up_on(&mut self, member: &Process) -> bool {
        if self.history.last_signal(member) == Some(Signal::HUP) {
            return false;
        }
        let Some(handle) = member.reopen() else {
            return false;
        };
        self.history.record(member, Signal::HUP);
        handle.signal(Signal::HUP);
        true
    }

    /// Lists the living members, unless that would slow the stop or delay KILL.
    pub(crate) fn survey(&mut self, kill_at: Option<Instant>) -> Option<Vec<Process>> {
        self.survey.take(&self.tree, kill_at)
    }

    /// Continues the members that have been suspended since the stop signal went out.
    pub fn resume_suspended(&mut self, kill_at: Instant) {
        for member in self.survey(Some(kill_at)).unwrap_or_default() {
            member.resume_if_suspended();
        }
    }

    /// Sends KILL to every member, and returns how many had not had it before.
    pub fn kill_all(&mut self) -> usize {
        let mut killed = 0;
        let mut zombie_groups = BTreeSet::new();
        let mut has_missed_any = false;
        let is_first_sweep = self.known_zombies.is_none();
        let known_zombies = self.known_zombies.get_or_insert_default();
        self.tree
            .walk_with_zombies(ChildLookup::cheapest, |handle| {
                let process = &handle.process;
                if process.is_alive() {
                    killed += usize::from(self.history.kill(handle));
                    return;
                }
                // A process that exited before we could signal it may have forked a successor.
                let is_new = known_zombies.insert((process.pid, process.started));
                let was_missed = is_new && self.history.last_signal(process).is_none();
                has_missed_any |= was_missed;
                // At a terminal, the command's own group also holds the process that passes Ctrl-C
                // on to the caller. So that group is spared for a zombie that was there from the
                // start, which is no sign of a successor.
                if (was_missed && !is_first_sweep) || Some(process.group) != self.own_group {
                    zombie_groups.insert((process.session, process.group));
                }
            });
        self.kill_groups(zombie_groups);
        if has_missed_any {
            self.tree.visit_newest_children(|handle| {
                killed += usize::from(self.history.kill(handle));
            });
        }
        if let Some(namespace) = self.tree.namespace
            && self.tree.excluded.is_empty()
        {
            namespace.kill_all_others();
        }
        self.has_killed |= killed > 0;
        killed
    }

    /// Kills the process groups of zombies, each of which is given as its session and group.
    ///
    /// A process that keeps changing its PID may be a zombie wherever we look. But a signal to a
    /// group is atomic, and the zombie keeps its group's number from being reused.
    fn kill_groups(&self, groups: BTreeSet<(i32, i32)>) {
        if groups.is_empty() || !self.tree.excluded.is_empty() || proc::is_foreign() {
            return;
        }
        let Some(root) = self.tree.root.and_then(ProcessHandle::open) else {
            return;
        };
        for (session, group) in groups {
            // Only the command's own group, and those in a session that it made, are sure to hold
            // no process from outside the tree.
            let is_new_session = session != root.process.session && session != 0;
            let holds_only_members = Some(group) == self.own_group || is_new_session;
            if holds_only_members && let Some(group) = Pid::from_raw(group) {
                let _ = signal::send_to_group(group, Signal::KILL);
            }
        }
    }

    /// Returns whether any member is still working.
    ///
    /// Work can pass from one member to another between two reads. But if two walks find the same
    /// processes in the same sleeps, there was an instant at which all were idle.
    pub(crate) fn is_any_busy(&self) -> bool {
        match self.sleep_counts() {
            Some(first) => self.sleep_counts() != Some(first),
            None => true,
        }
    }

    /// Pairs each member's PID with how often it has slept, or returns `None` if one is busy.
    fn sleep_counts(&self) -> Option<BTreeSet<(i32, u64)>> {
        let mut counts = BTreeSet::new();
        let mut is_any_busy = false;
        self.tree.walk(|handle| {
            if is_any_busy {
                return;
            }
            if let Some(count) = handle.sleep_count() {
                counts.insert((handle.process.pid, count));
            } else {
                is_any_busy = true;
            }
        });
        if is_any_busy { None } else { Some(counts) }
    }

    pub(crate) fn note_death_by_kill(&mut self, child: Pid) {
        let pid = child.as_raw_nonzero().get();
        self.history.note_death_by_kill(pid);
    }

    /// Adds the signalled processes to the report as its leftovers.
    pub fn add_to_report(&self, report: &mut Report) {
        // This comes first because it reads `escalated` as the layers above have set it.
        self.history.add_leftovers_to(report);
        report.escalated |= self.has_killed;
    }

    /// Lists the members that are still alive.
    pub fn list_survivors(&self) -> Vec<Survivor> {
        let mut survivors = Vec::new();
        for member in self.tree.members() {
            survivors.push(Survivor {
                name: member.name,
                pid: member.pid,
                state: member.state,
            });
        }
        survivors
    }
}
