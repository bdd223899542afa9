//! Lets the program replace tini, dumb-init and timeout.
//!
//! Each drop-in is a pure translation: from that tool's command line to a [`Spec`], and from the
//! report to that tool's exit status. None makes a namespace, so the command can still use `sudo`
//! and signal other processes.

mod dumb_init;
mod init;
mod interval;
#[cfg(test)]
mod tests;
mod timeout;
mod tini;
mod tool;

use std::ffi::{OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::time::Duration;

use boundary_report::{Containment, Exit};
use boundary_supervisor::policy::StopPolicy;
use boundary_sys::process::environment;
use rustix::process::getpid;

use self::dumb_init::DumbInit;
use self::timeout::Timeout;
use self::tini::Tini;
use self::tool::Tool;
use crate::app::output::print;
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::launcher;
use crate::spec::{EvidenceSpec, Spec};

/// A tool that the program can replace.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum DropIn {
    Tini,
    DumbInit,
    Timeout,
}

impl DropIn {
    /// Returns the tool that the program was invoked as, through a link with the tool's name or
    /// with `boundary as NAME`. In the second case it removes the first two arguments.
    pub(super) fn detect(arguments: &mut Vec<OsString>) -> Result<Option<Self>> {
        const NAMES: &str = "tini, docker-init, dumb-init or timeout";

        if let Some(program) = arguments.first()
            && let Some(name) = Path::new(program).file_name()
            && let Some(drop_in) = Self::named(name)
        {
            return Ok(Some(drop_in));
        }
        if arguments.get(1).is_none_or(|word| word != "as") {
            return Ok(None);
        }
        // The main command line has the help of `as` itself.
        if arguments
            .get(2)
            .is_some_and(|word| word == "--help" || word == "-h")
        {
            return Ok(None);
        }
        arguments.drain(..2);
        let Some(name) = arguments.first() else {
            refuse!(
                "`boundary as` needs a name: {NAMES}; `boundary as NAME --help` lists that tool's \
                 flags"
            );
        };
        match Self::named(name) {
            Some(drop_in) => Ok(Some(drop_in)),
            None => refuse!("cannot stand in for {name:?}; write `boundary as NAME` with {NAMES}"),
        }
    }

    fn named(name: &OsStr) -> Option<Self> {
        match name.to_str()? {
            "tini" | "tini-static" | "docker-init" => Some(Self::Tini),
            "dumb-init" => Some(Self::DumbInit),
            "timeout" => Some(Self::Timeout),
            _ => None,
        }
    }

    #[inline(never)] // This keeps its large frame off the stack of a plain run.
    pub(super) fn execute(self, arguments: Vec<OsString>, caller: Caller) -> Result<Exit> {
        match self {
            Self::Tini => run_as::<Tini>(&arguments, caller),
            Self::DumbInit => run_as::<DumbInit>(&arguments, caller),
            Self::Timeout => run_as::<Timeout>(&arguments, caller),
        }
    }

    /// Returns the command and the policy that a command line gives, and runs nothing.
    #[cfg(feature = "fuzzing")]
    pub(super) fn dry_run(
        self,
        words: &[OsString],
        environment: &[std::ffi::CString],
    ) -> Result<(Vec<OsString>, StopPolicy), clap::Error> {
        fn command_and_policy(tool: impl Tool) -> (Vec<OsString>, StopPolicy) {
            (
                tool.command().to_vec(),
                tool.translate(Containment::Subreaper).policy,
            )
        }
        match self {
            Self::Tini => Tini::parse(words, environment).map(command_and_policy),
            Self::DumbInit => DumbInit::parse(words, environment).map(command_and_policy),
            Self::Timeout => Timeout::parse(words, environment).map(command_and_policy),
        }
    }
}

/// Runs a command line as the tool `T` would.
fn run_as<T: Tool>(arguments: &[OsString], caller: Caller) -> Result<Exit> {
    let tool = match T::parse(arguments, &environment()) {
        Ok(tool) => tool,
        Err(usage) if usage.use_stderr() => {
            caller.signals.restore();
            let message = usage.to_string().replacen("error", T::NAME, 1);
            let _ = writeln!(std::io::stderr(), "{}", message.trim_end());
            return Ok(Exit::Code(T::BAD_USAGE));
        }
        Err(answer) => {
            return print(answer.to_string().trim_start_matches("error: "), &caller);
        }
    };
    let mut workload = caller.workload(tool.command().to_vec());
    tool.prepare(&mut workload)?;
    let containment = if getpid().is_init() {
        Containment::Init
    } else {
        Containment::Subreaper
    };
    let translation = tool.translate(containment);
    let policy = StopPolicy {
        preserve_status: true,
        ..translation.policy
    };
    let evidence = EvidenceSpec {
        observer: translation.observer,
        ..EvidenceSpec::default()
    };
    let mut spec = Spec::new(workload, policy, translation.routing, evidence);
    spec.containment = Some(containment);
    // A drop-in has no report, and prints only what its original does.
    spec.policy.diagnosis_time = Duration::ZERO;
    let report = launcher::run(spec, caller, None)?;
    Ok(tool.exit_status(&report))
}
