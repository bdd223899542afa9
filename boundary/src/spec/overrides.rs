//! The changes to a command's user, directory and environment that were asked for.

use std::ffi::{CString, OsString};
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::PathBuf;

use boundary_supervisor::workload::Workload;
use boundary_sys::error::Step;
use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::spec::c_string;
use crate::spec::sandbox_defaults::SandboxDefaults;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Overrides {
    /// In a sandbox, which has its own starting point. That is never a client's to say.
    #[serde(skip)]
    pub sandbox_defaults: Option<SandboxDefaults>,
    pub user: Option<String>,
    pub cwd: Option<CString>,
    /// Each is `NAME=VALUE`.
    pub env: Vec<CString>,
}

impl Overrides {
    /// Fixes the directory for commands that come later, from callers elsewhere.
    pub fn anchor(&mut self) -> Result<()> {
        if let (Some(cwd), None) = (&mut self.cwd, &self.sandbox_defaults) {
            let path = std::path::Path::new(std::ffi::OsStr::from_bytes(cwd.to_bytes()));
            *cwd = c_string(
                path.join(".")
                    .canonicalize()
                    .step_with(|| format!("enter the working directory {path:?}"))?,
            );
        }
        Ok(())
    }

    /// A relative directory starts from the one that the command would have had.
    pub fn apply(&self, workload: &mut Workload) -> Result<()> {
        if let Some(sandbox_defaults) = &self.sandbox_defaults {
            sandbox_defaults.apply(workload);
        }
        if let Some(user) = &self.user {
            crate::spec::user::apply(user, workload)?;
        }
        if let Some(cwd) = &self.cwd {
            let base = PathBuf::from(OsString::from_vec(
                workload.cwd.take().unwrap_or_default().into_bytes(),
            ));
            workload.cwd = Some(c_string(
                base.join(std::ffi::OsStr::from_bytes(cwd.to_bytes())),
            ));
        }
        for entry in &self.env {
            let name = entry
                .to_bytes()
                .split(|&byte| byte == b'=')
                .next()
                .unwrap_or_default();
            workload.set_variable(name, entry.clone());
        }
        Ok(())
    }
}
