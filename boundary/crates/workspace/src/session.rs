//! One boundary's use of a workspace, from before its mounts until after its end.

use std::fs::File;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::{Path, PathBuf};

use boundary_sys::error::{Step, StepError};
use boundary_sys::file_clock;
use rustix::fs::{self, AtFlags, Mode};
use rustix::time::{ClockId, clock_gettime};

use crate::between_runs::{drop_stale_copies, finish_last_run};
use crate::error::{Result, refuse};
use crate::files::{Kind, Tree, attributes};
use crate::progress::Progress;
use crate::rename_mark;
use crate::store::{
    FolderKind, KeptFolder, KeptImage, KeptMount, LayerStore, Location, RunMarker, Workspace,
};
use crate::work_folders::{self, WorkFolders};

/// The real paths of the folders from which one overlay is made.
pub struct LayerPaths {
    pub upper: PathBuf,
    /// The kernel keeps its temporary files here.
    pub work: PathBuf,
    pub base: Option<PathBuf>,
    /// This is true if the top of `upper` has no mode and owner of its own yet.
    pub is_new: bool,
}

/// A folder that a run needs to have kept.
pub struct FolderRequest {
    /// Its path on the host.
    pub path: PathBuf,
    /// Its path in the sandbox.
    pub inside: PathBuf,
    pub kind: FolderKind,
}

pub struct Session {
    workspace: Workspace,
    claim: OwnedFd,
    is_new: bool,
    warnings: Vec<String>,
    marker: Option<File>,
    /// The numbers of the folders that this run mounts.
    mounted: Vec<usize>,
}

impl Session {
    /// Takes a workspace for one boundary, and creates it if need be.
    pub fn begin(location: &Location) -> Result<Self> {
        let (mut workspace, is_new) = Workspace::open_or_prepare(location, Progress::default())?;
        let claim = workspace.claim()?;
        let boot = file_clock::coarse_now().0 - clock_gettime(ClockId::Boottime).tv_sec;
        let marker = RunMarker::read(&workspace.folder)?;
        // If this fails, the marker stays, and the two runs are recorded as one.
        let _ = finish_last_run(&mut workspace);
        let is_up_to_date = drop_stale_copies(&mut workspace).is_ok();
        let mut warnings = Vec::new();
        if marker.is_some_and(|marker| marker.started.0 < boot - 1) {
            warnings.push(format!(
                "the machine went down during the last run in the workspace {location}, so that \
                 run's last writes may be missing"
            ));
        }
        if !is_up_to_date {
            warnings.push(format!(
                "the workspace {location} cannot be read whole, so a file that it has only touched \
                 may hide a newer one of the host's"
            ));
        }
        Ok(Self {
            workspace,
            claim,
            is_new,
            warnings,
            marker: None,
            mounted: Vec::new(),
        })
    }

    /// Returns what the user should know before the run.
    pub fn warnings(&self) -> &[String] {
        &self.warnings
    }

    /// Returns the folder that holds the workspace, and the layers that it shares.
    pub fn storage(&self) -> &Path {
        let workspace = &self.workspace;
        LayerStore::parent_for(&workspace.folder.path, workspace.manifest.shares_layers)
    }

    /// Returns the host's folders that earlier runs have changed for review.
    pub fn reviewed_folders(&self) -> Vec<PathBuf> {
        let folders = self.workspace.manifest.reviewed_folders();
        folders.map(|(_, folder)| folder.path.clone()).collect()
    }

    /// Prepares the layers of each folder, and marks the start of the run. The first reviewed
    /// folder that a workspace ever keeps is the one that its patches start from.
    pub fn keep(
        &mut self,
        folders: &[FolderRequest],
        image: Option<KeptImage>,
    ) -> Result<Vec<LayerPaths>> {
        let known_count = self.workspace.manifest.folders.len();
        self.use_image(image)?;
        if let ([earlier, ..], [first, ..]) = (&self.reviewed_folders()[..], folders)
            && first.kind == FolderKind::Reviewed
            && !self.reviewed_folders().contains(&first.path)
        {
            let (location, first) = (&self.workspace.location, &first.path);
            self.warnings.push(format!(
                "the workspace {location} is for {earlier:?}, and now keeps {first:?} too"
            ));
        }
        let mut has_new_mount = false;
        for folder in folders {
            let number = self.number_of(&folder.path, folder.kind)?;
            self.mounted.push(number);
            has_new_mount |= self.note_mount(folder);
        }
        let workspace = &mut self.workspace;
        if self.is_new || has_new_mount || workspace.manifest.folders.len() > known_count {
            workspace.save()?;
            self.is_new = false;
        }
        let (upper, base) = (workspace.make_upper_layer()?, workspace.base_layer()?);
        let scratch = workspace.scratch()?;
        let mut layers = Vec::new();
        for number in &self.mounted {
            let name = number.to_string();
            layers.push(prepare_layers(&name, &upper, base.as_ref(), &scratch)?);
        }
        let started = match RunMarker::read(&workspace.folder)? {
            Some(earlier) => earlier.started,
            None => file_clock::now(),
        };
        self.marker = Some(RunMarker::create(&workspace.folder, started)?);
        workspace.unlock();
        Ok(layers)
    }

    /// The changes to one image would make no sense on top of another. A workspace that has been used
    /// without one gets none either, because no later run could then return to the host's root.
    fn use_image(&mut self, image: Option<KeptImage>) -> Result<()> {
        let Workspace {
            manifest, location, ..
        } = &mut self.workspace;
        match (&manifest.image, image) {
            (None, None) => {}
            (None, Some(image)) if manifest.folders.is_empty() => manifest.set_image(image),
            (None, Some(image)) => refuse!(
                "the workspace {location} has been used without an image; use another for {image}"
            ),
            (Some(own), Some(image)) if own.is_same_as(&image) => {}
            (Some(own), _) => refuse!(
                "the workspace {location} has changes to another image, which was called {own}; \
                 name no image to go on with that one, or use another workspace"
            ),
        }
        Ok(())
    }

    /// Remembers where a folder shows, so that a review can take that path. Returns whether it is new.
    fn note_mount(&mut self, folder: &FolderRequest) -> bool {
        let mounts = &mut self.workspace.manifest.mounts;
        let mount = KeptMount {
            inside: folder.inside.clone(),
            host: folder.path.clone(),
        };
        if mount.inside == mount.host || mounts.contains(&mount) {
            return false;
        }
        mounts.retain(|earlier| earlier.inside != mount.inside);
        mounts.push(mount);
        true
    }

    fn number_of(&mut self, path: &Path, kind: FolderKind) -> Result<usize> {
        if path.starts_with(self.storage()) {
            let storage = self.storage();
            refuse!("{storage:?} cannot hold both the workspace and {path:?}; keep the two apart");
        }
        let folder = KeptFolder {
            path: path.into(),
            kind,
        };
        let known = &self.workspace.manifest.folders;
        let number = known.iter().position(|known| *known == folder);
        if number.is_none() && kind == FolderKind::Reviewed {
            self.check_covers_no_change(path)?;
        }
        let known = &mut self.workspace.manifest.folders;
        Ok(number.unwrap_or_else(|| {
            known.push(folder);
            known.len() - 1
        }))
    }

    /// A folder inside a kept one gets layers of its own once something is mounted on or below it.
    fn check_covers_no_change(&self, path: &Path) -> Result<()> {
        let workspace = &self.workspace;
        let layers = [workspace.upper_layer()?, workspace.base_layer()?];
        for (number, outer) in workspace.manifest.reviewed_folders() {
            let Ok(relative) = path.strip_prefix(&outer.path) else {
                continue;
            };
            let in_layer = Path::new(&number.to_string()).join(relative);
            for layer in layers.iter().flatten() {
                let is_file = |node: crate::files::Node| node.kind != Kind::Folder;
                if layer.node(&in_layer)?.is_some_and(is_file) || !layer.list(&in_layer)?.is_empty()
                {
                    refuse!(
                        "the mounts below {:?} have changed, and would cover the workspace's \
                         changes in {path:?}; apply those first, or use another workspace",
                        outer.path
                    );
                }
            }
        }
        Ok(())
    }

    pub fn work_folders(&self) -> WorkFolders {
        WorkFolders {
            scratch: self.workspace.scratch_path(),
            numbers: self.mounted.clone(),
        }
    }

    /// Lets a snapshot find the commands. The boundary process calls this in its PID namespace.
    pub fn note_own_pid_namespace(&self) -> Result<(), StepError> {
        match &self.marker {
            Some(marker) => RunMarker::add_own_pid_namespace(marker),
            None => Ok(()),
        }
    }

    /// Keeps a snapshot or an apply from taking a half-renamed folder. The sandbox's helper calls this.
    pub fn note_renaming(&self, is_renaming: bool) {
        rename_mark::set(self.claim.as_fd(), is_renaming);
    }

    /// Records the run's changes, once the layers are no longer mounted. If this fails, or another
    /// operation is under way, the next use of the workspace does it.
    pub fn end(&mut self, progress: Progress) -> Result<()> {
        let workspace = &mut self.workspace;
        if self.is_new {
            workspace.discard();
        } else if workspace.try_relock()? {
            workspace.progress = progress;
            finish_last_run(workspace)?;
        }
        Ok(())
    }
}

/// The workspace counts as in use for as long as any process has this descriptor.
impl AsFd for Session {
    fn as_fd(&self) -> BorrowedFd<'_> {
        self.claim.as_fd()
    }
}

fn prepare_layers(
    name: &str,
    upper_layer: &Tree,
    base_layer: Option<&Tree>,
    scratch: &Tree,
) -> Result<LayerPaths> {
    let work = scratch.make_subtree(name)?;
    work_folders::set_aside(scratch, name.as_ref())?;
    let upper = upper_layer.make_subtree(name)?;
    let mut is_new = upper.list("").is_ok_and(|names| names.is_empty());
    let mut base = None;
    if let Some(layer) = base_layer
        && let Some(top) = layer.node(name)?
    {
        base = Some(layer.path.join(name));
        if is_new {
            attributes::set_owner(&upper, "", &top);
            let mode = Mode::from_raw_mode(top.mode);
            fs::chmodat(upper_layer, name, mode, AtFlags::empty()).step("prepare a layer")?;
            is_new = false;
        }
    }
    Ok(LayerPaths {
        upper: upper.path,
        work: work.path,
        base,
        is_new,
    })
}
