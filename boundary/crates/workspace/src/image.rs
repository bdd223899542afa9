//! Tells which image a workspace has, without waiting for the workspace.

use std::path::PathBuf;

use crate::error::Result;
use crate::progress::Progress;
use crate::store::{KeptImage, Location, Workspace};

pub struct ImageState {
    pub image: KeptImage,
    /// The folders that hold the changes to the image. The uppermost comes first.
    pub layers: Vec<PathBuf>,
}

/// Returns `None` if there is no such workspace, or if it has no image.
pub fn image_of(location: &Location) -> Result<Option<ImageState>> {
    let Some(workspace) = Workspace::peek(location, Progress::default())? else {
        return Ok(None);
    };
    let Some(image) = workspace.image().cloned() else {
        return Ok(None);
    };
    let mut layers = Vec::new();
    if let Some(number) = workspace.manifest.image_folder() {
        for layer in [workspace.upper_layer()?, workspace.base_layer()?]
            .iter()
            .flatten()
        {
            layers.extend(layer.subtree(number.to_string())?.map(|tree| tree.path));
        }
    }
    Ok(Some(ImageState { image, layers }))
}
