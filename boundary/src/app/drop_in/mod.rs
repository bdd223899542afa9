//! Standing in for tini, dumb-init and timeout.
//!
//! Each is a pure translation: from that tool's command line to a [`Spec`], and from the report to that tool's
//! exit status. None makes a namespace, so the command can still use `sudo` and signal other processes.

mod dumb_init;
mod init;
mod interval;
#[cfg(test)]
mod tests;
mod timeout;
mod tini;

use std::ffi::{CString, OsStr, OsString};
use std::io::Write;
use std::path::Path;
use std::rc::Rc;

use boundary_report::{Containment, Exit, Report};
use boundary_supervisor::event_log::EventObserver;
use boundary_supervisor::policy::StopPolicy;
use boundary_supervisor::workload::{Workload, value_of};
use boundary_sys::process::environment;
use rustix::process::getpid;

use self::dumb_init::DumbInit;
use self::timeout::Timeout;
use self::tini::Tini;
use crate::app::output::print;
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::launcher;
use crate::spec::{EvidencePaths, Routing, Spec};

/// What follows a tool's name in its `--version`.
const VERSION: &str = concat!("(boundary) ", env!("CARGO_PKG_VERSION"));

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum DropIn {
    Tini,
    DumbInit,
    Timeout,
}

impl DropIn {
    /// Recognizes a link with a tool's name, and `boundary as NAME`, whose first two words it removes.
    pub fn invoked_by(arguments: &mut Vec<OsString>) -> Result<Option<Self>> {
        let linked = arguments
            .first()
            .and_then(|program| Self::named(Path::new(program).file_name()?));
        if linked.is_some() || arguments.get(1).is_none_or(|word| word != "as") {
            return Ok(linked);
        }
        arguments.drain(..2);
        const NAMES: &str = "tini, docker-init, dumb-init or timeout";
        match arguments.first().map(|name| (name, Self::named(name))) {
            Some((_, Some(drop_in))) => Ok(Some(drop_in)),
            Some((name, None)) if name != "--help" && name != "-h" => {
                refuse!("cannot stand in for {name:?}; write `boundary as NAME` with {NAMES}")
            }
            _ => refuse!(
                "`boundary as` needs a name: {NAMES}; `boundary as NAME --help` lists that tool's flags"
            ),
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

    pub fn execute(self, arguments: Vec<OsString>, caller: Caller) -> Result<Exit> {
        match self {
            Self::Tini => stand_in::<Tini>(&arguments, caller),
            Self::DumbInit => stand_in::<DumbInit>(&arguments, caller),
            Self::Timeout => stand_in::<Timeout>(&arguments, caller),
        }
    }

    /// The command and the policy that a command line comes to, with nothing done.
    #[cfg(feature = "fuzzing")]
    pub fn understand(
        self,
        words: &[OsString],
        environment: &[CString],
    ) -> Result<(Vec<OsString>, StopPolicy), clap::Error> {
        fn gist(tool: impl Tool) -> (Vec<OsString>, StopPolicy) {
            (
                tool.command().to_vec(),
                tool.translate(Containment::Subreaper).policy,
            )
        }
        match self {
            Self::Tini => Tini::parse(words, environment).map(gist),
            Self::DumbInit => DumbInit::parse(words, environment).map(gist),
            Self::Timeout => Timeout::parse(words, environment).map(gist),
        }
    }
}

/// One tool's command line, understood.
trait Tool: Sized {
    const NAME: &str;
    /// The exit status for bad usage.
    const BAD_USAGE: u8;

    /// Depends on its arguments alone. As in clap, a request for help is an `Err`.
    fn parse(arguments: &[OsString], environment: &[CString]) -> Result<Self, clap::Error>;

    fn command(&self) -> &[OsString];

    /// Does to this process and to the workload what the tool does before its command runs.
    fn prepare(&self, workload: &mut Workload) -> Result<()>;

    fn translate(&self, containment: Containment) -> Translation;

    fn exit(&self, report: &Report) -> Exit;
}

/// The parts of a [`Spec`] in which the tools differ.
struct Translation {
    policy: StopPolicy,
    routing: Routing,
    observer: Option<Rc<dyn EventObserver>>,
}

fn stand_in<T: Tool>(arguments: &[OsString], caller: Caller) -> Result<Exit> {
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
    let Translation {
        policy,
        routing,
        observer,
    } = tool.translate(containment);
    let evidence = EvidencePaths {
        observer,
        ..EvidencePaths::default()
    };
    let mut spec = Spec::new(
        workload,
        StopPolicy {
            preserve_status: true,
            ..policy
        },
        routing,
        evidence,
    );
    spec.containment = Some(containment);
    Ok(tool.exit(&launcher::run(spec, caller)?))
}

fn variable<'a>(environment: &'a [CString], name: &str) -> Option<&'a [u8]> {
    environment
        .iter()
        .find_map(|entry| value_of(entry, name.as_bytes()))
}
