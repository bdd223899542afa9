//! `boundary run`

use std::ffi::OsString;

use boundary_supervisor::policy::Leftovers;
use boundary_supervisor::report::Exit;
use clap::Args;

use super::enclosure::Enclosure;
use super::options::{Output, Recording, Stopping, Supervising};
use crate::caller::Caller;
use crate::error::{Result, refuse};
use crate::launcher;

pub const AFTER_HELP: &str = "\
A duration D is like 30, 1.5, 500ms, 2m or 1h30m. A signal SIG is like TERM, SIGTERM, 15 or RTMIN+3.
A SIZE is like 4096, 512M or 1.5GiB, in powers of 1024.

Exit status:
  the command's own, or death by the signal that ended it
  124       a deadline began the stop
  125       boundary itself failed, or a process outlived KILL
  137       --memory was exceeded
  126, 127  the command could not be run, or was not found

Examples:
  boundary run --timeout 10m -- cargo test
  boundary run --sandbox --memory 4G -- make
  boundary run --stop-file job.stop --report job.json -- ./job.sh     stop it with: touch job.stop
  boundary run --stop-order main-first --grace 25s -- gunicorn app:app
  boundary run -v --timeout 1s -- sh -c 'setsid sleep 60 & sleep 60'  watch a stop, step by step";

#[derive(Args, Debug, Default, PartialEq)]
pub struct Run {
    /// The command and its arguments
    #[arg(required = true, trailing_var_arg = true)]
    pub command: Vec<OsString>,
    #[command(flatten)]
    pub stopping: Stopping,
    #[command(flatten)]
    supervising: Supervising,
    #[command(flatten)]
    pub output: Output,
    #[command(flatten)]
    pub recording: Recording,
    #[command(flatten)]
    pub enclosure: Enclosure,
}

impl Run {
    pub fn execute(self, caller: Caller) -> Result<Exit> {
        let mut spec = self.stopping.spec(caller.workload(self.command), self.recording)?;
        self.supervising.refine(&mut spec.policy);
        if spec.policy.leftovers == Leftovers::Keep {
            refuse!(
                "nothing outlives `run`; use --leftovers wait, or `boundary exec --leftovers keep` in a live boundary"
            );
        }
        self.output.refine(&mut spec);
        self.enclosure.refine(&mut spec, &caller.descriptors)?;
        Ok(launcher::run(spec, caller)?.launcher_exit())
    }
}
