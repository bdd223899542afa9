//! Holds the facts about a sandbox by which all its commands' calls are judged.

use std::path::PathBuf;

use super::grant::Grant;
use crate::config::{Config, Network};
use crate::layout::Layout;

/// What the helper must know of a sandbox to tell what it denies.
pub struct Observer {
    pub(super) layout: Layout,
    pub(super) has_own_root: bool,
    pub(super) network: Network,
    pub(super) homes: Vec<PathBuf>,
    /// The caller's own working directory.
    pub(super) callers_folder: PathBuf,
    /// Turns a grant into the words of a command line.
    pub(super) spell: fn(&Grant) -> String,
}

impl Observer {
    pub(crate) fn new(layout: &Layout, config: &Config, spell: fn(&Grant) -> String) -> Self {
        let mut homes = config.paths.homes.clone();
        homes.extend(std::env::var_os("HOME").map(PathBuf::from));
        homes.retain(|home| home.parent().is_some());
        Self {
            layout: layout.copy_for_mounting(),
            has_own_root: config.has_own_root(),
            network: config.network,
            homes,
            callers_folder: std::env::current_dir().unwrap_or_default(),
            spell,
        }
    }
}
