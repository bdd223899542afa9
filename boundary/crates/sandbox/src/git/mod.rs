//! Lets a command commit, but not plant code that git would later run outside the sandbox.

mod config;
mod config_syntax;
mod identity;
mod protection;
mod quarantine;
mod repository;

pub(crate) use self::identity::identity_config;
pub(crate) use self::protection::{
    create_hooks_folders, protect_work_tree, show_enclosing_repository,
};
pub(crate) use self::quarantine::quarantine;
