//! `tini`, which Docker ships as `docker-init`.

use std::ffi::{CString, OsString};

use boundary_report::{Containment, Exit, FAILED, Report};
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::error::Step;
use boundary_sys::signal::Signal;
use clap::error::ErrorKind;
use clap::{ArgAction, CommandFactory, FromArgMatches, Parser};
use rustix::process::{self, set_parent_process_death_signal};

use super::init::{Commentary, Init};
use super::{Tool, Translation, VERSION, variable};
use crate::error::Result;

const AFTER_HELP: &str = "\
Environment:
  TINI_KILL_PROCESS_GROUP  if set, the same as -g
  TINI_SUBREAPER           if set, the same as -s
  TINI_VERBOSITY           overrides -v: 0 silences -w, 1 is the default, 2 is -v";

const DEFAULT_VERBOSITY: i32 = 1;

/// Run a command under an init that passes signals on and reaps orphans. This is boundary, standing in for tini
#[derive(Debug, Parser)]
#[command(name = "tini", version = VERSION, after_help = AFTER_HELP, args_override_self = true)]
pub struct Tini {
    /// Adopt orphans even when not PID 1; this is always done
    #[arg(short = 's')]
    _subreaper: bool,

    /// Signal the command's process group, and on TERM its whole tree
    #[arg(short = 'g')]
    group: bool,

    /// Exit 0 in place of this status; may be repeated
    #[arg(short = 'e', value_name = "STATUS", value_parser = |text: &str| text.trim_start().parse::<u8>())]
    expected: Vec<u8>,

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

fn death_signal(text: &str) -> Result<process::Signal, &'static str> {
    let signal = text
        .parse()
        .ok()
        .map(Signal::number)
        .and_then(process::Signal::from_named_raw);
    signal.ok_or("name a signal from SIGHUP to SIGSYS, such as SIGTERM")
}

impl Tini {
    fn read(arguments: &[OsString], flags_end_at_command: bool) -> Result<Self, clap::Error> {
        let grammar = <Self as CommandFactory>::command();
        let grammar = grammar.mut_arg("command", |command| {
            command.trailing_var_arg(flags_end_at_command)
        });
        let tini = Self::from_arg_matches(&grammar.try_get_matches_from(arguments)?)?;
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
        // With glibc, tini takes flags from anywhere before `--`. What it would refuse is read as musl's build does.
        let mut tini = Self::read(arguments, is_set("POSIXLY_CORRECT"))
            .or_else(|_| Self::read(arguments, true))?;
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
        let commentary = Commentary {
            steps: (self.verbosity > DEFAULT_VERBOSITY).then(|| prefix("INFO")),
            every_layer: self.verbosity > DEFAULT_VERBOSITY + 1,
            orphans: (self.warn && self.verbosity >= DEFAULT_VERBOSITY).then(|| prefix("WARN")),
        };
        let rewrite =
            |signal| Some(signal).filter(|signal| ![Signal::TTIN, Signal::TTOU].contains(signal));
        Init {
            signals_children: self.group,
            stops_leftovers: false,
            rewrite,
            commentary,
        }
        .translate(containment)
    }

    fn exit(&self, report: &Report) -> Exit {
        let has_failed = report.error.is_some() && report.exit_status == FAILED;
        let is_expected = self.expected.contains(&report.exit_status) && !has_failed;
        Exit::Code(if is_expected { 0 } else { report.exit_status })
    }
}
