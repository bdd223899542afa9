//! Reads the formats in which images travel. Nothing here writes to a layer.

mod choice;
mod compression;
mod entries;
mod manifests;
mod members;

pub use self::choice::Choice;
pub(crate) use self::compression::{decompress, is_compressed};
pub(crate) use self::entries::{copy_archive, for_each_entry, relative_path};
pub(crate) use self::manifests::{ArchivedImage, ArchivedLayer, read_images};
pub(crate) use self::members::Members;
