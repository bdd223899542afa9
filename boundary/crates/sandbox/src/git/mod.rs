//! Lets a command commit, but not plant code that git would later run outside the sandbox.

mod alternates;
mod changes;
mod config;
mod first_use;
mod harmless;
mod hooks;
mod inspection;
mod listing;
mod named_paths;
mod on_host;
mod protection;
mod quarantine;
mod replaced_files;
mod repository;
mod sealing;
mod search;
mod search_time;
mod settings;
mod siblings;
mod tracked;
mod visibility;

pub(crate) use self::changes::note_start;
pub(crate) use self::first_use::{first_made_writable, record_writable_folders};
pub(crate) use self::hooks::create_hooks_folders;
pub(crate) use self::inspection::inspect_known_files;
pub(crate) use self::on_host::on_host;
pub(crate) use self::protection::protect_repositories;
pub(crate) use self::replaced_files::check_replaced_files;
pub(crate) use self::search::inspect_other_repositories;
pub use self::settings::add_git_settings;
pub(crate) use self::settings::{GitVariables, carry_settings, check_repository_settings};
pub(crate) use self::tracked::close_tracked_paths;
pub(crate) use self::visibility::{find_repositories, show_repositories};
