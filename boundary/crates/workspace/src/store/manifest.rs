//! The file that says which folders a workspace keeps, and which layers hold them.

use std::ffi::OsString;
use std::fmt;
use std::os::unix::ffi::{OsStrExt, OsStringExt};
use std::path::{Component, PathBuf};

use boundary_sys::error::Step;
use serde::{Deserialize, Serialize};

use crate::error::{Result, refuse};
use crate::files::Tree;

const VERSION: u32 = 1;
/// Only a workspace with an image has this version, so the others still open in an older release.
const VERSION_WITH_IMAGE: u32 = 2;
const FILE_NAME: &str = "workspace.json";
const MAX_BYTES: u64 = 64 << 20;

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Manifest {
    version: u32,
    /// A folder's position in this list is its name in each layer, so the list only grows.
    pub(crate) folders: Vec<KeptFolder>,
    pub(crate) upper: LayerId,
    pub(crate) base: Option<LayerId>,
    /// The oldest comes first.
    pub(crate) snapshots: Vec<Snapshot>,
    /// This is true if the layers are in the store that named workspaces share.
    pub(crate) shares_layers: bool,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub(crate) image: Option<KeptImage>,
    /// The reviewed folders that a run has shown at another path than the host's.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) mounts: Vec<KeptMount>,
}

/// The root on which a workspace's runs take place.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum KeptImage {
    /// An image in the store. `name` is only for messages, since it may pass to another image.
    Stored { key: String, name: String },
    /// A folder of the host, by its real path.
    Folder(#[serde(with = "host_path")] PathBuf),
}

impl KeptImage {
    /// Returns the name that the image had in the store, or else the path of its folder.
    pub fn name(&self) -> String {
        match self {
            Self::Stored { name, .. } => name.clone(),
            Self::Folder(path) => path.to_string_lossy().into(),
        }
    }

    pub(crate) fn is_same_as(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Stored { key, .. }, Self::Stored { key: other, .. }) => key == other,
            _ => self == other,
        }
    }
}

impl fmt::Display for KeptImage {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(formatter, "{:?}", self.name())
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeptMount {
    #[serde(with = "host_path")]
    pub(crate) inside: PathBuf,
    #[serde(with = "host_path")]
    pub(crate) host: PathBuf,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct KeptFolder {
    #[serde(with = "host_path")]
    pub(crate) path: PathBuf,
    pub(crate) kind: FolderKind,
}

/// What a kept folder is to the host.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum FolderKind {
    /// The changes to this folder of the host are shown, and can be applied.
    Reviewed,
    /// The host's folder shows, but the changes are only for later runs.
    Cache,
    /// Nothing of the host shows in this folder.
    Private,
    /// This is the `/` of the workspace's image. Its changes can be shown, but not applied.
    Image,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(crate) struct Snapshot {
    pub(crate) label: String,
    /// A workspace that has no changes needs no layer.
    pub(crate) layer: Option<LayerId>,
    /// The seconds since 1970.
    pub(crate) created: i64,
}

/// The name of a layer's folder. It is random, so no name is ever used again.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(try_from = "String")]
pub(crate) struct LayerId(String);

impl LayerId {
    const PREFIX: &str = "layer-";

    pub(crate) fn new() -> Result<Self> {
        let mut bytes = [0; 8];
        rustix::rand::getrandom(&mut bytes, rustix::rand::GetRandomFlags::empty())
            .step("name a layer")?;
        let number = u64::from_be_bytes(bytes);
        Ok(Self(format!("{}{number:016x}", Self::PREFIX)))
    }

    pub(crate) fn from_name(name: &std::ffi::OsStr) -> Option<Self> {
        name.to_str()?.to_owned().try_into().ok()
    }

    pub(crate) fn name(&self) -> &str {
        &self.0
    }
}

impl TryFrom<String> for LayerId {
    type Error = &'static str;

    fn try_from(name: String) -> Result<Self, Self::Error> {
        let is_number =
            |text: &str| text.len() == 16 && text.bytes().all(|b| b.is_ascii_hexdigit());
        if name.strip_prefix(Self::PREFIX).is_some_and(is_number) {
            return Ok(Self(name));
        }
        Err("this is not the name of a layer")
    }
}

impl Manifest {
    pub(crate) fn new(shares_layers: bool) -> Result<Self> {
        Ok(Self {
            version: VERSION,
            folders: Vec::new(),
            upper: LayerId::new()?,
            base: None,
            snapshots: Vec::new(),
            shares_layers,
            image: None,
            mounts: Vec::new(),
        })
    }

    pub(crate) fn set_image(&mut self, image: KeptImage) {
        (self.version, self.image) = (VERSION_WITH_IMAGE, Some(image));
    }

    /// Makes this manifest keep the same folders as another.
    pub(crate) fn copy_folders_from(&mut self, other: &Self) {
        self.folders.clone_from(&other.folders);
        self.mounts.clone_from(&other.mounts);
        if let Some(image) = &other.image {
            self.set_image(image.clone());
        }
    }

    /// Returns the number of the folder that is the image's `/`.
    pub(crate) fn image_folder(&self) -> Option<usize> {
        self.folders
            .iter()
            .position(|folder| folder.kind == FolderKind::Image)
    }

    /// Returns `None` if the folder has no manifest.
    pub(crate) fn read(folder: &Tree) -> Result<Option<Self>> {
        #[derive(Deserialize)]
        struct Header {
            version: u32,
        }

        let text = match folder.read(FILE_NAME, MAX_BYTES)? {
            Some(text) => text,
            // One that is too large, or is no file, counts as damaged.
            None if folder.has(FILE_NAME)? => Vec::new(),
            None => return Ok(None),
        };
        let path = folder.path.join(FILE_NAME);
        if let Ok(Header { version }) = serde_json::from_slice(&text)
            && ![VERSION, VERSION_WITH_IMAGE].contains(&version)
        {
            refuse!("{path:?} has version {version} of the format; use a newer boundary");
        }
        match serde_json::from_slice(&text) {
            Ok(manifest) => Ok(Some(manifest)),
            Err(error) => {
                refuse!("{path:?} is damaged ({error}); mend it, or remove the workspace")
            }
        }
    }

    pub(crate) fn write(&self, folder: &Tree) -> Result<()> {
        let mut text = serde_json::to_vec_pretty(self).step("write the workspace's manifest")?;
        text.push(b'\n');
        folder.replace_file(FILE_NAME, &text)
    }

    /// This is the step at which a workspace ceases to exist.
    pub(crate) fn remove(folder: &Tree) -> Result<()> {
        for name in [FILE_NAME.to_owned(), format!("{FILE_NAME}.new")] {
            crate::files::remove_all(folder, name, &Default::default())?;
        }
        Ok(())
    }

    /// Returns the layers in the store that this workspace needs.
    pub(crate) fn stored_layers(&self) -> impl Iterator<Item = &LayerId> {
        let of_snapshots = self.snapshots.iter().flat_map(|snapshot| &snapshot.layer);
        self.base.iter().chain(of_snapshots)
    }

    /// Returns each reviewed folder with its number.
    pub(crate) fn reviewed_folders(&self) -> impl Iterator<Item = (usize, &KeptFolder)> {
        let numbered = self.folders.iter().enumerate();
        numbered.filter(|(_, folder)| folder.kind == FolderKind::Reviewed)
    }
}

/// Stores a path as a string, or as a list of bytes if it is not UTF-8.
mod host_path {
    use std::path::Path;

    use serde::de::Error;
    use serde::{Deserializer, Serializer};

    use super::*;

    #[derive(Serialize, Deserialize)]
    #[serde(untagged)]
    enum Stored {
        Text(String),
        Bytes(Vec<u8>),
    }

    pub(super) fn serialize<S: Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
        let stored = match path.to_str() {
            Some(text) => Stored::Text(text.into()),
            None => Stored::Bytes(path.as_os_str().as_bytes().into()),
        };
        stored.serialize(serializer)
    }

    pub(super) fn deserialize<'de, D: Deserializer<'de>>(input: D) -> Result<PathBuf, D::Error> {
        let path: PathBuf = match Stored::deserialize(input)? {
            Stored::Text(text) => text.into(),
            Stored::Bytes(bytes) => OsString::from_vec(bytes).into(),
        };
        if !path.is_absolute() || path.components().any(|part| part == Component::ParentDir) {
            return Err(D::Error::custom("a folder's path must be absolute"));
        }
        Ok(path)
    }
}
