//! A [`TestContext`] for a program that is not a `#[test]`: it runs itself again, as PID 1 of a new PID namespace.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::binaries::BINARIES;
use crate::{Setting, TestContext, isolation};

/// This program once more, which must then call [`enter_scratch_folder`].
pub fn command() -> Command {
    let mut command = isolation::command(&env::current_exe().expect("find this program"));
    command.envs(
        BINARIES
            .iter()
            .map(|binary| (binary.variable, binary.path())),
    );
    command
}

/// `scratch` is an empty folder, of which every worker gets a private view.
pub fn enter_scratch_folder(scratch: &Path, setting: Setting) -> TestContext {
    isolation::enter_scratch_folder(scratch, setting.user)
        .expect("furnish the worker's namespaces");
    TestContext::new(scratch.into(), setting, 1)
}
