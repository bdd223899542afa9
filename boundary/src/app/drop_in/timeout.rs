//! Implements the drop-in for GNU `timeout`.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::{CString, OsString};
use std::rc::Rc;
use std::time::Duration;

use boundary_report::event::{Layer, LogEvent};
use boundary_report::{Cause, Containment, Exit, FAILED, Report, TIMED_OUT};
use boundary_supervisor::event_log::EventObserver;
use boundary_supervisor::message::Recipient;
use boundary_supervisor::policy::{Leftovers, StopOrder, StopPolicy};
use boundary_supervisor::workload::{Group, Workload};
use boundary_supervisor::writer::print_with_prefix;
use boundary_sys::process::group_of;
use boundary_sys::signal::{Signal, UnknownSignal};
use clap::error::ErrorKind;
use clap::{CommandFactory, Parser};
use rustix::fs::{self, Mode, OFlags};
use rustix::process::{Pid, setpgid};

use super::interval;
use super::tool::{Tool, Translation, VERSION};
use crate::error::Result;
use crate::spec::values::Limit;
use crate::spec::{Route, Routing};

const AFTER_HELP: &str = "\
A DURATION is seconds, or a number followed by s, m, h or d. 0 means no limit.

Exit status:
  the command's own, or death by the signal that ended it
  124       the time ran out, unless --preserve-status is given
  125       timeout itself failed
  126, 127  the command could not be run, or was not found
  137       the command was ended by KILL";

/// Without `-k`, the command's children have this long once a stop has ended the command. GNU
/// timeout never kills them, so they get a full grace: the command is often a shell that dies at
/// once, above the real work.
const CHILDREN_GRACE: Duration = Duration::from_secs(5);

/// Stop a command that runs too long. This is boundary, standing in for GNU timeout
#[derive(Debug, Parser)]
#[command(name = "timeout", version = VERSION, after_help = AFTER_HELP)]
#[command(override_usage = "timeout [OPTIONS] DURATION COMMAND [ARG]...")]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct Timeout {
    /// Send KILL this long after the first signal
    #[arg(short, long, value_name = "DURATION", value_parser = interval::parse)]
    #[arg(allow_hyphen_values = true)]
    kill_after: Option<Limit>,

    /// The first signal
    #[arg(short, long, value_parser = deadline_signal, default_value = "TERM")]
    signal: DeadlineSignal,

    /// Say on stderr which signals are sent
    #[arg(short, long)]
    verbose: bool,

    /// Keep the caller's group, and spare any children
    #[arg(short, long)]
    foreground: bool,

    /// Exit as the command did, and not with 124
    #[arg(short, long)]
    preserve_status: bool,

    /// The duration and the command are one list, because flags end at its first word.
    #[arg(trailing_var_arg = true, hide = true)]
    operands: Vec<OsString>,

    #[arg(skip)]
    limit: Limit,
}

/// The signal to send at the deadline. `None` is signal 0, with which the command is left to run
/// and only the exit status tells that it was late.
#[derive(Clone, Copy, Debug)]
struct DeadlineSignal(Option<Signal>);

fn deadline_signal(text: &str) -> Result<DeadlineSignal, UnknownSignal> {
    let upper = text.to_ascii_uppercase();
    let name = upper.strip_prefix("SIG").unwrap_or(&upper);
    // A number may be the status that a shell shows for the signal: 128 more, or in ksh 256 more.
    let number = match name.parse::<u16>() {
        Ok(status @ 0..255) => i32::from(status % 128),
        Ok(status) => i32::from(status % 256),
        Err(_) if name == "EXIT" => 0,
        Err(_) => text.parse::<Signal>()?.number(),
    };
    if number == 0 {
        return Ok(DeadlineSignal(None));
    }
    let signal = Signal::new(number).ok_or(UnknownSignal)?;
    Ok(DeadlineSignal(Some(signal)))
}

impl Timeout {
    fn kill_after(&self) -> Option<Duration> {
        self.kill_after.unwrap_or_default().0
    }

    /// Returns the stop signal. GNU timeout follows each signal with CONT, so that is all that it
    /// sends for signal 0.
    fn stop_signal(&self) -> Signal {
        self.signal.0.unwrap_or(Signal::CONT)
    }

    /// Returns the signals that GNU timeout passes on.
    fn relayed(&self) -> impl Iterator<Item = Signal> {
        [Signal::HUP, Signal::INT, Signal::QUIT, Signal::TERM]
            .into_iter()
            .chain(self.signal.0)
    }

    fn routing(&self) -> Routing {
        let recipient = if self.foreground {
            Recipient::Main
        } else {
            Recipient::Group
        };
        let mut routes = BTreeMap::new();
        for signal in self.relayed() {
            routes.insert(signal, Route::StopOrForward(signal, recipient));
        }
        routes.insert(Signal::ALRM, Route::Expire);
        Routing(routes)
    }
}

impl Tool for Timeout {
    const NAME: &str = "timeout";
    const BAD_USAGE: u8 = FAILED;

    fn parse(arguments: &[OsString], _environment: &[CString]) -> Result<Self, clap::Error> {
        let mut timeout = Self::try_parse_from(arguments)?;
        let refusal =
            |kind, message: &str| <Self as CommandFactory>::command().error(kind, message);
        if timeout.operands.len() < 2 {
            return Err(refusal(
                ErrorKind::MissingRequiredArgument,
                "give a duration and then a command",
            ));
        }
        let duration = timeout.operands.remove(0);
        timeout.limit = interval::parse(&duration.to_string_lossy()).map_err(|cure| {
            refusal(
                ErrorKind::InvalidValue,
                &format!("invalid time interval {duration:?}: {cure}"),
            )
        })?;
        Ok(timeout)
    }

    fn command(&self) -> &[OsString] {
        &self.operands
    }

    fn prepare(&self, workload: &mut Workload) -> Result<()> {
        workload.group = if self.foreground {
            Group::Joining(Pid::as_raw(group_of(None)))
        } else {
            Group::Member
        };
        // Scripts count on `kill -- -$!`. But to lend a terminal we must stay in the group that has
        // it.
        if !self.foreground && !has_terminal() {
            // Only a session leader is refused, and that leads a group already.
            let _ = setpgid(None, None);
        }
        // A shell ignores INT for a background command, and `timeout -s INT` must work there too.
        let reset = self
            .relayed()
            .chain([Signal::ALRM, Signal::CHLD, Signal::TTIN, Signal::TTOU]);
        for signal in reset {
            workload.signals.ignored = workload.signals.ignored.without(signal);
        }
        workload.signals.blocked = workload.signals.blocked.without(Signal::CHLD);
        Ok(())
    }

    fn translate(&self, _containment: Containment) -> Translation {
        let policy = StopPolicy {
            timeout: self.limit.0,
            signal: self.stop_signal(),
            order: if self.foreground {
                StopOrder::MainOnly
            } else {
                StopOrder::GroupFirst
            },
            grace: self.kill_after(),
            leftovers: Leftovers::Keep,
            leftover_grace: CHILDREN_GRACE,
            ..StopPolicy::default()
        };
        let mut observer: Option<Rc<dyn EventObserver>> = None;
        if self.verbose
            && let Some(command) = self.operands.first()
        {
            observer = Some(Rc::new(SignalLog {
                command: command.to_string_lossy().into(),
                last_logged: Cell::default(),
            }));
        }
        Translation {
            policy,
            routing: self.routing(),
            observer,
        }
    }

    fn exit_status(&self, report: &Report) -> Exit {
        let timed_out = report.cause == Cause::Timeout;
        let was_killed = report.signal == Some(Signal::KILL) && (timed_out || report.escalated);
        if report.error.is_some() {
            Exit::Code(report.exit_status)
        } else if was_killed && !self.foreground {
            // GNU timeout is in the group that it kills, so it dies too.
            Exit::Signal(Signal::KILL)
        } else if was_killed || (timed_out && self.preserve_status) {
            Exit::Code(report.exit_status)
        } else if timed_out {
            Exit::Code(TIMED_OUT)
        } else {
            report.launcher_exit()
        }
    }
}

fn has_terminal() -> bool {
    fs::open(
        c"/dev/tty",
        OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK,
        Mode::empty(),
    )
    .is_ok()
}

/// Prints a line for each signal that is sent, for `--verbose`.
struct SignalLog {
    command: String,
    /// Orphans get the stop signal as they turn up, so a repeat of this signal is not printed.
    last_logged: Cell<Option<Signal>>,
}

impl EventObserver for SignalLog {
    fn step(&self, _layer: Layer, entry: &LogEvent) {
        let signal = match entry {
            LogEvent::SignalSent { signal, .. } => *signal,
            LogEvent::Escalated { .. } => Signal::KILL,
            _ => return,
        };
        if self.last_logged.get() != Some(signal) {
            self.last_logged.set(Some(signal));
            print_with_prefix(
                "timeout: ",
                format_args!("sending signal {signal} to command '{}'", self.command),
            );
        }
    }

    fn orphan_reaped(&self, _pid: i32) {}
}
