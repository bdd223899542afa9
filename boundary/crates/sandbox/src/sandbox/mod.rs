//! The [`Sandbox`], which applies each layer in the right process and in the right order.

use std::collections::BTreeMap;
use std::fs::File;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use boundary_report::{SandboxLayer, SandboxMode, SandboxReport};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::writer::print_line;
use boundary_sys::error::{Step, StepError};
use boundary_sys::sandbox as sys;
use rustix::io::Errno;
use rustix::process::{
    DumpableBehavior, chdir, chroot, fchdir, getegid, geteuid, set_dumpable_behavior,
};
use rustix::thread::{CapabilitySet, UnshareFlags, set_no_new_privs};

use crate::config::{
    Config, FolderToKeep, KeptLayers, KeptRole, Namespaces, Network, ProtectedFiles,
};
use crate::denials::{DenialQuery, Grant, Observer};
use crate::error::Result;
use crate::helper::{CommandEnd, OtherIdsFlag};
use crate::landlock::{self, WritablePaths};
use crate::layers::{Importance, Layers};
use crate::layout::{Layout, View};
use crate::loopback::PendingNetwork;
use crate::mount::{self, Mounter, is_folder};
use crate::plan::{self, Host, Plan};
use crate::seccomp::{Extras, Filter, IdChanges};
use crate::{capabilities, git};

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

    /// Returns whether some calls of the commands must pass through [`crate::helper::serve`].
    pub fn needs_helper(&self) -> bool {
        self.is_observed || self.layout.has_workspace || self.guards_set_id()
    }

    /// Returns whether the commands run in an image, and can change the mode of a file of the host.
    fn guards_set_id(&self) -> bool {
        self.config.image.is_some()
            && (self.may_inherit_files || !self.writable_on_host().is_empty())
    }

    fn compile_filter(&self, guards_set_id: bool) -> Result<Filter, StepError> {
        Filter::compile(Extras {
            passes_renames_on: self.layout.has_workspace,
            id_changes: self.id_changes(),
            guards_set_id,
            is_observed: self.is_observed,
        })
    }

    /// Lets the next command use `openat2`, although no filter can see its mode. This is only for a
    /// fork of our own that sets no set-id bit and runs no program. Its supervisor calls this.
    pub fn trust_modes_of_command(&mut self) -> Result<(), StepError> {
        if self.guards_set_id() && self.seccomp_filter.is_some() {
            self.seccomp_filter = Some(self.compile_filter(false)?);
        }
        Ok(())
    }

    /// Returns what the helper needs to record denials, if it is to. `spell` writes a grant as flags.
    pub fn observer(&self, spell: fn(&Grant) -> String) -> Option<Observer> {
        self.is_observed
            .then(|| Observer::new(&self.layout, &self.config, spell))
    }

    /// Has the denials of the next command recorded. Its supervisor calls this before it forks.
    pub fn observe_command(&mut self) -> Result<Option<DenialQuery>, StepError> {
        match &mut self.helper {
            Some(helper) if self.is_observed => helper.observe().map(Some),
            _ => Ok(None),
        }
    }

    fn id_changes(&self) -> IdChanges {
        match &self.config.image {
            Some(image) if !image.has_id_range => IdChanges::Pretended,
            Some(_) if !self.writable_on_host().is_empty() => IdChanges::PassedOn,
            _ => IdChanges::Unfiltered,
        }
    }

    /// Connects the commands to the helper. With `None`, this process lets go of that link.
    pub fn set_helper(&mut self, helper: Option<CommandEnd>) {
        if let Some(helper) = &helper {
            self.other_ids = Some(helper.other_ids);
        }
        self.helper = helper;
    }

    /// Returns whether a command in an image may have left a file of another owner on the host.
    pub fn has_used_other_ids(&self) -> bool {
        self.id_changes() == IdChanges::PassedOn && self.other_ids.is_some_and(OtherIdsFlag::is_set)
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

    /// Builds the layers that all commands share. The boundary calls this in its new namespaces.
    ///
    /// `tmpfs_size` limits the bytes in the temporary folders and the overlays together.
    /// `are_tasks_counted` rules out a second thread, whose PID stays taken briefly after its end.
    /// A filtered network is passed to `offer_network` as soon as this process is in it.
    pub fn build(
        &mut self,
        namespaces: &Namespaces,
        tmpfs_size: Option<u64>,
        are_tasks_counted: bool,
        offer_network: impl FnOnce() -> Result<(), StepError>,
    ) -> Result<(), StepError> {
        if let Namespaces::Unavailable(reason) = namespaces {
            self.record_missing_namespaces(reason)?;
        } else {
            // The network comes first, because its settings are written through `/proc`.
            let network = match self.config.network {
                Network::Host => None,
                Network::Loopback if are_tasks_counted => Some(PendingNetwork::at_once()),
                Network::Loopback => Some(PendingNetwork::in_thread()),
                // No mode can do without this, because the command would get the host's network.
                Network::Filtered => {
                    PendingNetwork::at_once().enter()?;
                    offer_network()?;
                    Some(PendingNetwork::Finished(Ok(())))
                }
            };
            self.mount(namespaces, tmpfs_size)?;
            self.layers.add(SandboxLayer::Files);
            self.layers.add(SandboxLayer::Processes);
            if let Some(network) = network {
                self.layers.record(SandboxLayer::Network, network.enter())?;
            }
            self.create_namespaces()?;
            self.open_process_folders()?;
        }

        // This process's memory holds the caller's whole environment, and its descriptors lead
        // out of the sandbox.
        set_dumpable_behavior(DumpableBehavior::NotDumpable).step("hide the boundary's memory")?;
        self.layers.add(SandboxLayer::Capabilities);
        self.layers.add(SandboxLayer::Environment);
        let filter = self.compile_filter(self.guards_set_id());
        self.seccomp_filter = self.layers.record(SandboxLayer::Seccomp, filter)?;
        self.build_landlock()?;
        if !self.is_quiet {
            for warning in self.layers.warnings() {
                print_line(format_args!("warning: {warning}"));
            }
        }
        // The report has no place for these, so they are printed in any case.
        if self.layers.has(SandboxLayer::Files) {
            for warning in &self.layout.warnings {
                print_line(format_args!("warning: {warning}"));
            }
        }
        Ok(())
    }

    /// Records as missing every layer that depends on namespaces.
    fn record_missing_namespaces(&mut self, reason: &str) -> Result<(), StepError> {
        let error = StepError::because("make namespaces", reason);
        // No mode can do without the root, because the host's root would run another program, nor
        // without the filter, because the host's network is open, nor without a workspace or a mount.
        let is_filtered = self.config.network == Network::Filtered;
        let needs_mounts = self.layout.has_workspace || self.layout.has_moved_entries();
        if self.root.is_some() || is_filtered || needs_mounts {
            return Err(error);
        }
        let mut missing = vec![SandboxLayer::Files, SandboxLayer::Processes];
        if self.config.network != Network::Host {
            missing.push(SandboxLayer::Network);
        }
        missing.extend([SandboxLayer::Ipc, SandboxLayer::Hostname]);
        for layer in missing {
            self.layers
                .record_missing(layer, Importance::Required, error.clone())?;
        }
        Ok(())
    }

    fn mount(&mut self, namespaces: &Namespaces, tmpfs_size: Option<u64>) -> Result<(), StepError> {
        let mounter = Mounter {
            layout: &self.layout,
            root: self.root.as_deref(),
            owner: self.config.paths.owner,
            tmpfs_size,
            namespaces,
            kept_layers: &self.kept_layers,
            image_mount: self.image_mount.as_ref(),
        };
        let mounted = mounter.mount()?;
        let own_files = mounted.own_files.filter(|_| self.guards_set_id());
        if let Some(helper) = &mut self.helper {
            helper.describe_mounts(&mounted.kept_devices, own_files.as_ref());
            if self.config.image.is_some() {
                let namespace = File::open("/proc/self/ns/user").step("open the user namespace")?;
                helper.user_namespace = Some(namespace.into());
            }
        }
        self.has_left_host = self.layout.has_moved_entries();
        self.host_tree = mounted.host_tree;
        self.reserved_terminals = mounted.reserved_terminals;
        for overlay in mounted.refused_overlays {
            let importance = if overlay.is_required {
                Importance::Required
            } else {
                Importance::Optional
            };
            self.layers
                .record_missing(SandboxLayer::Overlay, importance, overlay.error)?;
        }
        // The old working directory still leads into what the mounts have covered.
        chdir("/").step("enter the sandbox")
    }

    fn open_process_folders(&mut self) -> Result<(), StepError> {
        // A configuration that names `/proc` itself gets what it asked for.
        let is_named = match self.layout.view_of(Path::new("/proc")) {
            Some(View::ReadOnly) if self.config.has_own_root() => false,
            _ => self.layout.has_entry(Path::new("/proc")),
        };
        if !is_named {
            let has_private_network = self.layers.has(SandboxLayer::Network);
            self.is_proc_writable = mount::open_process_folders(has_private_network)
                .step("guard the host's files in /proc")?;
        }
        Ok(())
    }

    fn create_namespaces(&mut self) -> Result<(), StepError> {
        let ipc = sys::unshare(UnshareFlags::NEWIPC).step("create an IPC namespace");
        self.layers.record(SandboxLayer::Ipc, ipc)?;
        let uts = sys::unshare(UnshareFlags::NEWUTS).step("create a UTS namespace");
        self.layers.record(SandboxLayer::Hostname, uts)?;
        Ok(())
    }

    fn build_landlock(&mut self) -> Result<(), StepError> {
        let abi = sys::landlock_abi()
            .step("use Landlock (it takes Linux 5.13, with landlock among its lsm=)");
        let abi = self
            .layers
            .record(SandboxLayer::Landlock, abi)?
            .unwrap_or(0);
        self.writable_paths = if self.layers.has(SandboxLayer::Files) {
            WritablePaths::open(&self.layout)
        } else {
            WritablePaths::open_without_mounts(&self.layout)
        };
        if self.is_proc_writable {
            self.writable_paths.add_proc();
        }
        if self.config.has_own_root() {
            self.writable_paths.keep_programs_in_root()?;
        }
        if abi >= landlock::ABI_WITH_SCOPES {
            landlock::scope_self()?;
        }
        let needed = landlock::ABI_WITH_UNIX_SOCKETS;
        if abi >= needed {
            self.layers.add(SandboxLayer::UnixSockets);
            return Ok(());
        }
        let error = StepError::because(
            "block every host Unix socket",
            format_args!("this kernel has Landlock ABI {abi}, and it takes {needed}"),
        );
        self.layers
            .record_missing(SandboxLayer::UnixSockets, Importance::Optional, error)
    }

    /// Drops the descriptors that a command may not inherit, and creates its Landlock rules. The
    /// command's supervisor calls this before it forks.
    pub fn prepare(&mut self, descriptors: &mut Descriptors) -> Result<(), StepError> {
        descriptors.retain(|number| number <= 2 || self.keeps_descriptor(number));
        for (number, fd) in descriptors.iter() {
            // Paths that start at an open folder bypass the mounts. Through one, root in an image
            // could give any of the caller's files to another user.
            let is_allowed = self.keeps_descriptor(number) && self.config.image.is_none();
            if !is_allowed && is_folder(fd) {
                let step = format!("pass descriptor {number}, which leads out of the sandbox");
                return Err(StepError::new(step, Errno::ISDIR));
            }
        }
        if self.layers.has(SandboxLayer::Landlock) {
            let inherited = descriptors.iter().map(|(_, fd)| fd);
            let ruleset = landlock::command_ruleset(&self.writable_paths, inherited)?;
            self.landlock_ruleset = Some(ruleset);
        }
        Ok(())
    }

    fn keeps_descriptor(&self, number: RawFd) -> bool {
        self.config
            .keep_fd
            .iter()
            .any(|&kept| RawFd::from(kept) == number)
    }

    fn kept_capabilities(&self) -> CapabilitySet {
        match self.config.image {
            Some(_) => capabilities::OF_ROOT_IN_IMAGE,
            None => CapabilitySet::empty(),
        }
    }

    /// Keeps the command from ever gaining a capability that it is not to have. The command's
    /// process calls this before it changes its user.
    pub fn limit_capabilities(&self) {
        capabilities::limit_bounding_set(self.kept_capabilities());
    }

    /// Gives up the privileges of the command's process. This is its last step before `exec`, and
    /// it runs after `vfork`, so it must not allocate.
    pub fn confine(&self) -> Result<(), StepError> {
        if geteuid().is_root() {
            capabilities::keep_only(self.kept_capabilities())?;
        } else {
            capabilities::drop_all()?;
        }
        set_no_new_privs(true).step("give up new privileges")?;
        if let Some(ruleset) = &self.landlock_ruleset {
            landlock::restrict_self(ruleset.as_fd())?;
        }
        let (mut listener, mut hears_id_changes) = (None, false);
        if let Some(filter) = &self.seccomp_filter {
            // Where the kernel gives no listener, renaming a folder of the host fails with `EXDEV`.
            if self.helper.is_some() {
                listener = filter.apply_with_listener().ok();
                hears_id_changes = listener.is_some();
                listener = listener.or_else(|| filter.apply_with_set_id_listener());
            }
            if listener.is_none() {
                filter.apply()?;
            }
        }
        let Some(helper) = &self.helper else {
            return Ok(());
        };
        if !hears_id_changes || !geteuid().is_root() || !getegid().is_root() {
            helper.other_ids.set();
        }
        match listener {
            Some(listener) => helper.send(&listener),
            None => Ok(()),
        }
    }

    /// Makes the host's paths lead to the host's files again, for a boundary that must clean up in
    /// the launcher's place. Every command must be gone.
    pub fn return_to_host(&mut self) {
        if let Some(tree) = &self.host_tree {
            self.has_left_host = fchdir(tree).and_then(|()| chroot(".")).is_err();
        }
    }

    /// Returns whether this process can reach the host's files by their own paths.
    pub fn sees_host(&self) -> bool {
        !self.has_left_host
    }

    /// Disarms the git files that the command created where no mount could prevent it. The last
    /// layer calls this once the tree is gone.
    pub fn quarantine_planted_files(&self, event_log: &EventLog) {
        if self.sees_host() {
            for layout in &self.host_layouts {
                git::inspect_known_files(layout, &self.config, event_log);
            }
        }
    }

    /// Does the same for files that lost their mounts, and for new and nested repositories. This
    /// may read every writable folder, so only one process calls it. It gives up sooner once
    /// `is_stopping` returns true.
    pub fn quarantine_planted_repositories(
        &self,
        event_log: &EventLog,
        is_stopping: &dyn Fn() -> bool,
    ) {
        if self.sees_host() {
            for layout in &self.host_layouts {
                git::check_replaced_files(layout, event_log);
                git::inspect_other_repositories(layout, &self.config, event_log, is_stopping);
            }
        }
    }
}
