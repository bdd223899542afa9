//! What the caller handed us, recorded before anything can disturb it.

use std::ffi::OsString;

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::workload::{Group, Workload};
use boundary_sys::process::{environment, group_of};
use boundary_sys::signals::SignalState;
use rustix::process::getpid;

use crate::error::Result;
use crate::spec::c_string;

/// Variables by which systemd addresses one process. If they name us, they mean the command.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

pub struct Caller {
    pub signals: SignalState,
    pub descriptors: Descriptors,
}

impl Caller {
    /// From here on every signal is blocked, and waits to be read.
    pub fn capture() -> Result<Self> {
        Ok(Self {
            signals: SignalState::capture(),
            descriptors: Descriptors::inherit()?,
        })
    }

    /// The command as it would be if the caller had run it in our place.
    pub fn workload(&self, argv: Vec<OsString>) -> Workload {
        let mut workload = Workload {
            argv: argv.into_iter().map(c_string).collect(),
            env: environment(),
            signals: self.signals,
            group: if group_of(None) == Some(getpid()) {
                Group::Leader
            } else {
                Group::Member
            },
            ..Workload::default()
        };
        let own_pid = getpid().as_raw_nonzero().to_string();
        let names_us = |name: &&str| workload.variable(name) == Some(own_pid.as_bytes());
        workload.own_pid_variables = PID_VARIABLES
            .into_iter()
            .filter(names_us)
            .map(String::from)
            .collect();
        workload
    }
}
