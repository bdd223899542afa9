//! Makes an overlay of an image's layers the root, and lets go of the host's tree.

use std::collections::BTreeSet;
use std::ffi::CString;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};

use boundary_supervisor::descriptors::proc_fd_path;
use boundary_sys::error::{Step, StepError};
use rustix::fs;
use rustix::io::{self, Errno};
use rustix::mount::{self, MountFlags, UnmountFlags};
use rustix::process::{chdir, pivot_root};

use super::calls::{attach, open_path};
use super::kept::OpenLayers;
use super::lower_folders::MountPointLayer;
use super::tmpfs::Tmpfs;
use crate::config::KeptLayers;
use crate::layout::ImageLayout;
use crate::plan::find_matches;

/// With `xino`, the files of all layers seem to be on one device, as `tar` and `du` expect. A
/// workspace's layers are read without the kernel, which rules out `index` and `metacopy`. Without
/// `volatile`, unmounting would wait until the whole file system is on disk.
const OPTIONS: &str = "userxattr,xino=on,index=off,metacopy=off,volatile";

/// The folders of an image, opened in the mount namespace in which they are used.
pub(super) struct OpenImage<'a> {
    layout: &'a ImageLayout,
    layers: Vec<OwnedFd>,
    /// If this is missing, the writes go to the tmpfs.
    on_disk: Option<OpenLayers>,
}

impl<'a> OpenImage<'a> {
    pub(super) fn open(
        layout: &'a ImageLayout,
        on_disk: Option<&KeptLayers>,
    ) -> Result<Self, StepError> {
        let mut layers = Vec::new();
        for path in &layout.layers {
            layers.push(open_path(path).step_with(|| format!("open the image's layer {path:?}"))?);
        }
        let on_disk = on_disk.map(OpenLayers::open).transpose();
        Ok(Self {
            layout,
            layers,
            on_disk: on_disk.step("open the workspace's layers")?,
        })
    }

    /// Returns the device number of the new root. `substitute` is a detached mount that stands for
    /// the image's only layer.
    pub(super) fn become_root(
        mut self,
        tmpfs: &mut Tmpfs,
        substitute: Option<&OwnedFd>,
    ) -> Result<u64, StepError> {
        const STEP: &str = "mount the image";
        let root = Tmpfs::path_of(&tmpfs.create_folder(0o755).step(STEP)?);
        if let Some(mount) = substitute {
            // Before Linux 6.15, a layer must be attached somewhere.
            let place = Tmpfs::path_of(&tmpfs.create_folder(0o755).step(STEP)?);
            attach(mount, &place).step(STEP)?;
            self.layers = vec![open_path(place).step(STEP)?];
        }
        let additions = self.additions(tmpfs).step(STEP)?;
        let options = self.options(tmpfs, &additions).step(STEP)?;
        // This older call takes a longer list of layers than `fsconfig` does before Linux 6.8.
        let flags = MountFlags::NOSUID | MountFlags::NODEV;
        match mount::mount("overlay", &root, "overlay", flags, options.as_c_str()) {
            Err(Errno::INVAL | Errno::LOOP) => {
                return Err(StepError::because(
                    STEP,
                    "the kernel refuses an overlay of it; its folder must have no mount and no \
                     workspace below it, and be on a file system such as ext4, XFS or Btrfs",
                ));
            }
            result => result.step(STEP)?,
        }
        tmpfs.carry_into(&root).step(STEP)?;
        change_root_for_good(&root).step("change to the image's root")?;
        Ok(fs::stat("/").step(STEP)?.st_dev)
    }

    fn additions(&self, tmpfs: &mut Tmpfs) -> io::Result<OwnedFd> {
        let layer = MountPointLayer::new(tmpfs, 0o755, None)?;
        for entry in &self.layout.additions {
            let relative = entry.path.strip_prefix("/").unwrap_or(&entry.path);
            layer.add(relative, &entry.view, true)?;
        }
        Ok(layer.top)
    }

    fn options(&self, tmpfs: &mut Tmpfs, additions: &OwnedFd) -> io::Result<CString> {
        let (upper, work) = match &self.on_disk {
            Some(layers) => {
                layers.prepare_top(additions)?;
                (proc_fd_path(&layers.upper), proc_fd_path(&layers.work))
            }
            None => (
                Tmpfs::path_of(&tmpfs.create_folder(0o755)?),
                Tmpfs::path_of(&tmpfs.create_folder(0o700)?),
            ),
        };
        let base = self.on_disk.iter().flat_map(|layers| &layers.base);
        let mut lower = Vec::new();
        for layer in base.chain([additions]).chain(&self.layers) {
            lower.push(proc_fd_path(layer).display().to_string());
        }
        let (lower, upper, work) = (lower.join(":"), upper.display(), work.display());
        let options = format!("{OPTIONS},upperdir={upper},workdir={work},lowerdir={lower}");
        // The kernel would cut off what does not fit in a page, and so leave out the lowest layers.
        if options.len() >= rustix::param::page_size() {
            return Err(Errno::TOOBIG);
        }
        CString::new(options).map_err(|_| Errno::INVAL)
    }
}

/// Returns the real paths that the image's hidden globs match. The image must be the root already,
/// with nothing placed in it.
pub(super) fn find_hidden_paths(layout: &ImageLayout) -> Result<BTreeSet<PathBuf>, StepError> {
    let mut paths = BTreeSet::new();
    for glob in &layout.hidden_globs {
        let refusal = |problem| StepError::because(format!("hide what {glob:?} matches"), problem);
        for found in find_matches(Path::new("/"), glob).map_err(refusal)? {
            // A link to nothing has nothing to hide.
            let Ok(path) = found.canonicalize() else {
                continue;
            };
            if layout.cwd.starts_with(&path) {
                return Err(refusal(format!("{path:?} holds the working directory")));
            }
            // These two are not the image's, and the tmpfs is still mounted at the first.
            if !path.starts_with("/dev") && !path.starts_with("/proc") {
                paths.insert(path);
            }
        }
    }
    Ok(paths)
}

fn change_root_for_good(root: &Path) -> io::Result<()> {
    chdir(root)?;
    // This puts the old root on top of the new one, from where it can be taken away.
    pivot_root(".", ".")?;
    mount::unmount(".", UnmountFlags::DETACH)?;
    chdir("/")
}
