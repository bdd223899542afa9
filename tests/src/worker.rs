//! Gives a [`TestContext`] to a program that is not a `#[test]`. The program runs itself again, as
//! PID 1 of a new PID namespace.

use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::binaries::{BINARIES, BOUNDARY};
use crate::{Setting, TestContext, isolation};

/// Returns a command that runs this program as a worker. The worker must call
/// [`set_up_inside_namespace`] first.
pub fn command() -> Command {
    let mut command = isolation::command(&env::current_exe().expect("find this program"));
    command.envs(
        BINARIES
            .iter()
            .map(|binary| (binary.variable, binary.path())),
    );
    command
}

/// Returns the `boundary` that the workers run.
pub fn boundary_program() -> PathBuf {
    BOUNDARY.path()
}

/// Sets up the worker's namespaces. `scratch` is an empty folder, over which each worker mounts a
/// private file system.
pub fn set_up_inside_namespace(scratch: &Path, setting: Setting) -> TestContext {
    isolation::set_up_inside_namespace(scratch, setting.user)
        .expect("set up the worker's namespaces");
    TestContext::new(scratch.into(), setting, 1)
}
