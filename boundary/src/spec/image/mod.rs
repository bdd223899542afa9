//! Finds the image that a sandbox is to run in, and gives the command that image's defaults.

mod defaults;
mod image_spec;
mod source;

pub(crate) use self::defaults::apply_image_defaults;
pub(crate) use self::image_spec::{ImageSpec, open_kept};
pub(super) use self::source::ImageSource;
