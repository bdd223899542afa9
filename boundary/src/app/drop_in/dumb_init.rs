//! Implements the drop-in for `dumb-init`.

use std::ffi::{CString, OsString};

use boundary_report::{Cause, Containment, Exit, FAILED, Report};
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::signal::{Signal, SignalSet};
use clap::Parser;

use super::init::{InitBehaviour, VerboseLog};
use super::tool::{Tool, Translation, VERSION, variable};
use crate::error::Result;

const AFTER_HELP: &str = "\
Environment:
  DUMB_INIT_SETSID=0  the same as --single-child
  DUMB_INIT_DEBUG=1   the same as --verbose";

/// The exit status for a command that was not found or could not be run.
const NOT_RUN: u8 = 2;

/// Pass signals on and reap orphans. This is boundary, standing in for dumb-init
#[derive(Debug, Parser)]
#[command(name = "dumb-init", version = VERSION, after_help = AFTER_HELP)]
#[command(args_override_self = true, infer_long_args = true)]
pub(super) struct DumbInit {
    /// Signal the command alone, and not its children
    #[arg(short = 'c', long)]
    single_child: bool,

    /// Send signal TO for FROM, or none for 0; repeatable
    #[arg(short, long, value_name = "FROM:TO", value_parser = parse_rewrite)]
    rewrite: Vec<Rewrite>,

    /// Show each step on stderr
    #[arg(short, long)]
    verbose: bool,

    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    command: Vec<OsString>,
}

#[derive(Clone, Copy, Debug)]
struct Rewrite {
    from: Signal,
    to: Option<Signal>,
}

fn parse_rewrite(text: &str) -> Result<Rewrite, &'static str> {
    if let Some((from, to)) = text.split_once(':')
        && let Some(from) = signal_number(from).and_then(Signal::new)
        && let Some(to) = signal_number(to)
    {
        let to = Signal::new(to);
        return Ok(Rewrite { from, to });
    }
    Err("write two signal numbers up to 31, like 15:3, or 15:0 to drop one")
}

/// Parses 0, or the number of a signal that is not a real-time one.
fn signal_number(text: &str) -> Option<i32> {
    let number = text.trim().parse().ok()?;
    if !(0..=Signal::SYS.number()).contains(&number) {
        return None;
    }
    Some(number)
}

impl DumbInit {
    /// Returns the signal to send for one that was received. The last `--rewrite` of it wins.
    fn rewritten(&self, signal: Signal) -> Option<Signal> {
        match self.rewrite.iter().rfind(|rewrite| rewrite.from == signal) {
            Some(rewrite) => rewrite.to,
            None if signal.is_job_control() && !self.single_child => Some(Signal::STOP),
            None => Some(signal),
        }
    }
}

impl Tool for DumbInit {
    const NAME: &str = "dumb-init";
    const BAD_USAGE: u8 = 1;

    fn parse(arguments: &[OsString], environment: &[CString]) -> Result<Self, clap::Error> {
        let mut init = Self::try_parse_from(arguments)?;
        init.single_child |= variable(environment, "DUMB_INIT_SETSID") == Some(b"0");
        init.verbose |= variable(environment, "DUMB_INIT_DEBUG") == Some(b"1");
        Ok(init)
    }

    fn command(&self) -> &[OsString] {
        &self.command
    }

    fn prepare(&self, workload: &mut Workload) -> Result<()> {
        workload.group = if self.single_child {
            Group::Member
        } else {
            Group::Leader
        };
        // dumb-init's command starts with no signal blocked, and with only real-time ones still
        // ignored.
        let signals = &mut workload.signals;
        signals.blocked = SignalSet::default();
        for signal in Signal::all().filter(|&signal| signal <= Signal::SYS) {
            signals.ignored = signals.ignored.without(signal);
        }
        Ok(())
    }

    fn translate(&self, containment: Containment) -> Translation {
        let prefix = if self.verbose {
            Some("[dumb-init] ".to_owned())
        } else {
            None
        };
        let init = InitBehaviour {
            signals_group: !self.single_child,
            suspends_itself: true,
            stops_leftovers: !self.single_child && self.rewritten(Signal::TERM).is_some(),
            rewrite: |signal| self.rewritten(signal),
            log: VerboseLog {
                step_prefix: prefix.clone(),
                every_layer: false,
                orphan_prefix: prefix,
            },
        };
        init.translate(containment)
    }

    fn exit_status(&self, report: &Report) -> Exit {
        let could_not_run = report.cause == Cause::StartFailed && report.exit_status != FAILED;
        Exit::Code(if could_not_run {
            NOT_RUN
        } else {
            report.exit_status
        })
    }
}
