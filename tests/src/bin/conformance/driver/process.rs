//! Drives a plain child process as a service manager would. It sends TERM to that process alone, or
//! KILL when the delete is forced.

use std::collections::HashMap;
use std::os::unix::process::ExitStatusExt;
use std::process::Command;
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Context, Result};
use rustix::process::{Pid, Signal, kill_process};

use super::{Driver, Sandbox};
use crate::client::Client;
use crate::deadline::Deadline;
use crate::process_scan;

/// The child processes that stand in for sandboxes, by name.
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
        let mut children = self.children();
        let child = children
            .get_mut(&sandbox.name)
            .context("there is no such process")?;
        act(child)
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
        // The environment is empty as in a container, so that none of our variables changes a
        // default.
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
        match status.signal() {
            Some(signal) => Ok(128 + signal),
            None => status.code().context("the process has no exit status"),
        }
    }

    fn force_delete(&self, sandbox: &Sandbox, _: Deadline) -> Result<()> {
        let child = self.children().remove(&sandbox.name);
        // Dropping a client kills and reaps it.
        drop(child);
        Ok(())
    }

    fn get(&self, sandbox: &Sandbox, _: Deadline) -> Result<bool> {
        Ok(self.children().contains_key(&sandbox.name))
    }

    fn list(&self, _: Deadline) -> Result<Vec<String>> {
        Ok(self.children().keys().cloned().collect())
    }

    fn exit_details(&self, sandbox: &Sandbox) -> Result<Option<String>> {
        self.with_child(sandbox, |child| {
            Ok(child
                .status()?
                .map(|status| format!("{status}: {}", child.stderr())))
        })
    }

    /// Also kills the processes that a bad init leaves behind, since no container ends them here.
    fn remove(&self, sandbox: &Sandbox) -> Result<()> {
        let deadline = Deadline::uninterruptible();
        self.force_delete(sandbox, deadline)?;
        deadline.wait_until("the orphans to die", || {
            let orphans = process_scan::members(sandbox);
            for orphan in &orphans {
                // The orphan may have exited since the scan.
                let _ = signal(orphan.pid, Signal::KILL);
            }
            Ok(orphans.is_empty())
        })
    }
}

fn signal(pid: i32, signal: Signal) -> Result<()> {
    let pid = Pid::from_raw(pid).context("not a PID")?;
    Ok(kill_process(pid, signal)?)
}
