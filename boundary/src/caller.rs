//! What the caller handed us, recorded before anything can disturb it.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::OsStringExt;

use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::sys::process::{environment, group_of};
use boundary_supervisor::sys::signals::Inherited;
use boundary_supervisor::workload::{Group, Workload};
use rustix::process::getpid;

use crate::error::Result;

/// Variables by which systemd addresses one process. If they name us, they mean the command.
const PID_VARIABLES: [&str; 2] = ["LISTEN_PID", "WATCHDOG_PID"];

pub struct Caller {
    pub signals: Inherited,
    pub descriptors: Descriptors,
}

impl Caller {
    /// From here on every signal is blocked, and waits to be read.
    pub fn take_over() -> Result<Self> {
        Ok(Self {
            signals: Inherited::take_over(),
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

/// For text that came in through `exec`, and so holds no NUL.
pub fn c_string(text: impl Into<OsString>) -> CString {
    CString::new(text.into().into_vec()).unwrap_or_default()
}
