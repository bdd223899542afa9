//! The options that say where a live boundary is.

use std::path::PathBuf;

use clap::Args;

use crate::error::{Error, Result, refuse};
use crate::spec::LiveSpec;
use crate::spec::overrides::Overrides;
use crate::spec::values::{self, Limit};
use crate::state::folder::StateFolder;
use crate::state::names;

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Live boundary")]
pub struct StateLocation {
    /// The folder that holds its lock, stop file, socket and evidence
    #[arg(long, value_name = "DIR", conflicts_with = "name")]
    pub state: Option<PathBuf>,

    /// Short for --state $XDG_RUNTIME_DIR/boundary/NAME
    #[arg(long, value_parser = names::name)]
    pub name: Option<String>,
}

impl StateLocation {
    fn path(&self, create: bool) -> Result<Option<PathBuf>> {
        let named = self
            .name
            .as_ref()
            .map(|name| names::private_names_folder(create).map(|folder| folder.join(name)));
        Ok(named.transpose()?.or_else(|| self.state.clone()))
    }

    pub fn required(&self) -> Result<PathBuf> {
        self.path(false)?.ok_or_else(|| {
            Error::Refused("say which boundary, with --state DIR or --name NAME".into())
        })
    }

    pub fn existing(&self) -> Result<StateFolder> {
        let path = self.required()?;
        StateFolder::open(&path)?
            .ok_or_else(|| Error::Refused(format!("there has been no boundary at {path:?}")))
    }
}

// The options by which `run` and `hold` take commands.
#[derive(Args, Debug, Default, PartialEq)]
pub struct Serving {
    #[command(flatten)]
    place: StateLocation,

    /// The timeout of each `exec` that names none
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    exec_timeout: Option<Limit>,
}

impl Serving {
    pub fn spec(&self, mut overrides: Overrides) -> Result<Option<LiveSpec>> {
        let Some(state) = self.place.path(true)? else {
            if self.exec_timeout.is_some() {
                refuse!(
                    "--exec-timeout is for a boundary that takes commands; add --state DIR or --name NAME"
                );
            }
            return Ok(None);
        };
        overrides.anchor()?;
        Ok(Some(LiveSpec {
            state,
            exec_timeout: self.exec_timeout.unwrap_or_default().0,
            overrides,
        }))
    }
}
