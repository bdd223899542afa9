//! Finds the image that a sandbox is to run in.

mod image_spec;
mod source;

pub(crate) use self::image_spec::{IMPORT_FOR_RUN, ImageSpec, open_kept};
pub(super) use self::source::ImageSource;
