//! Implements the drop-in for `tini`, which Docker ships as `docker-init`.

use std::ffi::{CString, OsString};
use std::num::ParseIntError;

use boundary_report::{Containment, Exit, FAILED, Report};
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::error::Step;
use boundary_sys::signal::Signal;
use clap::error::ErrorKind;
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser};
use rustix::process::{self, set_parent_process_death_signal};

use super::init::{InitBehaviour, VerboseLog};
use super::tool::{Tool, Translation, VERSION, variable};
use crate::error::Result;

const AFTER_HELP: &str = "\
Environment:
  TINI_KILL_PROCESS_GROUP  if set, the same as -g
  TINI_SUBREAPER           if set, the same as -s
  TINI_VERBOSITY           overrides -v: 0 silences -w, 1 is normal, 2 is -v";

const DEFAULT_VERBOSITY: i32 = 1;

/// Pass signals on and reap orphans. This is boundary, standing in for tini
#[derive(Debug, Parser)]
#[command(name = "tini", version = VERSION, after_help = AFTER_HELP, args_override_self = true)]
pub(super) struct Tini {
    /// Adopt orphans even when not PID 1; this is always done
    #[arg(short = 's')]
    _subreaper: bool,

    /// Signal the command's process group, and on TERM its whole tree
    #[arg(short = 'g')]
    group: bool,

    /// Exit 0 in place of this status; may be repeated
    #[arg(short = 'e', value_name = "STATUS", value_parser = parse_status)]
    success_statuses: Vec<u8>,

    /// Receive this signal, such as SIGTERM, when the parent dies
    #[arg(short = 'p', value_name = "SIGNAL", value_parser = death_signal)]
    on_parent_death: Option<process::Signal>,

    /// Warn of each orphan that is reaped
    #[arg(short = 'w')]
    warn: bool,

    /// Show each step on stderr; twice for those of every layer
    #[arg(short = 'v', action = ArgAction::Count)]
    verbose: u8,

    /// Print the licence
    #[arg(short = 'l')]
    licence: bool,

    /// The command and its arguments
    #[arg(required_unless_present = "licence")]
    command: Vec<OsString>,

    #[arg(skip)]
    verbosity: i32,
}

fn parse_status(text: &str) -> Result<u8, ParseIntError> {
    text.trim_start().parse()
}

fn death_signal(text: &str) -> Result<process::Signal, &'static str> {
    let signal = text
        .parse()
        .ok()
        .map(Signal::number)
        .and_then(process::Signal::from_named_raw);
    signal.ok_or("name a signal from SIGHUP to SIGSYS, such as SIGTERM")
}

/// Says where on the command line tini's own flags are recognized.
#[derive(Clone, Copy, PartialEq)]
enum FlagPosition {
    BeforeCommand,
    Anywhere,
}

impl Tini {
    fn parse_flags(arguments: &[OsString], position: FlagPosition) -> Result<Self, clap::Error> {
        let definition = <Self as CommandFactory>::command();
        let definition = definition.mut_arg("command", |command| {
            command.trailing_var_arg(position == FlagPosition::BeforeCommand)
        });
        let tini = Self::from_arg_matches(&definition.try_get_matches_from(arguments)?)?;
        if tini.licence {
            let licence = concat!(
                "This is boundary, under the licence ",
                env!("CARGO_PKG_LICENSE"),
                ".\n"
            );
            return Err(clap::Error::raw(ErrorKind::DisplayVersion, licence));
        }
        Ok(tini)
    }
}

impl Tool for Tini {
    const NAME: &str = "tini";
    const BAD_USAGE: u8 = 1;

    fn parse(arguments: &[OsString], environment: &[CString]) -> Result<Self, clap::Error> {
        let is_set = |name| variable(environment, name).is_some();
        // With glibc, tini takes flags from anywhere before `--`. What it would refuse is read as
        // musl's build does.
        let position = if is_set("POSIXLY_CORRECT") {
            FlagPosition::BeforeCommand
        } else {
            FlagPosition::Anywhere
        };
        let mut tini = Self::parse_flags(arguments, position)
            .or_else(|_| Self::parse_flags(arguments, FlagPosition::BeforeCommand))?;
        tini.group |= is_set("TINI_KILL_PROCESS_GROUP");
        tini.verbosity = match variable(environment, "TINI_VERBOSITY") {
            Some(level) => String::from_utf8_lossy(level).trim().parse().unwrap_or(0),
            None => DEFAULT_VERBOSITY + i32::from(tini.verbose),
        };
        Ok(tini)
    }

    fn command(&self) -> &[OsString] {
        &self.command
    }

    fn prepare(&self, workload: &mut Workload) -> Result<()> {
        workload.group = Group::Leader;
        if self.on_parent_death.is_some() {
            set_parent_process_death_signal(self.on_parent_death)
                .step("ask for the signal of -p")?;
        }
        Ok(())
    }

    fn translate(&self, containment: Containment) -> Translation {
        let prefix = |level| format!("[{level:5} tini ({})] ", std::process::id());
        let mut log = VerboseLog {
            step_prefix: None,
            every_layer: self.verbosity > DEFAULT_VERBOSITY + 1,
            orphan_prefix: None,
        };
        if self.verbosity > DEFAULT_VERBOSITY {
            log.step_prefix = Some(prefix("INFO"));
        }
        if self.warn && self.verbosity >= DEFAULT_VERBOSITY {
            log.orphan_prefix = Some(prefix("WARN"));
        }
        let rewrite = |signal| match signal {
            Signal::TTIN | Signal::TTOU => None,
            _ => Some(signal),
        };
        InitBehaviour {
            signals_group: self.group,
            suspends_itself: false,
            stops_leftovers: false,
            rewrite,
            log,
        }
        .translate(containment)
    }

    fn exit_status(&self, report: &Report) -> Exit {
        let has_failed = report.error.is_some() && report.exit_status == FAILED;
        let is_success = self.success_statuses.contains(&report.exit_status) && !has_failed;
        Exit::Code(if is_success { 0 } else { report.exit_status })
    }
}
