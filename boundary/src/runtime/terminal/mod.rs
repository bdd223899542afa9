//! Sharing the caller's terminal with a command that has a process group of its own.
//!
//! Only one group is in the foreground. The command's gets it at once if stdin and stdout are both the terminal, and
//! otherwise when it first asks, by being stopped with TTIN or TTOU. So a pager later in the pipeline keeps the
//! keyboard. All of this happens in the launcher, because inside a PID namespace the caller's group has no number.

pub mod gate;
pub mod guard;
mod helpers;
pub mod job_control;

use std::os::fd::OwnedFd;
use std::time::{Duration, Instant};

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::tree::Tree;
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::poll::Poll;
use boundary_sys::process::group_of;
use boundary_sys::signal::Signal;
use boundary_sys::signals::{self, Origin};
use rustix::fs::{self, Mode, OFlags};
use rustix::io::{self, Errno};
use rustix::process::{Pid, getpid, test_kill_process_group};
use rustix::termios::{OptionalActions, Termios, tcgetattr, tcgetpgrp, tcsetattr, tcsetpgrp};

use self::gate::{Arrival, Gatekeeper, StartGate};
use self::helpers::TerminalHelper;

/// Nothing tells a process that its group has come to the foreground.
const FOREGROUND_POLL: Duration = Duration::from_millis(50);

pub struct Terminal {
    loan: Loan,
    gatekeeper: Option<Gatekeeper>,
    /// Whether the command is to have the foreground whenever our job does.
    is_wanted: bool,
    /// Lent, and not taken back by us.
    is_lent: bool,
    /// The command has stopped for want of the terminal, and there is no shell to bring us forward.
    awaits_foreground: bool,
    /// The group to lend it to next. A shell in the command may have passed it on to one of its jobs.
    borrower: Option<Pid>,
    messenger: Option<TerminalHelper>,
    /// Only while the terminal is lent.
    warden: Option<TerminalHelper>,
}

/// What it takes to give the terminal back.
struct Loan {
    tty: OwnedFd,
    own_group: Option<Pid>,
    command_group: Option<Pid>,
    /// As they were when it was first lent.
    modes: Option<Termios>,
}

impl Terminal {
    /// The controlling terminal, if there is one and the command needs our help to use it.
    pub fn share_with(
        workload: &mut Workload,
        descriptors: &Descriptors,
    ) -> Option<(Self, StartGate)> {
        if !matches!(workload.group, Group::Leader | Group::Member) {
            return None;
        }
        let tty = fs::open(
            c"/dev/tty",
            OFlags::RDWR | OFlags::CLOEXEC | OFlags::NONBLOCK,
            Mode::empty(),
        )
        .ok()?;
        let is_ours = |fd| {
            matches!(tcgetpgrp(fd), Ok(_) | Err(Errno::OPNOTSUPP)) && rustix::termios::isatty(fd)
        };
        let is_wanted = [0, 1]
            .into_iter()
            .all(|number| descriptors.get(number).is_some_and(is_ours));
        let loan = Loan {
            tty,
            own_group: group_of(None),
            command_group: None,
            modes: None,
        };
        if !is_wanted && loan.is_in_foreground() {
            // Shells ignore these in `$(...)`, which would leave the command no way to ask.
            workload.signals.ignored = workload
                .signals
                .ignored
                .without(Signal::TTIN)
                .without(Signal::TTOU);
        }
        let (gatekeeper, gate) = gate::pair().ok()?;
        let gatekeeper = Some(gatekeeper);
        let terminal = Self {
            loan,
            gatekeeper,
            is_wanted,
            is_lent: false,
            awaits_foreground: false,
            borrower: None,
            messenger: None,
            warden: None,
        };
        Some((terminal, gate))
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        if let Some(gatekeeper) = &self.gatekeeper {
            gatekeeper.watch(poll);
        }
        poll.until(
            self.awaits_foreground
                .then(|| Instant::now() + FOREGROUND_POLL),
        );
    }

    /// Lets a command that is waiting go on, once it has the foreground if it is to have it.
    pub fn admit(&mut self) {
        if self.awaits_foreground && (self.loan.is_in_foreground() || self.loan.is_hung_up()) {
            self.lend();
            if let Some(group) = self.loan.command_group {
                let _ = signals::send_to_group(group, Signal::CONT);
            }
        }
        self.loan.command_group = match self.gatekeeper.as_ref().map(Gatekeeper::arrival) {
            None | Some(Arrival::NotYet) => return,
            Some(Arrival::Never) => None,
            Some(Arrival::Command(command)) => group_of(Some(command)),
        };
        self.resume();
        if let Some(gatekeeper) = self.gatekeeper.take() {
            gatekeeper.open();
        }
    }

    fn is_messenger(&self, origin: Origin) -> bool {
        self.messenger
            .as_ref()
            .is_some_and(|messenger| origin == Origin::Process(Some(messenger.pid)))
    }

    /// Whether a shell or an outer boundary that sends this means it for the whole job.
    fn concerns_job(&self, signal: Signal) -> bool {
        match signal {
            // The group may have been stopped a moment ago, and waking the main process alone would hide that from us.
            Signal::CONT | Signal::WINCH => true,
            Signal::HUP => self.loan.is_hung_up(),
            _ => signal.is_job_control(),
        }
    }

    /// Our job may have been moved to the foreground or out of it.
    fn resume(&mut self) {
        if self.is_wanted && self.loan.is_in_foreground() {
            self.lend();
        }
    }

    /// A shell takes the terminal without a word when a calling script stops or dies.
    fn is_with_command(&self) -> bool {
        let Some(foreground) = self.loan.foreground().filter(|_| self.loan.modes.is_some()) else {
            return false;
        };
        let is_in_it = |pid| group_of(Pid::from_raw(pid)) == Some(foreground);
        Some(foreground) != self.loan.own_group
            && (self.loan.is_commands()
                || Tree::own()
                    .members()
                    .iter()
                    .any(|member| is_in_it(member.pid)))
    }

    fn lend(&mut self) {
        self.awaits_foreground = false;
        let Some(command_group) = self.loan.command_group else {
            return;
        };
        self.loan.modes = self
            .loan
            .modes
            .take()
            .or_else(|| tcgetattr(&self.loan.tty).ok());
        // PID 1 has no caller that could miss a Ctrl-C or the terminal.
        if !getpid().is_init() {
            self.messenger = self
                .messenger
                .take()
                .or_else(|| TerminalHelper::messenger(&self.loan));
            self.warden = self
                .warden
                .take()
                .or_else(|| TerminalHelper::warden(&self.loan));
        }
        let lend_to = |group| tcsetpgrp(&self.loan.tty, group).is_ok();
        // Asked again, because a shell may have taken it while we forked.
        self.is_lent = self.loan.is_in_foreground()
            && (self.borrower.take().is_some_and(lend_to) || lend_to(command_group));
        self.is_wanted = true;
        self.dismiss_idle_warden();
    }

    /// Returns whether it was lent.
    fn take_back(&mut self) -> bool {
        let is_lent = self.is_lent && self.is_with_command();
        if is_lent {
            self.is_lent = false;
            self.borrower = self.loan.foreground();
            self.loan.end(false);
        }
        self.dismiss_idle_warden();
        is_lent
    }

    fn dismiss_idle_warden(&mut self) {
        if let Some(warden) = self.warden.take_if(|_| !self.is_lent) {
            warden.dismiss();
        }
    }

    /// Must come before the wait for the boundary: a namespace cannot end while we use one of its group numbers.
    pub fn stop_helpers(&mut self) {
        [self.messenger.take(), self.warden.take()]
            .into_iter()
            .flatten()
            .for_each(TerminalHelper::dismiss);
    }

    /// Does nothing if a shell or a pager has it. A command that was cut short had no chance to restore the modes.
    pub fn give_back(&self, was_cut_short: bool) {
        if self.is_lent && self.is_with_command() {
            self.loan.end(was_cut_short);
        }
    }
}

impl Loan {
    fn foreground(&self) -> Option<Pid> {
        tcgetpgrp(&self.tty).ok()
    }

    fn is_in_foreground(&self) -> bool {
        match self.own_group {
            Some(_) => self.foreground() == self.own_group,
            // Ours has no number here. But with TTIN blocked, even an empty read is refused in the background.
            None => io::read(&self.tty, &mut [0; 0]) != Err(Errno::IO),
        }
    }

    fn is_hung_up(&self) -> bool {
        matches!(tcgetpgrp(&self.tty), Err(Errno::IO | Errno::NOTTY))
    }

    /// Whether the foreground is the command's group, or one that has died with the command.
    fn is_commands(&self) -> bool {
        let is_dead =
            |group: Pid| !group.is_init() && test_kill_process_group(group) == Err(Errno::SRCH);
        self.foreground()
            .is_some_and(|group| Some(group) == self.command_group || is_dead(group))
    }

    fn end(&self, restore_modes: bool) {
        if let Some(group) = self.own_group {
            let _ = tcsetpgrp(&self.tty, group);
        }
        if let Some(modes) = self.modes.as_ref().filter(|_| restore_modes) {
            let _ = tcsetattr(&self.tty, OptionalActions::Now, modes);
        }
    }
}
