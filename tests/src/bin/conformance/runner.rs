//! Runs one scenario. It creates the sandbox, waits until it is ready, deletes it, collects the
//! evidence and cleans up.

use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};

use crate::client::Client;
use crate::deadline::{Deadline, TimedOut};
use crate::driver::{Driver, Sandbox};
use crate::evidence::Evidence;
use crate::process_scan;
use crate::programs::Programs;
use crate::results::Outcome;
use crate::scenario::{Kind, MAIN, Plan, Planner, Scenario};
use crate::verdict;

/// How often the platform is asked whether a sandbox that is not yet ready has died.
const EXIT_CHECK_INTERVAL: Duration = Duration::from_secs(2);

/// Runs scenarios, and holds what they all share.
pub struct Runner<'a> {
    pub driver: &'a dyn Driver,
    pub programs: &'a Programs,
    pub id: &'a str,
    pub scratch: &'a Path,
    pub deadline: Duration,
}

impl Runner<'_> {
    /// Runs the scenario and removes its sandbox, whatever the outcome.
    pub fn run(&self, scenario: &Scenario) -> Outcome {
        // The extension keeps one folder's path from being the start of another's.
        let folder = self
            .scratch
            .join(scenario.name)
            .with_extension("d")
            .display()
            .to_string();
        let name = format!("{}-{}", self.id, scenario.name);
        let planner = Planner {
            programs: self.programs,
            has_containers: self.driver.has_containers(),
            name,
            folder,
        };
        let plan = match planner.plan(scenario.kind) {
            Ok(plan) => plan,
            Err(reason) => return Outcome::skipped(scenario, reason),
        };
        let evidence = self.observe(&plan);
        let removal = self
            .remove(&plan.sandbox)
            .context("cannot remove the sandbox");
        match (evidence, removal) {
            (Ok(evidence), Ok(())) => {
                Outcome::judged(scenario, verdict::faults(&plan, &evidence), evidence)
            }
            (Err(error), _) | (_, Err(error)) => Outcome::error(scenario, &error),
        }
    }

    fn remove(&self, sandbox: &Sandbox) -> Result<()> {
        self.driver.remove(sandbox)?;
        Deadline::uninterruptible().wait_until("its processes to end", || {
            Ok(process_scan::members(sandbox).is_empty())
        })
    }

    /// Starts and deletes the sandbox. A missed deadline is evidence, and any other failure is an
    /// error.
    fn observe(&self, plan: &Plan) -> Result<Evidence> {
        // Dropping the exec clients would kill them, so they are kept until the delete is over.
        let _exec_clients = self.start(plan)?;
        let mut evidence = Evidence::begin();
        match self.delete(plan, &mut evidence) {
            Ok(()) => evidence.seconds = Some(evidence.elapsed()),
            Err(error) => {
                evidence.overdue = Some(error.downcast::<TimedOut>()?.to_string());
                evidence.alive = process_scan::members(&plan.sandbox)
                    .into_iter()
                    .map(|member| member.name)
                    .collect();
                evidence.record_platform_step("deadline_passed");
            }
        }
        evidence.collect(plan)?;
        Ok(evidence)
    }

    /// Starts the sandbox and waits until every workload is ready. Returns the clients of the
    /// workloads that were exec'd.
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
        for (command, &name) in sandbox.exec_commands.iter().zip(workloads.iter().skip(1)) {
            let mut client = Client::start(&mut self.driver.exec(sandbox, command))?;
            Deadline::generous().wait_until(&format!("{name} to be ready"), || {
                ensure!(
                    client.status()?.is_none(),
                    "{name} ended before it was ready: {}",
                    client.stderr().trim()
                );
                Ok(file(name, "ready").exists())
            })?;
            clients.push(client);
        }

        // The sandbox's absence later proves something only if each check can see it now.
        let deadline = Deadline::generous();
        ensure!(
            self.driver.get(sandbox, deadline)?,
            "get does not find the running sandbox"
        );
        ensure!(
            self.driver.list(deadline)?.contains(&sandbox.name),
            "list does not show the running sandbox"
        );
        ensure!(
            !process_scan::members(sandbox).is_empty(),
            "/proc does not show the sandbox; run this on its machine"
        );
        Ok(clients)
    }

    fn await_ready(&self, sandbox: &Sandbox, is_ready: impl Fn() -> bool) -> Result<()> {
        let mut checked = Instant::now();
        Deadline::generous().wait_until("the readiness marker", || {
            if checked.elapsed() > EXIT_CHECK_INTERVAL {
                if let Some(end) = self.driver.exit_details(sandbox)? {
                    bail!(
                        "the sandbox ended before it was ready \
                         (an image runs only static programs): {}",
                        end.trim()
                    );
                }
                checked = Instant::now();
            }
            Ok(is_ready())
        })
    }

    /// Deletes the sandbox and waits until it is gone. All the steps share one deadline, which
    /// starts before the platform hears of the delete.
    fn delete(&self, plan: &Plan, evidence: &mut Evidence) -> Result<()> {
        let driver = self.driver;
        let sandbox = &plan.sandbox;
        let deadline = Deadline::after(self.deadline);
        evidence.record_platform_step("delete_called");
        match plan.kind {
            Kind::Forced => driver.force_delete(sandbox, deadline)?,
            _ => evidence.exit_status = Some(driver.delete(sandbox, deadline)?),
        }
        evidence.record_platform_step("delete_returned");
        deadline.wait_until("absence from get", || Ok(!driver.get(sandbox, deadline)?))?;
        deadline.wait_until("absence from list", || {
            Ok(!driver.list(deadline)?.contains(&sandbox.name))
        })?;
        evidence.record_platform_step("absent");
        deadline.wait_until("its processes to end", || {
            Ok(process_scan::members(sandbox).is_empty())
        })?;
        evidence.record_platform_step("no_process_left");
        Ok(())
    }
}
