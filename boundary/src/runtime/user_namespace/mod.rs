//! Makes user namespaces, and says which of the host's ids they have.

mod id_maps;
mod mapping;
mod own_files;

pub(super) use self::id_maps::IdMaps;
pub(super) use self::mapping::{MapPrograms, PendingMaps, create};
pub(crate) use self::own_files::override_own_permissions;
