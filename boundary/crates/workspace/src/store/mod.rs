//! How a workspace lies on disk. `docs/contributing/stored-formats.md` has the format.
//!
//! Every change of state writes new layers first, and then replaces the manifest in one step. So a
//! process that is killed leaves only layers that nothing names, and a later operation frees them.

mod location;
mod manifest;
mod run_marker;
mod shared_layers;
mod workspace;

pub use self::location::{Location, check_label, named_workspaces_folder};
pub use self::manifest::{FolderKind, KeptImage};
pub(crate) use self::manifest::{KeptFolder, KeptMount, LayerId, Snapshot};
pub(crate) use self::run_marker::RunMarker;
pub(crate) use self::shared_layers::LayerStore;
pub use self::workspace::Workspace;
