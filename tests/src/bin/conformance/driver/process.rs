//! A plain child process, stopped as a service manager would: TERM to it alone, or KILL when forced.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::{Driver, Sandbox};
use crate::census;
use crate::client::Client;
use crate::deadline::Deadline;

#[derive(Default)]
pub struct Processes {
    children: Mutex<HashMap<String, Client>>,
}

impl Processes {
    fn children(&self) -> MutexGuard<'_, HashMap<String, Client>> {
        self.children.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn with_child<T>(
        &self,
        sandbox: &Sandbox,
        act: impl FnOnce(&mut Client) -> Result<T>,
    ) -> Result<T> {
        act(self
            .children()
            .get_mut(&sandbox.name)
            .context("there is no such process")?)
    }
}

impl Driver for Processes {
    fn has_containers(&self) -> bool {
        false
    }

    fn create(&self, sandbox: &Sandbox) -> Result<()> {
        let child = Client::start(&mut self.exec(sandbox, &sandbox.command))?;
        self.children().insert(sandbox.name.clone(), child);
        Ok(())
    }

    fn exec(&self, sandbox: &Sandbox, words: &[String]) -> Command {
        let mut command = Command::new(&words[0]);
        // As in a container, no variable of ours changes a default.
        command
            .args(&words[1..])
            .env_clear()
            .current_dir(&sandbox.folder);
        command
    }

    fn delete(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<i32> {
        self.with_child(sandbox, |child| match child.status()? {
            None => signal(child.pid().cast_signed(), Signal::TERM),
            Some(_) => Ok(()),
        })?;
        let status = deadline.wait_for("the process to exit", || {
            self.with_child(sandbox, Client::status)
        })?;
        self.children().remove(&sandbox.name);
        status
            .code()
            .or(status.signal().map(|signal| 128 + signal))
            .context("the process has no exit status")
    }

    fn force_delete(&self, sandbox: &Sandbox, _: Deadline) -> Result<()> {
        let child = self.children().remove(&sandbox.name);
        drop(child);
        Ok(())
    }

    fn get(&self, sandbox: &Sandbox, _: Deadline) -> Result<bool> {
        Ok(self.children().contains_key(&sandbox.name))
    }

    fn list(&self, _: Deadline) -> Result<Vec<String>> {
        Ok(self.children().keys().cloned().collect())
    }

    fn post_mortem(&self, sandbox: &Sandbox) -> Result<Option<String>> {
        self.with_child(sandbox, |child| {
            Ok(child
                .status()?
                .map(|status| format!("{status}: {}", child.stderr())))
        })
    }

    /// No container ends what a bad init leaves behind here.
    fn remove(&self, sandbox: &Sandbox) -> Result<()> {
        let deadline = Deadline::uninterruptible();
        self.force_delete(sandbox, deadline)?;
        deadline.wait_until("the orphans to die", || {
            let orphans = census::members(sandbox);
            orphans
                .iter()
                .for_each(|orphan| drop(signal(orphan.pid, Signal::KILL)));
            Ok(orphans.is_empty())
        })
    }
}

fn signal(pid: i32, signal: Signal) -> Result<()> {
    Ok(kill_process(
        Pid::from_raw(pid).context("not a PID")?,
        signal,
    )?)
}
