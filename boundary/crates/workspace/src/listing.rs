//! Describes workspaces for `boundary workspace list`.

use std::collections::BTreeSet;
use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::error::Result;
use crate::files::Tree;
use crate::layer::MAX_PATH_BYTES;
use crate::progress::Progress;
use crate::store::{KeptImage, Location, Workspace, named_workspaces_folder};

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ListedWorkspace {
    pub name: String,
    /// The folder in which the workspace is stored.
    pub path: String,
    /// The host's folders whose changes it holds for review.
    pub folders: Vec<String>,
    /// The image in which its runs take place, by the name that it had at the first of them.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub image: Option<String>,
    /// The bytes on disk, with the snapshots. What a fork shares with its source counts in both.
    pub size_bytes: u64,
    /// The oldest comes first.
    pub snapshots: Vec<ListedSnapshot>,
    pub in_use: bool,
    /// This says why the workspace could not be read.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
#[non_exhaustive]
pub struct ListedSnapshot {
    pub label: String,
    /// The seconds since 1970.
    pub created: i64,
}

/// Describes the named workspaces. One that cannot be read is listed with its error.
pub fn list(progress: &Progress) -> Result<Vec<ListedWorkspace>> {
    let folder = named_workspaces_folder().and_then(|folder| folder.canonicalize().ok());
    let Some(folder) = Tree::open(&folder.unwrap_or_default())? else {
        return Ok(Vec::new());
    };
    let mut names = folder.list("")?;
    names.sort();
    let mut listed = Vec::new();
    for location in names.iter().filter_map(|name| Location::parse(name).ok()) {
        match describe_if_present(&location, progress) {
            Ok(workspace) => listed.extend(workspace),
            Err(error) => listed.push(ListedWorkspace {
                error: Some(error.to_string()),
                ..blank(&location)
            }),
        }
    }
    Ok(listed)
}

pub fn describe(location: &Location, progress: &Progress) -> Result<ListedWorkspace> {
    describe_if_present(location, progress)?.ok_or_else(|| Workspace::missing(location))
}

fn blank(location: &Location) -> ListedWorkspace {
    ListedWorkspace {
        name: location.name.to_string_lossy().into(),
        path: location.path.to_string_lossy().into(),
        ..ListedWorkspace::default()
    }
}

fn describe_if_present(at: &Location, progress: &Progress) -> Result<Option<ListedWorkspace>> {
    let Some(workspace) = Workspace::peek(at, progress.clone())? else {
        return Ok(None);
    };
    let mut listed = blank(at);
    for (_, folder) in workspace.manifest.reviewed_folders() {
        listed.folders.push(folder.path.to_string_lossy().into());
    }
    for snapshot in &workspace.manifest.snapshots {
        listed.snapshots.push(ListedSnapshot {
            label: snapshot.label.clone(),
            created: snapshot.created,
        });
    }
    listed.image = workspace.image().map(KeptImage::name);
    listed.in_use = workspace.is_in_use()?;

    let mut counted = BTreeSet::new();
    if let Some(upper) = workspace.upper_layer()? {
        listed.size_bytes += size_on_disk(&upper, &mut counted, progress)?;
    }
    for id in BTreeSet::from_iter(workspace.manifest.stored_layers()) {
        listed.size_bytes += size_on_disk(&workspace.stored_layer(id)?, &mut counted, progress)?;
    }
    Ok(Some(listed))
}

/// Sums the files whose inodes are not in `counted` yet.
fn size_on_disk(layer: &Tree, counted: &mut BTreeSet<u64>, progress: &Progress) -> Result<u64> {
    let mut bytes = 0;
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        for name in layer.list(&folder)? {
            progress.advance("measuring")?;
            let path = folder.join(name);
            let Some(node) = layer.node(&path)? else {
                continue;
            };
            if !node.has_other_names || counted.insert(node.inode) {
                bytes += node.bytes_on_disk;
            }
            if node.is_folder() && path.as_os_str().len() <= MAX_PATH_BYTES {
                pending.push(path);
            }
        }
    }
    Ok(bytes)
}
