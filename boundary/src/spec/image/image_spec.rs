//! Opens the image that the options or the workspace name.

use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use boundary_image::{IdRange, Image, ImageConfig, ImageName, LayerStack, Store};
use boundary_report::{ImageIds, ImageReport};
use boundary_sys::error::Step;
use boundary_sys::signal::Signal;
use boundary_workspace::{KeptImage, Location};
use rustix::process::{geteuid, getpid};

use super::source::ImageSource;
use crate::error::{Result, refuse};
use crate::spec::id_range;

/// This hidden option of `image import` takes the PID of a launcher that waits to run the archive.
pub(crate) const IMPORT_FOR_RUN: &str = "for-run";

/// A writable root in which the command can be root.
pub(crate) struct ImageSpec {
    pub(crate) kept_as: KeptImage,
    /// This keeps the image from being removed. A folder of the user's has none.
    pub(crate) stored: Option<Image>,
    /// The real paths of the layers. The uppermost comes first.
    pub(crate) layers: Vec<PathBuf>,
    pub(crate) ids: Option<IdRange>,
    /// Without a range, the caller appears as this user and group.
    pub(crate) single_id: (u32, u32),
    /// The layers in which a workspace has its changes to the image.
    changes: Vec<PathBuf>,
}

impl ImageSpec {
    /// Opens the image of `--image`, the folder of a writable `--root`, or else the workspace's own
    /// image. Returns `None` if there is none of these.
    pub(in crate::spec) fn find(
        source: Option<&ImageSource>,
        writable_root: Option<&Path>,
        workspace: Option<&Location>,
    ) -> Result<Option<Self>> {
        let state = match workspace {
            Some(location) => boundary_workspace::image_of(location)?,
            None => None,
        };
        let mut image = match (source, writable_root, &state) {
            (Some(source), ..) => Self::of_source(source)?,
            (None, Some(folder), _) => Self::of_folder(folder)?,
            (None, None, Some(state)) => open_kept(&state.image)?,
            (None, None, None) => return Ok(None),
        };
        if let Some(ids) = image.stored.as_ref().and_then(|stored| stored.ids) {
            let problem = match id_range::find() {
                Ok(own) if own == ids => None,
                Ok(_) => Some("this user's range has changed since"),
                Err(reason) => Some(reason),
            };
            if let Some(problem) = problem {
                let name = &image.kept_as;
                refuse!(
                    "the image {name} was imported with a range of ids, and {problem}; import it again"
                );
            }
        }
        image.changes = state.map(|state| state.layers).unwrap_or_default();
        Ok(Some(image))
    }

    fn of_source(source: &ImageSource) -> Result<Self> {
        let path = &source.0;
        if !source.is_surely_a_path() {
            if let Some(store) = Store::open()?
                && let Ok(name) = ImageName::parse(&path.to_string_lossy())
                && let Some(image) = store.open_by_name(&name)?
            {
                return Ok(Self::of_stored(image, name.as_str()));
            }
            if !path.exists() {
                refuse!(
                    "there is no image {path:?}, and none is ever pulled; bring it with `docker save \
                     NAME | boundary image import -`, or see `boundary image list`"
                );
            }
        }
        let real = path
            .canonicalize()
            .step_with(|| format!("use {path:?} for --image"))?;
        let is_layout = ["oci-layout", "manifest.json"]
            .iter()
            .any(|name| real.join(name).is_file());
        // A root may happen to have a `manifest.json` at its top, but no layout has an `etc`.
        if real.is_dir() && (!is_layout || real.join("etc").exists()) {
            return Self::of_folder(&real);
        }
        let open = || match Store::open()? {
            Some(store) => store.open_by_archive(&real),
            None => Ok(None),
        };
        let mut image = open()?;
        if image.is_none() {
            import_in_own_process(&real)?;
            image = open()?;
        }
        match image {
            Some(image) => Ok(Self::of_stored(image, &real.to_string_lossy())),
            None => refuse!("{path:?} changed while it was being imported; try again"),
        }
    }

    fn of_stored(image: Image, name: &str) -> Self {
        Self {
            kept_as: KeptImage::Stored {
                key: image.key.clone(),
                name: name.into(),
            },
            layers: image.layers.clone(),
            ids: image.ids,
            stored: Some(image),
            single_id: (0, 0),
            changes: Vec::new(),
        }
    }

    fn of_folder(folder: &Path) -> Result<Self> {
        let real = folder
            .canonicalize()
            .step_with(|| format!("use {folder:?} as a root"))?;
        if !real.is_dir() || real.parent().is_none() {
            refuse!("{folder:?} cannot be a writable root; that takes a folder other than /");
        }
        Ok(Self {
            kept_as: KeptImage::Folder(real.clone()),
            stored: None,
            layers: vec![real],
            ids: id_range::find().ok(),
            single_id: (0, 0),
            changes: Vec::new(),
        })
    }

    pub(crate) fn config(&self) -> ImageConfig {
        self.stored
            .as_ref()
            .map(|image| image.config.clone())
            .unwrap_or_default()
    }

    pub(in crate::spec) fn stop_signal(&self) -> Result<Option<Signal>> {
        let text = self.config().stop_signal;
        if text.is_empty() {
            return Ok(None);
        }
        match text.parse() {
            Ok(signal) => Ok(Some(signal)),
            Err(_) => {
                refuse!("the image's stop signal {text:?} is unknown; give one with --signal")
            }
        }
    }

    /// Opens the files as the command will find them.
    pub(crate) fn open_files(&self) -> Result<LayerStack> {
        let layers = [&self.changes[..], &self.layers].concat();
        Ok(LayerStack::open(&layers).step("open the image's layers")?)
    }

    /// Returns a warning if the root is a folder whose files root inside could not change.
    pub(in crate::spec) fn warning(&self) -> Option<String> {
        let KeptImage::Folder(folder) = &self.kept_as else {
            return None;
        };
        let owner = folder.metadata().ok()?.uid();
        (owner != geteuid().as_raw() && !id_range::may_map_any_id()).then(|| {
            format!(
                "{folder:?} is another user's, so its files cannot be changed inside; make an image \
                 of it with `tar -c -C FOLDER . | boundary image import - --name NAME`"
            )
        })
    }

    pub(crate) fn report(&self) -> ImageReport {
        let ids = match self.ids {
            Some(_) => ImageIds::Range,
            None => ImageIds::Pretended,
        };
        let id = self.stored.as_ref().map(|image| image.id.clone());
        ImageReport::new(self.kept_as.name(), id, ids)
    }
}

/// Opens the image that a workspace has.
pub(crate) fn open_kept(image: &KeptImage) -> Result<ImageSpec> {
    match image {
        KeptImage::Folder(folder) => ImageSpec::of_folder(folder),
        KeptImage::Stored { key, name } => {
            if let Some(store) = Store::open()?
                && let Some(stored) = store.open_by_key(key)?
            {
                return Ok(ImageSpec::of_stored(stored, name));
            }
            refuse!(
                "the workspace's image {name:?} is not in the store; import the same archive again"
            )
        }
    }
}

/// An import enters a user namespace, which this process must stay out of.
fn import_in_own_process(archive: &Path) -> Result<()> {
    let mut command = Command::new("/proc/self/exe");
    command
        .args([
            "image",
            "import",
            &format!("--{IMPORT_FOR_RUN}={}", getpid()),
            "--",
        ])
        .arg(archive);
    // Its progress goes to our stderr, and its error to its stdout, so that the error is ours to print.
    command.stdin(Stdio::null()).stderr(std::io::stderr());
    let output = command.output().step("start an import")?;
    if !output.status.success() {
        let error = String::from_utf8_lossy(&output.stdout);
        match error.trim_end() {
            "" => refuse!("the import of {archive:?} failed ({})", output.status),
            error => refuse!("--image {archive:?}: {error}"),
        }
    }
    Ok(())
}
