//! Declares the options that say where a live boundary is.

use std::ffi::OsString;
use std::path::PathBuf;

use clap::Args;

use crate::error::{Result, refuse};
use crate::spec::LiveSpec;
use crate::spec::overrides::Overrides;
use crate::spec::values::{self, Limit};
use crate::state::folder::StateFolder;
use crate::state::names;

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Live boundary")]
pub(super) struct StateLocation {
    /// The folder that holds its lock, socket and evidence
    #[arg(long, value_name = "DIR", conflicts_with = "name")]
    pub(super) state: Option<PathBuf>,

    /// Short for --state $XDG_RUNTIME_DIR/boundary/NAME
    #[arg(long, value_parser = names::parse_name)]
    pub(super) name: Option<String>,
}

impl StateLocation {
    /// Returns the path of the state folder, which one of the two options must give.
    pub(super) fn required_path(&self) -> Result<PathBuf> {
        if let Some(name) = &self.name {
            return Ok(names::private_names_folder(false)?.join(name));
        }
        match &self.state {
            Some(path) => Ok(path.clone()),
            None => refuse!("say which boundary, with --state DIR or --name NAME"),
        }
    }

    /// Opens the state folder, which must exist.
    pub(super) fn open(&self) -> Result<StateFolder> {
        let path = self.required_path()?;
        match StateFolder::open(&path)? {
            Some(folder) => Ok(folder),
            None => refuse!("there has been no boundary at {path:?}"),
        }
    }

    /// Returns the path for a new boundary's state, if any. For a name, it first creates the folder
    /// that holds the named boundaries.
    fn prepare_path(self) -> Result<Option<PathBuf>> {
        match self.name {
            Some(name) => Ok(Some(names::private_names_folder(true)?.join(name))),
            None => Ok(self.state),
        }
    }
}

// These options make the boundary of `run` or `hold` take commands from `exec`.
#[derive(Args, Debug, Default, PartialEq)]
pub(super) struct LiveOptions {
    #[command(flatten)]
    location: StateLocation,

    /// The timeout of each `exec` that names none
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    exec_timeout: Option<Limit>,
}

impl LiveOptions {
    /// Returns `None` if the boundary is not to take commands.
    pub(super) fn into_spec(
        self,
        mut overrides: Overrides,
        workspace: Option<OsString>,
    ) -> Result<Option<LiveSpec>> {
        let Some(state) = self.location.prepare_path()? else {
            if self.exec_timeout.is_some() {
                refuse!(
                    "--exec-timeout is for a boundary that takes commands; add --state DIR or \
                     --name NAME"
                );
            }
            return Ok(None);
        };
        overrides.make_cwd_absolute()?;
        Ok(Some(LiveSpec {
            state,
            exec_timeout: self.exec_timeout.unwrap_or_default().0,
            overrides,
            workspace,
        }))
    }
}
