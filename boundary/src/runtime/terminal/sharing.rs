//! Lends the terminal's foreground to the command, and takes it back.

use std::os::fd::BorrowedFd;
use std::time::{Duration, Instant};

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::tree::Tree;
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::poll::Poll;
use boundary_sys::process::group_of;
use boundary_sys::signal::{self, Origin, Signal};
use rustix::io::Errno;
use rustix::process::{Pid, getpid};
use rustix::termios::{isatty, tcgetpgrp};

use super::gate::{self, Arrival, GateControl, StartGate};
use super::helpers;
use super::tty::Tty;
use crate::runtime::helper_process::HelperProcess;

/// Nothing tells a process that its group has come to the foreground, so we look this often.
const FOREGROUND_POLL: Duration = Duration::from_millis(50);

/// The launcher's terminal, while it is shared with the command.
pub(crate) struct Terminal {
    pub(super) tty: Tty,
    /// The command is to have the foreground whenever our job does.
    pub(super) is_wanted: bool,
    /// We have lent the terminal, and have not taken it back.
    pub(super) is_lent: bool,
    /// The command has stopped for want of the terminal, and no shell can bring us forward.
    pub(super) awaits_foreground: bool,
    /// This is present until the command has passed the gate.
    gate: Option<GateControl>,
    /// This group had the terminal when we took it back. It may be a job of a shell in the command.
    last_holder: Option<Pid>,
    signal_relay: Option<HelperProcess>,
    /// This runs only while the terminal is lent.
    restorer: Option<HelperProcess>,
}

impl Terminal {
    /// Returns the controlling terminal, if there is one and the command needs our help to use it.
    pub(crate) fn share_with(
        workload: &mut Workload,
        descriptors: &Descriptors,
    ) -> Option<(Self, StartGate)> {
        if !matches!(workload.group, Group::Leader | Group::Member) {
            return None;
        }
        let tty = Tty::open()?;
        let is_on_terminal = |number| descriptors.get(number).is_some_and(is_controlling_terminal);
        let is_wanted = is_on_terminal(0) && is_on_terminal(1);
        if !is_wanted && tty.is_ours() {
            // Shells ignore these in `$(...)`, which would leave the command no way to ask.
            let ignored = &mut workload.signals.ignored;
            *ignored = ignored.without(Signal::TTIN).without(Signal::TTOU);
        }
        let (control, gate) = gate::pair().ok()?;
        let terminal = Self {
            tty,
            is_wanted,
            is_lent: false,
            awaits_foreground: false,
            gate: Some(control),
            last_holder: None,
            signal_relay: None,
            restorer: None,
        };
        Some((terminal, gate))
    }

    pub(crate) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(gate) = &self.gate {
            gate.watch(poll);
        }
        if self.awaits_foreground {
            poll.until(Instant::now() + FOREGROUND_POLL);
        }
    }

    /// Lets a waiting command go on, after giving it the foreground if it is to have that.
    pub(crate) fn advance(&mut self) {
        if self.awaits_foreground && (self.tty.is_ours() || self.tty.is_hung_up()) {
            self.lend();
            if let Some(group) = self.tty.command_group {
                let _ = signal::send_to_group(group, Signal::CONT);
            }
        }
        self.tty.command_group = match self.gate.as_ref().map(GateControl::arrival) {
            None | Some(Arrival::NotYet) => return,
            Some(Arrival::Never) => None,
            Some(Arrival::Command(command)) => group_of(Some(command)),
        };
        self.lend_if_wanted();
        if let Some(gate) = self.gate.take() {
            gate.open();
        }
    }

    /// Takes the terminal back for good, unless a shell or a pager of the caller's has it.
    ///
    /// A command that was cut short had no chance to restore the modes, so we do that for it.
    pub(crate) fn give_back(&self, was_cut_short: bool) {
        if self.is_lent && self.is_with_command() {
            self.tty.take_back();
            if was_cut_short {
                self.tty.restore_modes();
            }
        }
    }

    /// Returns once the relay has passed on every signal, so that a calling script has its INT
    /// before it sees us die of one.
    ///
    /// Call this before waiting for the boundary: a PID namespace cannot end while the relay is in
    /// one of its groups.
    pub(crate) fn stop_helpers(&mut self) {
        if let Some(relay) = self.signal_relay.take() {
            relay.stop();
        }
        self.stop_restorer();
    }

    pub(super) fn is_from_relay(&self, origin: Origin) -> bool {
        match &self.signal_relay {
            Some(relay) => origin == Origin::Process(Some(relay.pid())),
            None => false,
        }
    }

    /// Returns whether a shell or an outer boundary that sends `signal` means it for the whole job.
    pub(super) fn concerns_job(&self, signal: Signal) -> bool {
        match signal {
            // The group may have been stopped a moment ago, and waking the main process alone would
            // hide that from us.
            Signal::CONT | Signal::WINCH => true,
            Signal::HUP => self.tty.is_hung_up(),
            _ => signal.is_job_control(),
        }
    }

    /// Call this whenever our job may have been moved to the foreground.
    pub(super) fn lend_if_wanted(&mut self) {
        if self.is_wanted && self.tty.is_ours() {
            self.lend();
        }
    }

    /// Asks the kernel whether the command's tree has the terminal. `is_lent` cannot tell, because
    /// a shell takes the terminal without notice when a calling script stops or dies.
    pub(super) fn is_with_command(&self) -> bool {
        let Some(foreground) = self.tty.foreground() else {
            return false;
        };
        let was_ever_lent = self.tty.has_saved_modes();
        if !was_ever_lent || Some(foreground) == self.tty.own_group {
            return false;
        }
        if self.tty.is_with_command_or_dead_group() {
            return true;
        }
        let members = Tree::own().members();
        members
            .iter()
            .any(|member| group_of(Pid::from_raw(member.pid)) == Some(foreground))
    }

    pub(super) fn lend(&mut self) {
        self.awaits_foreground = false;
        let Some(command_group) = self.tty.command_group else {
            return;
        };
        self.tty.save_modes_once();
        self.start_helpers();
        self.is_wanted = true;
        self.is_lent = false;
        // This is checked again, because a shell may have taken the terminal while we forked.
        if self.tty.is_ours() {
            if let Some(last_holder) = self.last_holder.take() {
                self.is_lent = self.tty.give_to(last_holder);
            }
            if !self.is_lent {
                self.is_lent = self.tty.give_to(command_group);
            }
        }
        if !self.is_lent {
            self.stop_restorer();
        }
    }

    /// Takes the terminal back for the time being. Returns whether the command had it.
    pub(super) fn take_back(&mut self) -> bool {
        let was_with_command = self.is_lent && self.is_with_command();
        if was_with_command {
            self.is_lent = false;
            self.last_holder = self.tty.foreground();
            self.tty.take_back();
        }
        if !self.is_lent {
            self.stop_restorer();
        }
        was_with_command
    }

    fn start_helpers(&mut self) {
        // PID 1 has no caller that could miss a Ctrl-C or the terminal.
        if getpid().is_init() {
            return;
        }
        if self.signal_relay.is_none() {
            self.signal_relay = helpers::start_signal_relay(&self.tty);
        }
        if self.restorer.is_none() {
            self.restorer = helpers::start_restorer(&self.tty);
        }
    }

    fn stop_restorer(&mut self) {
        if let Some(restorer) = self.restorer.take() {
            restorer.stop();
        }
    }
}

fn is_controlling_terminal(fd: BorrowedFd<'_>) -> bool {
    // rustix reports a foreground group from outside our PID namespace as OPNOTSUPP.
    matches!(tcgetpgrp(fd), Ok(_) | Err(Errno::OPNOTSUPP)) && isatty(fd)
}
