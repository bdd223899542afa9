//! A [`Lab`] for a program that is not a `#[test]`: it runs itself again, as PID 1 of a new PID namespace.

use std::env;
use std::path::Path;
use std::process::Command;

use crate::binaries::BINARIES;
use crate::{Lab, Setting, isolation};

/// This program once more, which must then call [`settle_in`].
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
pub fn settle_in(scratch: &Path, setting: Setting) -> Lab {
    isolation::settle_in(scratch, setting.user).expect("furnish the worker's namespaces");
    Lab::new(scratch.into(), setting, 1)
}
