//! How the images lie on disk. `docs/contributing/stored-formats.md` describes the format.
//!
//! An import adds its layers, then the image's record, and then its name, each in one step. A
//! removal goes the other way. So a process that is killed leaves only what nothing names, and the
//! next import or removal frees that.
//!
//! | The lock on | Is held |
//! |---|---|
//! | the store's folder | briefly, while a name or a record changes |
//! | `layers` | shared by each import, so that no layer is freed under it |
//! | an image's folder | shared by each boundary that runs in it |
//! | a folder in `scratch` | by the process that fills it |

mod draft;
mod files;
mod folder;
mod image;
mod listing;
mod names;
mod removal;
mod scratch;

pub(crate) use self::draft::Draft;
pub use self::folder::Store;
pub use self::image::{Image, UsesImage};
pub use self::listing::ListedImage;
pub(crate) use self::names::ArchiveStamp;
pub use self::scratch::Scratch;
