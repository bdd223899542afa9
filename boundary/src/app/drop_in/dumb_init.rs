//! `dumb-init`

use std::ffi::{CString, OsString};

use boundary_report::{Cause, Containment, Exit, FAILED, Report};
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::signal::{Signal, SignalSet};
use clap::Parser;

use super::init::{Commentary, Init};
use super::{Tool, Translation, VERSION, variable};
use crate::error::Result;

const AFTER_HELP: &str = "\
Environment:
  DUMB_INIT_SETSID=0  the same as --single-child
  DUMB_INIT_DEBUG=1   the same as --verbose";

/// The exit status for a command that was not found or could not be run.
const NOT_RUN: u8 = 2;

/// Run a command under an init that passes signals on and reaps orphans. This is boundary, standing in for dumb-init
#[derive(Debug, Parser)]
#[command(name = "dumb-init", version = VERSION, after_help = AFTER_HELP)]
#[command(args_override_self = true, infer_long_args = true)]
pub struct DumbInit {
    /// Signal the command alone, and not its children
    #[arg(short = 'c', long)]
    single_child: bool,

    /// Send signal number TO in place of FROM, or nothing if TO is 0; may be repeated
    #[arg(short, long, value_name = "FROM:TO", value_parser = rewrite)]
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

fn rewrite(text: &str) -> Result<Rewrite, &'static str> {
    let number = |text: &str| {
        text.trim()
            .parse()
            .ok()
            .filter(|number| (0..=Signal::SYS.number()).contains(number))
    };
    let read = |(from, to)| {
        Some(Rewrite {
            from: Signal::new(number(from)?)?,
            to: Signal::new(number(to)?),
        })
    };
    text.split_once(':')
        .and_then(read)
        .ok_or("write two signal numbers up to 31, like 15:3, or 15:0 to drop one")
}

impl DumbInit {
    fn rewritten(&self, signal: Signal) -> Option<Signal> {
        self.rewrite
            .iter()
            .rfind(|rewrite| rewrite.from == signal)
            .map_or(Some(signal), |rewrite| rewrite.to)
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
        // dumb-init's command starts with no signal blocked, and with only real-time ones still ignored.
        let signals = &mut workload.signals;
        signals.blocked = SignalSet::default();
        signals.ignored = Signal::all()
            .filter(|&signal| signal <= Signal::SYS)
            .fold(signals.ignored, SignalSet::without);
        Ok(())
    }

    fn translate(&self, containment: Containment) -> Translation {
        let prefix = self.verbose.then(|| "[dumb-init] ".to_owned());
        let init = Init {
            signals_children: !self.single_child,
            stops_leftovers: !self.single_child && self.rewritten(Signal::TERM).is_some(),
            rewrite: |signal| self.rewritten(signal),
            commentary: Commentary {
                steps: prefix.clone(),
                every_layer: false,
                orphans: prefix,
            },
        };
        init.translate(containment)
    }

    fn exit(&self, report: &Report) -> Exit {
        let is_the_commands_fault =
            report.cause == Cause::StartFailed && report.exit_status != FAILED;
        Exit::Code(if is_the_commands_fault {
            NOT_RUN
        } else {
            report.exit_status
        })
    }
}
