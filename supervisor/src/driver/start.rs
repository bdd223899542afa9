//! Prepares the supervisor process and starts its command.

use boundary_sys::error::Step;
use rustix::process::{getpid, set_child_subreaper, setsid};

use super::supervisor::Supervisor;
use crate::descriptors::Descriptors;
use crate::message::FinalReport;
use crate::output::log::{self, JobLog};
use crate::output::{OutputPolicy, Relay};
use crate::tree::hang_up::HangUp;
use crate::tree::proc;
use crate::workload::{Builtin, Group, RootTerminals, StartFailure, Workload};

impl Supervisor<'_> {
    pub(super) fn start(
        &mut self,
        mut workload: Workload,
        builtin: Option<Builtin>,
        mut descriptors: Descriptors,
        output: OutputPolicy,
    ) -> Result<(), StartFailure> {
        set_child_subreaper(Some(getpid())).step("become a subreaper")?;
        if output.tty {
            // Outside the caller's session, job control does not keep us from its terminal.
            let _ = setsid();
            workload.group = Group::Terminal;
            if let Some(job) = self.job.as_ref().filter(|job| job.is_detached) {
                let input = log::create_input(&job.log_folder, job.id)?;
                descriptors.insert(0, input.try_clone().step("copy the job's input")?);
                self.job_input = Some(input);
            }
        }
        let needs_relay = output != OutputPolicy::default()
            || self.policy.idle_timeout.is_some()
            || self.job.is_some();
        if needs_relay {
            let may_keep_leftovers = self.job.as_ref().is_some_and(|job| !job.is_detached);
            let relay = Relay::interpose(output, may_keep_leftovers, &mut descriptors)?;
            self.relay = Some(relay);
        }
        // The log is created first, so that nothing has run if that fails.
        let detached = match self.job.take_if(|job| job.is_detached) {
            Some(job) => Some((job.id, JobLog::create(job.log_folder, job.id)?)),
            None => None,
        };

        self.hooks.prepare(&workload, &mut descriptors)?;
        if builtin.is_some() {
            self.hooks.prepare_builtin()?;
        }
        if let Some(user) = &workload.user
            && !output.tty
        {
            self.given_terminals = RootTerminals::find(&descriptors);
            self.given_terminals.give_to(user);
        }
        let spawned = match builtin {
            Some(builtin) => {
                workload.group = Group::Session;
                let child = workload.spawn_builtin(builtin, descriptors, self.hooks);
                child.map(|child| (child, None))
            }
            None => workload.spawn(descriptors, self.hooks),
        };
        self.hooks.entered();
        let (main, group) = spawned?;
        self.tree_control.main = Some(main);
        self.tree_control.own_group = group;
        if output.tty {
            self.tree_control.hang_up = proc::translate(main).map(HangUp::new);
        }
        if let Some(program) = workload.argv.first() {
            let (program, pid) = (program.to_string_lossy(), main.as_raw_nonzero());
            let event_log = &mut self.evidence.event_log;
            event_log.started(format_args!("{program:?} as pid {pid}"));
        }

        if let Some((id, log)) = detached {
            self.evidence.report.job = Some(id);
            // No layer may write this report, because the file is meant for the job's last one.
            let first_report = FinalReport {
                is_recorded: true,
                ..self.evidence.report.clone().into()
            };
            self.become_job(log, first_report);
        }
        Ok(())
    }
}
