//! Ties an image to a boundary, and shows its files to `boundary workspace diff`.

mod owners;
mod session;
mod view;

pub(super) use self::owners::InheritedFiles;
pub(super) use self::session::{ImageSession, id_maps};
pub(crate) use self::view::show_files;
