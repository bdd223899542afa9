//! Declares the groups of options that several subcommands share.
//!
//! The doc comment of a field is its `--help`. The groups have plain comments, because clap would
//! show a group's doc comment as the subcommand's summary.

use std::path::PathBuf;
use std::time::Duration;

use boundary_supervisor::output::{MAX_OUTPUT_CAP, OutputPolicy};
use boundary_supervisor::policy::{Leftovers, MAX_DIAGNOSIS_TIME, StopOrder, StopPolicy};
use boundary_supervisor::workload::Workload;
use boundary_sys::signal::Signal;
use clap::{Args, ValueEnum};
use rustix::process::{Pid, getppid};

use crate::error::{Result, refuse};
use crate::spec::values::{self, Limit};
use crate::spec::{EvidenceSpec, Explanation, Routing, Spec};

pub(super) const GRACE_VARIABLE: &str = "BOUNDARY_GRACE";

// These options say when a stop begins and how it escalates.
#[derive(Args, Debug, PartialEq)]
#[command(next_help_heading = "Stopping")]
pub(super) struct StopOptions {
    /// Stop after this long, and exit 124; `none` for no deadline
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    pub(super) timeout: Option<Limit>,

    /// From the stop signal to KILL, for the whole tree; 0 kills at once
    #[arg(long, value_name = "D", value_parser = values::duration, allow_hyphen_values = true)]
    #[arg(env = GRACE_VARIABLE, default_value = "5s")]
    pub(super) grace: Duration,

    /// The stop signal [default: TERM; an image's own command gets the image's]
    #[arg(long, value_name = "SIG")]
    signal: Option<Signal>,

    /// Signals besides TERM that begin a stop; all others are forwarded
    #[arg(long, value_name = "SIG,...", value_delimiter = ',', value_parser = catchable_signal)]
    stop_on: Vec<Signal>,

    /// Stop when this file exists
    #[arg(long, value_name = "PATH")]
    pub(super) stop_file: Option<PathBuf>,

    /// Stop when the calling process dies; give its PID to catch a death during start-up
    #[arg(long, value_name = "PID", require_equals = true)]
    #[arg(value_parser = clap::value_parser!(i32).range(1..))]
    pub(super) stop_with_parent: Option<Option<i32>>,

    /// Keep running for this long after a request to stop, while a load balancer drains
    #[arg(long, value_name = "D", value_parser = values::duration, allow_hyphen_values = true)]
    stop_delay: Option<Duration>,

    /// After KILL, wait this long before naming the survivors and exiting 125
    #[arg(long, value_name = "D", value_parser = values::positive_duration)]
    #[arg(allow_hyphen_values = true, default_value = "10s")]
    kill_wait: Duration,
}

impl Default for StopOptions {
    fn default() -> Self {
        let StopPolicy {
            grace, kill_wait, ..
        } = StopPolicy::default();
        let (timeout, stop_on, stop_file, stop_with_parent, stop_delay) = Default::default();
        let grace = grace.unwrap_or_default();
        Self {
            timeout,
            grace,
            signal: None,
            stop_on,
            stop_file,
            stop_with_parent,
            stop_delay,
            kill_wait,
        }
    }
}

impl StopOptions {
    /// Starts a specification, which the other groups of options then add to.
    pub(super) fn into_spec(self, workload: Workload, evidence: EvidenceOptions) -> Result<Spec> {
        let policy = StopPolicy {
            timeout: self.timeout.unwrap_or_default().0,
            stop_delay: self.stop_delay.unwrap_or_default(),
            signal: self.signal.unwrap_or(Signal::TERM),
            grace: Some(self.grace),
            kill_wait: self.kill_wait,
            ..StopPolicy::default()
        };
        let routing = Routing::new(policy.signal, &self.stop_on);
        let mut spec = Spec::new(workload, policy, routing, evidence.into());
        spec.is_stop_signal_given = self.signal.is_some();
        spec.triggers.stop_file = self.stop_file;
        if let Some(given_pid) = self.stop_with_parent {
            spec.triggers.parent = Some(parent_to_watch(given_pid)?);
        }
        Ok(spec)
    }
}

fn parent_to_watch(given_pid: Option<i32>) -> Result<Pid> {
    let parent = match given_pid {
        Some(pid) => Pid::from_raw(pid),
        None => getppid(),
    };
    match parent {
        Some(parent) => Ok(parent),
        None => refuse!(
            "--stop-with-parent cannot see a caller outside this PID namespace; use --stop-file"
        ),
    }
}

fn catchable_signal(text: &str) -> Result<Signal, String> {
    let signal = text.parse::<Signal>().map_err(|error| error.to_string())?;
    if !signal.is_catchable() {
        return Err(format!(
            "no process can catch {signal}; name another signal"
        ));
    }
    Ok(signal)
}

// These options say how one command's tree is supervised, so `hold` does not have them.
#[derive(Args, Debug, PartialEq)]
#[command(next_help_heading = "The command's tree")]
pub(super) struct TreeOptions {
    /// Signal the whole tree at once, or the main process first and the rest when it has exited
    #[arg(long, value_name = "ORDER", default_value = "all")]
    stop_order: OrderName,

    /// What becomes of the other processes when the main one exits by itself; `keep`, for `exec`,
    /// makes them a job
    #[arg(long, value_name = "WHAT", default_value = "stop")]
    leftovers: LeftoversName,

    /// From the stop signal to KILL, for leftovers; at most the grace
    #[arg(long, value_name = "D", value_parser = values::duration, allow_hyphen_values = true)]
    #[arg(default_value = "1s")]
    leftover_grace: Duration,

    /// Stop when it has only waited for its input or terminal for this long, and exit 124
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    input_timeout: Option<Limit>,

    /// Before a stop for a deadline or a limit, examine it for at most this long; 0 not to
    #[arg(long, value_name = "D", value_parser = diagnosis_time, allow_hyphen_values = true)]
    #[arg(default_value = "50ms")]
    diagnosis_time: Duration,

    /// After a deadline, exit as the command did and not with 124
    #[arg(long)]
    preserve_status: bool,

    /// Print a line on stderr this often
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    heartbeat: Option<Limit>,
}

fn diagnosis_time(text: &str) -> Result<Duration, String> {
    let time = values::duration(text).map_err(|error| error.to_string())?;
    if time > MAX_DIAGNOSIS_TIME {
        return Err("too long; the limit is 1s".into());
    }
    Ok(time)
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
enum OrderName {
    #[default]
    All,
    MainFirst,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
enum LeftoversName {
    #[default]
    Stop,
    Wait,
    Keep,
}

impl Default for TreeOptions {
    fn default() -> Self {
        let (stop_order, leftovers, preserve_status, heartbeat) = Default::default();
        Self {
            stop_order,
            leftovers,
            leftover_grace: StopPolicy::default().leftover_grace,
            input_timeout: None,
            diagnosis_time: StopPolicy::default().diagnosis_time,
            preserve_status,
            heartbeat,
        }
    }
}

impl TreeOptions {
    pub(super) fn apply_to(&self, policy: &mut StopPolicy) {
        policy.order = match self.stop_order {
            OrderName::All => StopOrder::All,
            OrderName::MainFirst => StopOrder::MainFirst,
        };
        policy.leftovers = match self.leftovers {
            LeftoversName::Stop => Leftovers::Stop,
            LeftoversName::Wait => Leftovers::Wait,
            LeftoversName::Keep => Leftovers::Keep,
        };
        policy.heartbeat = self.heartbeat.unwrap_or_default().0;
        policy.input_timeout = self.input_timeout.unwrap_or_default().0;
        policy.diagnosis_time = self.diagnosis_time;
        policy.leftover_grace = self.leftover_grace;
        policy.preserve_status = self.preserve_status;
    }
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Evidence")]
pub(super) struct EvidenceOptions {
    /// Write one JSON object about the run, once its tree is gone
    #[arg(long, value_name = "PATH")]
    pub(super) report: Option<PathBuf>,

    /// Append a JSON line for each step as it happens
    #[arg(long, value_name = "PATH")]
    pub(super) events: Option<PathBuf>,

    /// Show those steps on stderr
    #[arg(short, long)]
    verbose: bool,

    /// At the end, say what a hung command was waiting for, and what the sandbox or a limit denied
    #[arg(long)]
    explain: bool,

    /// Print no warnings, no explanation, and no message when the stop file already exists
    #[arg(short, long, overrides_with = "verbose")]
    pub(super) quiet: bool,
}

impl From<EvidenceOptions> for EvidenceSpec {
    fn from(options: EvidenceOptions) -> Self {
        let explanation = match (options.explain, options.quiet) {
            (_, true) => Explanation::Silent,
            (true, false) => Explanation::Full,
            (false, false) => Explanation::LineAtTerminal,
        };
        Self {
            explanation,
            records_denials: options.explain,
            report: options.report,
            events: options.events,
            verbose: options.verbose,
            quiet: options.quiet,
            observer: None,
        }
    }
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Output (which otherwise passes straight through)")]
pub(super) struct OutputOptions {
    /// Stop after this long without output, and exit 124
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    pub(super) idle_timeout: Option<Limit>,

    /// Of each stream, keep only the first and the last half of this size
    #[arg(long, value_name = "SIZE", value_parser = output_cap, allow_hyphen_values = true)]
    pub(super) max_output: Option<usize>,

    /// Give the command a new pseudo-terminal, whose output goes to stdout
    #[arg(long)]
    tty: bool,
}

pub(super) fn output_cap(text: &str) -> Result<usize, String> {
    let size = values::size(text).map_err(|error| error.to_string())?;
    match usize::try_from(size) {
        Ok(size) if size <= MAX_OUTPUT_CAP => Ok(size),
        _ => Err("too large; the limit is 1G".into()),
    }
}

impl OutputOptions {
    pub(super) fn apply_to(&self, spec: &mut Spec) {
        spec.policy.idle_timeout = self.idle_timeout.unwrap_or_default().0;
        spec.output = OutputPolicy {
            cap: self.max_output,
            tty: self.tty,
        };
    }
}
