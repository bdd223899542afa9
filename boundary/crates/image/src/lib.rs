//! Reads images from archives, and keeps them in a store from which an overlay can mount them.
//!
//! [`import`] unpacks each layer of an archive into a folder of the [`Store`]. A layer is known by
//! its own digest and those of the layers below it, so images with a common base share it.
//!
//! This crate mounts nothing. An archive is untrusted, so no link in it leads out of its layers.
//! Importing and removing give files to other owners, and handle folders of any mode. The caller
//! must therefore be root, or be in a user namespace that maps its [`IdRange`].

mod archive;
mod config;
mod digest;
mod error;
mod ids;
mod import;
mod layer_stack;
mod limits;
mod name;
mod store;
mod unpack;

pub use self::archive::Choice;
pub use self::config::ImageConfig;
pub use self::error::{Error, Result};
pub use self::ids::IdRange;
pub use self::import::{Import, Imported, Source, import};
pub use self::layer_stack::LayerStack;
pub use self::name::ImageName;
pub use self::store::{Image, ListedImage, Scratch, Store, UsesImage};
