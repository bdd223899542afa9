//! Imports, lists and removes images.

use std::ffi::OsStr;
use std::io;
use std::path::{Path, PathBuf};

use boundary_image::ListedImage;

use super::call::Call;

/// This user's store of images, which [`Command::image`](crate::Command::image) runs.
///
/// Each method spawns `boundary image` and blocks until it has ended.
///
/// ```no_run
/// use boundary::{Command, Images, ImportOptions};
///
/// Images::new().import("task.tar", ImportOptions::new().name("task"))?;
/// Command::new("make").image("task").run()?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug, Default)]
pub struct Images {
    runtime: Option<PathBuf>,
}

/// Says which image of an archive to import, and under which name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct ImportOptions {
    name: Option<String>,
    select: Option<String>,
    platform: Option<String>,
}

impl ImportOptions {
    /// Takes the archive's only image for this machine, under its tag or the file's name.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets its name in the store.
    pub fn name(mut self, name: impl Into<String>) -> Self {
        self.name = Some(name.into());
        self
    }

    /// Chooses from an archive of several images, by a tag or an id.
    pub fn select(mut self, tag: impl Into<String>) -> Self {
        self.select = Some(tag.into());
        self
    }

    /// Chooses another platform than this machine's, such as `linux/arm64`.
    pub fn platform(mut self, platform: impl Into<String>) -> Self {
        self.platform = Some(platform.into());
        self
    }
}

impl Images {
    /// Names the store, which need not exist yet.
    pub fn new() -> Self {
        Self::default()
    }

    /// Sets the `boundary` program to use, as [`Command::runtime`](crate::Command::runtime) does.
    #[must_use]
    pub fn with_runtime(mut self, program: impl AsRef<Path>) -> Self {
        self.runtime = Some(program.as_ref().into());
        self
    }

    /// Imports an OCI or Docker archive, the folder of an OCI layout, or a root's tar file.
    pub fn import(
        &self,
        archive: impl AsRef<Path>,
        options: ImportOptions,
    ) -> io::Result<ListedImage> {
        self.call("import")?
            .option("--name", options.name.as_deref())
            .option("--select", options.select.as_deref())
            .option("--platform", options.platform.as_deref())
            .operand(std::path::absolute(archive)?)
            .json()
    }

    /// Describes the imported images.
    pub fn list(&self) -> io::Result<Vec<ListedImage>> {
        self.call("list")?.json()
    }

    /// Removes an image by one of its [names](ListedImage::names). It fails while a boundary or a
    /// workspace uses the image.
    pub fn remove(&self, name: impl AsRef<OsStr>) -> io::Result<()> {
        self.call("remove")?.operand(name).run()
    }

    fn call(&self, operation: &str) -> io::Result<Call> {
        Call::new(self.runtime.as_deref(), "image", operation)
    }
}
