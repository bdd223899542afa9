//! Lets a command commit, but not plant code that git would later run outside the sandbox.

mod config;
mod config_syntax;
mod protection;
mod quarantine;
mod repository;
mod settings;

pub(crate) use self::protection::{
    create_hooks_folders, protect_work_tree, show_enclosing_repository,
};
pub(crate) use self::quarantine::quarantine;
pub use self::settings::add_git_settings;
pub(crate) use self::settings::{GitVariables, carry_settings};
