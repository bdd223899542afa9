//! The [`Sandbox`] and its planning. Each later step, in another process, has a module of its own.

mod clean_up;
mod command;
mod filtering;
mod set_up;

use std::collections::BTreeMap;
use std::os::fd::OwnedFd;
use std::path::PathBuf;

use boundary_report::{SandboxMode, SandboxReport};
use boundary_supervisor::descriptors::Descriptors;

use crate::config::{Config, FolderToKeep, KeptLayers, KeptRole, ProtectedFiles};
use crate::error::Result;
use crate::git;
use crate::helper::{CommandEnd, OtherIdsFlag};
use crate::landlock::WritablePaths;
use crate::layers::Layers;
use crate::layout::{Layout, View};
use crate::plan::{self, Host, Plan};
use crate::seccomp::Filter;

/// A planned sandbox. The crate's documentation says which process calls which method.
pub struct Sandbox {
    /// This is true if warnings about missing layers are left to the report.
    pub is_quiet: bool,
    /// This is true if the helper records what the commands are denied.
    pub is_observed: bool,
    /// This is true if some command may inherit a descriptor that leads to a file of the host.
    pub may_inherit_files: bool,
    config: Config,
    layout: Layout,
    /// The layouts that tell, by the host's paths, what a command can change.
    host_layouts: Vec<Layout>,
    /// This is true once the host's paths no longer lead to the host's files in this process.
    has_left_host: bool,
    /// This leads back to those files.
    host_tree: Option<OwnedFd>,
    /// This detached mount stands for the only layer of the image.
    image_mount: Option<OwnedFd>,
    /// The real path of the configuration's root.
    root: Option<PathBuf>,
    layers: Layers,
    seccomp_filter: Option<Filter>,
    writable_paths: WritablePaths,
    /// Whether a command may write to the processes' folders in `/proc`.
    is_proc_writable: bool,
    /// These stay open so that the caller's terminals keep their names.
    reserved_terminals: Vec<OwnedFd>,
    /// The Landlock rules of the command that is about to start.
    landlock_ruleset: Option<OwnedFd>,
    kept_layers: BTreeMap<PathBuf, KeptLayers>,
    helper: Option<CommandEnd>,
    other_ids: Option<OtherIdsFlag>,
}

impl Sandbox {
    /// Checks the configuration and plans the file system.
    ///
    /// On the host, a writable repository gets a hooks folder if it has none, and the first use of
    /// a writable folder is recorded in `/var/tmp`.
    pub fn plan(config: Config, protected: &ProtectedFiles) -> Result<Self> {
        let root = plan::resolve_root(&config)?;
        let Plan {
            layout,
            mut host_layouts,
        } = plan::plan(&config, root.as_deref(), protected, &Host::inspect(&config))?;
        for on_host in &mut host_layouts {
            git::create_hooks_folders(on_host)?;
            git::record_writable_folders(on_host);
            git::note_start(on_host);
        }
        Ok(Self {
            is_quiet: false,
            is_observed: false,
            may_inherit_files: true,
            layers: Layers::new(config.mode),
            config,
            layout,
            host_layouts,
            has_left_host: false,
            host_tree: None,
            image_mount: None,
            root,
            seccomp_filter: None,
            writable_paths: WritablePaths::default(),
            is_proc_writable: false,
            reserved_terminals: Vec::new(),
            landlock_ruleset: None,
            kept_layers: BTreeMap::new(),
            helper: None,
            other_ids: None,
        })
    }

    /// Plans a sandbox whose report shows what this machine supports. It tries every layer, grants
    /// none of the caller's folders, and prints no warning.
    pub fn trial() -> Result<Self> {
        let mut config = Config::empty(SandboxMode::BestEffort);
        // An unprivileged overlay refuses a folder with mounts below it, and these have none.
        let candidates = ["/usr/share", "/usr/bin", "/bin"].map(PathBuf::from);
        if let Some(folder) = candidates.into_iter().find(|folder| folder.is_dir()) {
            config.overlay.push(folder);
        }
        let mut sandbox = Self::plan(config, &ProtectedFiles::default())?;
        sandbox.is_quiet = true;
        Ok(sandbox)
    }

    /// Returns the folders that the workspace must keep. The one around the working directory
    /// comes first.
    pub fn folders_to_keep(&self) -> Vec<FolderToKeep> {
        let mut folders = Vec::new();
        for (inside, &role) in &self.layout.kept {
            let mut entries = self.layout.entries().iter().rev();
            let entry = entries.find(|entry| entry.path == *inside && entry.moved_from.is_some());
            folders.push(FolderToKeep {
                path: entry.map_or(inside.clone(), |entry| entry.host_path().into()),
                inside: inside.clone(),
                role,
            });
        }
        let cwd = &self.config.paths.cwd;
        folders.sort_by_key(|it| (it.role != KeptRole::Granted, !cwd.starts_with(&it.inside)));
        folders
    }

    /// Makes the writes to the folder at this path in the sandbox go to these layers.
    pub fn keep_in(&mut self, inside: PathBuf, layers: KeptLayers) {
        self.kept_layers.insert(inside, layers);
    }

    /// Makes this detached mount stand for the only layer of the image.
    pub fn set_image_mount(&mut self, mount: OwnedFd) {
        self.image_mount = Some(mount);
    }

    /// Returns the files and folders of the host that a command can change.
    pub fn writable_on_host(&self) -> Vec<PathBuf> {
        let entries = self.layout.entries().iter();
        let writable = entries.filter(|entry| entry.view == View::Writable);
        writable.map(|entry| entry.host_path().into()).collect()
    }

    /// Lets the command find the terminals among its standard descriptors by name. This is not
    /// for a command that gets a terminal of its own, which must not reach the caller's.
    pub fn show_terminals(&mut self, descriptors: &Descriptors) {
        plan::show_terminals(&mut self.layout, descriptors);
    }

    /// Returns which layers [`Self::build`] has put in force, and which are missing.
    pub fn report(&self) -> &SandboxReport {
        self.layers.report()
    }
}
