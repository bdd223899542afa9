//! Parses the command line and runs the subcommand that it names.

mod attach;
mod boundary_options;
mod cp;
mod detach;
mod exec;
mod help;
mod hold;
mod image;
mod net;
mod options;
mod override_options;
mod progress;
mod queries;
mod run;
mod short_help;
mod shortcut;
mod state_options;
mod workspace;

use std::ffi::OsString;
use std::io::Write;

use boundary_report::{Exit, FAILED};
use boundary_supervisor::message::{Order, Recipient, TerminalSize};
use boundary_supervisor::writer::print_error;
use boundary_sys::process::exit_like;
use boundary_sys::signal::Signal;
use clap::Parser;

use crate::app::doctor;
use crate::app::drop_in::DropIn;
use crate::app::output::{Format, print};
use crate::error::Result;
use crate::runtime::caller::Caller;

/// Run a command so that it stops completely, in bounded time, with evidence
#[derive(Debug, Parser, PartialEq)]
// Deferring builds only the options of the subcommand that is used, which shortens every start.
#[command(defer = true)]
#[command(name = "boundary", bin_name = "boundary", version, after_help = help::TOP)]
#[command(args_override_self = true, subcommands = [help::drop_in_subcommand()])]
enum Cli {
    /// Run one command; when this returns, every process that it started is gone
    #[command(after_help = help::RUN, override_usage = "boundary run [OPTIONS] [--] <COMMAND>...")]
    Run(Box<run::Run>),
    /// Start a live boundary, which stays open and runs commands until it is stopped
    #[command(after_help = help::HOLD)]
    Hold(Box<hold::Hold>),
    /// Run a command in a live boundary
    #[command(after_help = help::EXEC)]
    #[command(
        override_usage = "boundary exec <--state DIR|--name NAME> [OPTIONS] [--] \
                                <COMMAND>..."
    )]
    Exec(Box<exec::Exec>),
    /// Stop a live boundary or one job, and return when it is gone
    #[command(override_usage = "boundary stop <--state DIR|--name NAME> [OPTIONS]")]
    Stop(queries::Target),
    /// Show a boundary's commands and jobs; exit 3 if it is not live
    #[command(override_usage = "boundary status <--state DIR|--name NAME> [OPTIONS]")]
    Status {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        location: state_options::StateLocation,
    },
    /// Wait for a boundary or one job to end, and exit with its status
    #[command(override_usage = "boundary wait <--state DIR|--name NAME> [OPTIONS]")]
    Wait {
        /// Print its report
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        target: queries::Target,
    },
    /// Print a job's output, or a boundary's commands and events as a timeline
    #[command(override_usage = "boundary logs <--state DIR|--name NAME> [OPTIONS]")]
    Logs {
        /// Keep printing until the job or the boundary has ended
        #[arg(short, long)]
        follow: bool,
        #[command(flatten)]
        target: queries::Target,
    },
    /// Show a job's output as it comes, type on its terminal, and exit with its status
    #[command(override_usage = "boundary attach <--state DIR|--name NAME> --job ID")]
    Attach(queries::JobTarget),
    /// Send a signal to a job's main process
    #[command(override_usage = "boundary signal <--state DIR|--name NAME> --job ID <SIGNAL>")]
    Signal {
        /// A name or a number
        signal: Signal,
        #[command(flatten)]
        target: queries::JobTarget,
    },
    /// Set the size of a job's terminal
    #[command(
        override_usage = "boundary resize <--state DIR|--name NAME> --job ID <ROWS> <COLUMNS>"
    )]
    Resize {
        /// The height, in lines
        rows: u16,
        /// The width, in characters
        columns: u16,
        #[command(flatten)]
        target: queries::JobTarget,
    },
    /// Copy files into or out of a live boundary, with the rights of its commands
    #[command(override_usage = "boundary cp <--state DIR|--name NAME> [OPTIONS] <SOURCE> <TARGET>")]
    #[command(after_help = help::CP)]
    Cp(cp::Cp),
    /// Show or change the filtered network of a live boundary
    #[command(override_usage = "boundary net <--state DIR|--name NAME> [OPTIONS]")]
    Net(Box<net::Net>),
    /// Review, apply, snapshot or fork what a run with --workspace has changed
    #[command(subcommand, after_help = help::WORKSPACE)]
    Workspace(workspace::WorkspaceCommand),
    /// Import, list or remove the images that --image runs
    #[command(subcommand, after_help = help::IMAGE)]
    Image(image::ImageCommand),
    /// List your named boundaries
    List {
        /// Print one JSON array
        #[arg(long)]
        json: bool,
    },
    /// Show what this machine allows, and what to do about each refusal
    Doctor {
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        /// Only print the AppArmor profile that Ubuntu needs
        #[arg(long, conflicts_with = "json")]
        apparmor_profile: bool,
    },
}

/// Returns the definition of the whole command line, with every subcommand built.
#[cfg(feature = "assets")]
pub fn definition() -> clap::Command {
    let mut definition = <Cli as clap::CommandFactory>::command().disable_help_subcommand(true);
    definition.build();
    definition
}

/// Checks that a line that takes the shortcut comes to the same as in clap, and says whether it
/// took it.
#[cfg(any(test, feature = "fuzzing"))]
pub(super) fn assert_read_alike(words: impl IntoIterator<Item: Into<OsString>>) -> bool {
    let arguments: Vec<_> = ["boundary".into()]
        .into_iter()
        .chain(words.into_iter().map(Into::into))
        .collect();
    let Some(ours) = parse_by_shortcut(&arguments) else {
        return false;
    };
    assert_eq!(
        Some(ours),
        Cli::try_parse_from(&arguments).ok(),
        "{arguments:?}"
    );
    true
}

/// Does what the arguments say, and ends this process.
pub fn main(arguments: Vec<OsString>) -> ! {
    match dispatch(arguments) {
        Ok(exit) => exit_like(exit),
        Err(error) => {
            print_error(error);
            exit_like(Exit::Code(FAILED))
        }
    }
}

fn dispatch(mut arguments: Vec<OsString>) -> Result<Exit> {
    let caller = Caller::capture()?;
    if let Some(drop_in) = DropIn::detect(&mut arguments)? {
        return drop_in.execute(arguments, caller);
    }
    if arguments.get(1).is_some_and(implies_run) {
        arguments.insert(1, "run".into());
    }
    let parsed = match parse_by_shortcut(&arguments) {
        Some(cli) => Ok(cli),
        None => parse(&arguments),
    };
    match parsed {
        // These two are run here, to stay out of the large stack frame of `Cli::execute`.
        Ok(Cli::Run(run)) => run.execute(caller),
        Ok(Cli::Exec(exec)) => exec.execute(caller),
        Ok(cli) => cli.execute(caller),
        Err(usage) if usage.use_stderr() => {
            caller.signals.restore();
            let message = usage.to_string().replacen("error: ", "boundary: ", 1);
            let _ = write!(std::io::stderr(), "{message}");
            Ok(Exit::Code(FAILED))
        }
        Err(help) => match short_help::page_for(&arguments) {
            Some(page) => print(page, &caller),
            None => print(help.to_string(), &caller),
        },
    }
}

/// Parses a common command line without clap, or returns `None` if it takes clap.
fn parse_by_shortcut(arguments: &[OsString]) -> Option<Cli> {
    match arguments {
        [_, name, words @ ..] if name == "run" => shortcut::read_run(words).map(Cli::Run),
        [_, name, words @ ..] if name == "exec" => shortcut::read_exec(words).map(Cli::Exec),
        _ => None,
    }
}

#[inline(never)] // This keeps its large frame off the stack of a plain run.
fn parse(arguments: &[OsString]) -> Result<Cli, clap::Error> {
    Cli::try_parse_from(arguments)
}

impl Cli {
    #[inline(never)] // This keeps its large frame off the stack of a plain run.
    fn execute(self, caller: Caller) -> Result<Exit> {
        match self {
            Self::Run(_) | Self::Exec(_) => unreachable!("`dispatch` runs these"),
            Self::Hold(hold) => hold.execute(caller),
            Self::Stop(target) => target.stop(&caller),
            Self::Status { json, location } => {
                queries::status(location, Format::from_json_flag(json), &caller)
            }
            Self::Wait { json, target } => target.wait(Format::from_json_flag(json), &caller),
            Self::Logs { follow, target } => target.logs(follow, &caller),
            Self::Attach(target) => attach::attach(&target, &caller),
            Self::Signal { signal, target } => {
                target.tell(Order::Forward(signal, Recipient::Main), &caller)
            }
            Self::Resize {
                rows,
                columns,
                target,
            } => target.tell(Order::Resize(TerminalSize { rows, columns }), &caller),
            Self::Cp(cp) => cp.execute(caller),
            Self::Net(net) => net.execute(&caller),
            Self::Workspace(command) => command.execute(&caller),
            Self::Image(command) => command.execute(&caller),
            Self::List { json } => queries::list(Format::from_json_flag(json), &caller),
            Self::Doctor {
                apparmor_profile: true,
                ..
            } => doctor::print_apparmor_profile(&caller),
            Self::Doctor { json, .. } => doctor::run(Format::from_json_flag(json), &caller),
        }
    }
}

/// Tells whether the first argument is an option of `run`, as in `boundary -- make`.
fn implies_run(first: &OsString) -> bool {
    let is_top_level_flag = matches!(first.to_str(), Some("-h" | "--help" | "-V" | "--version"));
    first.as_encoded_bytes().starts_with(b"-") && !is_top_level_flag
}
