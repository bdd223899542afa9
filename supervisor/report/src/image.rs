//! Describes the image in which a command ran.

use serde::{Deserialize, Serialize};

/// The image that was the command's root.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[non_exhaustive]
pub struct ImageReport {
    /// Its name, or the path of its archive or folder.
    pub name: String,
    /// The digest of its configuration, or of a root's tar file; null for a folder.
    pub id: Option<String>,
    /// Whether it had users and groups of its own.
    pub ids: ImageIds,
}

impl ImageReport {
    #[doc(hidden)]
    pub fn new(name: String, id: Option<String>, ids: ImageIds) -> Self {
        Self { name, id, ids }
    }
}

/// What stood for the users and groups of an image.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
#[cfg_attr(feature = "schema", schemars(transform = crate::schema::allow_later_names))]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum ImageIds {
    /// A range of the host's ids did, so owners and users were real.
    Range,
    /// The caller's own id stood for all, so changes of owner and user succeeded and did nothing.
    Pretended,
    /// A later release wrote a kind that this one does not know.
    #[serde(other)]
    Unknown,
}
