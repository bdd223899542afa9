//! Takes one sandbox through its life: create, wait until it is ready, delete, collect the evidence, clean up.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::census;
use crate::client::Client;
use crate::deadline::{Deadline, Late};
use crate::driver::{Driver, Sandbox};
use crate::evidence::Evidence;
use crate::programs::Programs;
use crate::results::Outcome;
use crate::scenario::{Kind, MAIN, Plan, Scenario, Stage};
use crate::verdict;

/// How often the platform is asked whether a sandbox that is not yet ready has died.
const CHECK_UP: Duration = Duration::from_secs(2);

/// What all trials of a run share.
pub struct Bench<'a> {
    pub driver: &'a dyn Driver,
    pub programs: &'a Programs,
    pub id: &'a str,
    pub scratch: &'a Path,
    pub deadline: Duration,
}

impl Bench<'_> {
    pub fn try_out(&self, scenario: &Scenario) -> Outcome {
        // The extension keeps one folder's path from being the start of another's.
        let folder = self
            .scratch
            .join(scenario.name)
            .with_extension("d")
            .display()
            .to_string();
        let name = format!("{}-{}", self.id, scenario.name);
        let stage = Stage {
            programs: self.programs,
            has_containers: self.driver.has_containers(),
            name,
            folder,
        };
        let plan = match stage.plan(scenario.kind) {
            Ok(plan) => plan,
            Err(reason) => return Outcome::skipped(scenario, reason),
        };
        let evidence = self.observe(&plan);
        let removal = self
            .remove(&plan.sandbox)
            .context("cannot remove the sandbox");
        match evidence.and_then(|evidence| removal.map(|()| evidence)) {
            Ok(evidence) => Outcome::judged(scenario, verdict::faults(&plan, &evidence), evidence),
            Err(error) => Outcome::error(scenario, &error),
        }
    }

    fn remove(&self, sandbox: &Sandbox) -> Result<()> {
        self.driver.remove(sandbox)?;
        Deadline::uninterruptible().wait_until("its processes to end", || {
            Ok(census::members(sandbox).is_empty())
        })
    }

    fn observe(&self, plan: &Plan) -> Result<Evidence> {
        let _attached = self.start(plan)?;
        let mut evidence = Evidence::begin();
        match self.delete(plan, &mut evidence) {
            Ok(()) => evidence.seconds = Some(evidence.elapsed()),
            Err(error) => {
                evidence.overdue = Some(error.downcast::<Late>()?.to_string());
                evidence.alive = census::members(&plan.sandbox)
                    .into_iter()
                    .map(|member| member.name)
                    .collect();
                evidence.note("deadline_passed");
            }
        }
        evidence.collect(plan)?;
        Ok(evidence)
    }

    /// Returns when every workload is ready, with the clients of those that were exec'd.
    fn start(&self, plan: &Plan) -> Result<Vec<Client>> {
        let Plan {
            sandbox, workloads, ..
        } = plan;
        let file = |name, extension| {
            Path::new(&sandbox.folder)
                .join(name)
                .with_extension(extension)
        };
        fs::create_dir(&sandbox.folder)?;
        self.driver.create(sandbox)?;
        self.await_ready(sandbox, || match plan.kind {
            Kind::Hold => fs::read_to_string(file(MAIN, "jsonl"))
                .is_ok_and(|log| log.contains(r#":"boundary""#)),
            _ => file(MAIN, "ready").exists(),
        })?;

        let mut clients = Vec::new();
        for (guest, &name) in sandbox.guests.iter().zip(workloads.iter().skip(1)) {
            let mut client = Client::start(&mut self.driver.exec(sandbox, guest))?;
            Deadline::patient().wait_until(&format!("{name} to be ready"), || {
                ensure!(
                    client.status()?.is_none(),
                    "{name} ended before it was ready: {}",
                    client.stderr().trim()
                );
                Ok(file(name, "ready").exists())
            })?;
            clients.push(client);
        }

        // Absence proves something only to an observer that can see presence.
        let deadline = Deadline::patient();
        ensure!(
            self.driver.get(sandbox, deadline)?,
            "get does not find the running sandbox"
        );
        ensure!(
            self.driver.list(deadline)?.contains(&sandbox.name),
            "list does not show the running sandbox"
        );
        ensure!(
            !census::members(sandbox).is_empty(),
            "/proc does not show the sandbox; run this on its machine"
        );
        Ok(clients)
    }

    fn await_ready(&self, sandbox: &Sandbox, is_ready: impl Fn() -> bool) -> Result<()> {
        let mut checked = Instant::now();
        Deadline::patient().wait_until("the readiness marker", || {
            if checked.elapsed() > CHECK_UP {
                if let Some(end) = self.driver.post_mortem(sandbox)? {
                    bail!("the sandbox ended before it was ready (an image runs only static programs): {}", end.trim());
                }
                checked = Instant::now();
            }
            Ok(is_ready())
        })
    }

    /// Everything here shares one deadline, which starts before the platform hears of the delete.
    fn delete(&self, plan: &Plan, evidence: &mut Evidence) -> Result<()> {
        let (driver, sandbox, deadline) =
            (self.driver, &plan.sandbox, Deadline::after(self.deadline));
        evidence.note("delete_called");
        match plan.kind {
            Kind::Forced => driver.force_delete(sandbox, deadline)?,
            _ => evidence.exit_status = Some(driver.delete(sandbox, deadline)?),
        }
        evidence.note("delete_returned");
        deadline.wait_until("absence from get", || Ok(!driver.get(sandbox, deadline)?))?;
        deadline.wait_until("absence from list", || {
            Ok(!driver.list(deadline)?.contains(&sandbox.name))
        })?;
        evidence.note("absent");
        deadline.wait_until("its processes to end", || {
            Ok(census::members(sandbox).is_empty())
        })?;
        evidence.note("no_process_left");
        Ok(())
    }
}
