//! Defines the driver, which performs one platform's ordinary lifecycle. A driver knows nothing of
//! scenarios or verdicts.

mod engine;
pub mod kubernetes;
mod process;

use std::fmt;
use std::path::Path;
use std::process::Command;

use anyhow::Result;
use clap::ValueEnum;

use crate::deadline::Deadline;
use crate::programs::Programs;

/// How long every platform is told to wait before its own KILL.
pub const PLATFORM_GRACE_SECONDS: u64 = 30;
/// Containers and pods have this label, with the run's id as its value.
const LABEL: &str = "boundary-conformance";

/// The description from which a driver creates a container, a pod or a process.
pub struct Sandbox {
    pub name: String,
    /// The evidence folder. It has the same path inside and outside, and outlasts the sandbox.
    pub folder: String,
    /// The entrypoint and its arguments.
    pub command: Vec<String>,
    /// The commands that are exec'd into it once it runs.
    pub exec_commands: Vec<Vec<String>>,
}

/// The lifecycle operations of one platform.
pub trait Driver: Sync {
    /// Returns whether sandboxes are made from the image and can be entered without `boundary
    /// exec`.
    fn has_containers(&self) -> bool {
        true
    }

    /// Creates and starts the sandbox.
    fn create(&self, sandbox: &Sandbox) -> Result<()>;

    /// Returns the client that runs a command in the sandbox and stays attached to it.
    fn exec(&self, sandbox: &Sandbox, command: &[String]) -> Command;

    /// Stops the sandbox with the platform's grace, and deletes it.
    /// Returns the exit status that the platform recorded, as a shell would show it.
    fn delete(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<i32>;

    /// Deletes the sandbox with no grace. It is no error if the sandbox is gone already.
    fn force_delete(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<()>;

    /// Returns whether the platform still has the sandbox.
    fn get(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<bool>;

    /// Returns the names of this run's sandboxes, whether they are running or not.
    fn list(&self, deadline: Deadline) -> Result<Vec<String>>;

    /// Returns the sandbox's exit status and output if it has ended by itself.
    fn exit_details(&self, sandbox: &Sandbox) -> Result<Option<String>>;

    /// Removes all that is left of the sandbox, even after a failure.
    fn remove(&self, sandbox: &Sandbox) -> Result<()> {
        self.force_delete(sandbox, Deadline::uninterruptible())
    }

    /// Removes what the driver made for the whole run.
    fn close(&self) -> Result<()> {
        Ok(())
    }
}

/// What a driver is told of the run.
pub struct RunInfo<'a> {
    pub id: &'a str,
    /// A folder that is removed after [`Driver::close`].
    pub scratch: &'a Path,
    pub programs: &'a Programs,
}

/// The platforms that have a driver.
#[derive(Clone, Copy, ValueEnum, serde::Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Platform {
    Process,
    Docker,
    Podman,
    Kubernetes,
}

impl Platform {
    /// Opens the platform's driver, and fails if the platform does not answer.
    pub fn open(self, run: &RunInfo, cluster: &kubernetes::Options) -> Result<Box<dyn Driver>> {
        Ok(match self {
            Self::Process => Box::new(process::Processes::default()),
            Self::Docker => Box::new(engine::Engine::docker(run)?),
            Self::Podman => Box::new(engine::Engine::podman(run)?),
            Self::Kubernetes => Box::new(kubernetes::Cluster::open(run, cluster)?),
        })
    }
}

impl fmt::Display for Platform {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        out.write_str(self.to_possible_value().ok_or(fmt::Error)?.get_name())
    }
}
