//! Ties an image to a boundary, and shows its files to `boundary workspace diff`.

mod claim;
mod inherited_files;
mod owners;
mod session;
mod view;

pub(super) use self::inherited_files::{InheritedFiles, can_lead_to_a_file};
pub(super) use self::session::{ImageSession, id_maps};
pub(crate) use self::view::show_files;
