//! Finds the image that a sandbox is to run in, and gives the command that image's defaults.

mod defaults;
mod finding;
mod source;

pub(crate) use self::defaults::apply_image_defaults;
pub(crate) use self::finding::{ImageSpec, open_kept};
pub(super) use self::source::ImageSource;
