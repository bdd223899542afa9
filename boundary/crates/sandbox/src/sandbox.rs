//! The [`Sandbox`], which applies each layer in the right process and in the right order.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, OwnedFd, RawFd};
use std::path::{Path, PathBuf};

use boundary_report::{SandboxLayer, SandboxMode, SandboxReport};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::event_log::EventLog;
use boundary_supervisor::writer::print_line;
use boundary_sys::error::{Step, StepError};
use boundary_sys::sandbox as sys;
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, chdir, set_dumpable_behavior};
use rustix::thread::{UnshareFlags, set_no_new_privs};

use crate::config::{Config, KeptLayers, KeptRole, Namespaces, Network, ProtectedFiles};
use crate::error::Result;
use crate::landlock::{self, WritablePaths};
use crate::layers::{Importance, Layers};
use crate::layout::{Layout, View};
use crate::loopback::PendingNetwork;
use crate::mount::{self, Mounter, is_folder};
use crate::plan::{self, Host};
use crate::seccomp::Filter;
use crate::{capabilities, git, renames};

/// A planned sandbox. The crate's documentation says which process calls which method.
pub struct Sandbox {
    /// This is true if warnings about missing layers are left to the report.
    pub is_quiet: bool,
    config: Config,
    layout: Layout,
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
    rename_helper: Option<renames::CommandEnd>,
}

impl Sandbox {
    /// Checks the configuration and plans the file system.
    ///
    /// On the host, a writable repository gets a hooks folder if it has none, and the first use of
    /// a writable folder is recorded in `/var/tmp`.
    pub fn plan(config: Config, protected: &ProtectedFiles) -> Result<Self> {
        let root = plan::resolve_root(&config)?;
        let mut layout = plan::layout(&config, root.as_deref(), protected, &Host::inspect())?;
        git::create_hooks_folders(&mut layout)?;
        git::record_writable_folders(&layout);
        git::note_start(&mut layout);
        Ok(Self {
            is_quiet: false,
            layers: Layers::new(config.mode),
            config,
            layout,
            root,
            seccomp_filter: None,
            writable_paths: WritablePaths::default(),
            is_proc_writable: false,
            reserved_terminals: Vec::new(),
            landlock_ruleset: None,
            kept_layers: BTreeMap::new(),
            rename_helper: None,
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
    pub fn folders_to_keep(&self) -> Vec<(PathBuf, KeptRole)> {
        let mut folders = Vec::from_iter(self.layout.kept.clone());
        let cwd = &self.config.paths.cwd;
        folders.sort_by_key(|(path, role)| *role != KeptRole::Granted || !cwd.starts_with(path));
        folders
    }

    /// Gives each of [`Self::folders_to_keep`] its layers.
    pub fn keep_in(&mut self, layers: BTreeMap<PathBuf, KeptLayers>) {
        self.kept_layers = layers;
    }

    /// Passes the commands' renames to a process that runs [`renames::serve`]. With `None`, this
    /// process lets go of that link.
    pub fn set_rename_helper(&mut self, helper: Option<renames::CommandEnd>) {
        self.rename_helper = helper;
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
        self.seccomp_filter = self
            .layers
            .record(SandboxLayer::Seccomp, Filter::compile())?;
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
        // without the filter, because the host's network is open, nor without a workspace's mounts.
        let is_filtered = self.config.network == Network::Filtered;
        if self.root.is_some() || is_filtered || self.layout.has_workspace {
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
        };
        let mounted = mounter.mount()?;
        if let Some(helper) = &mut self.rename_helper {
            helper.set_devices(&mounted.kept_devices);
        }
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
            Some(View::ReadOnly) if self.root.is_some() => false,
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
            // Paths that start at an open folder bypass the mounts.
            if !self.keeps_descriptor(number) && is_folder(fd) {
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

    /// Gives up the privileges of the command's process. This is its last step before `exec`, and
    /// it runs after `vfork`, so it must not allocate.
    pub fn confine(&self) -> Result<(), StepError> {
        capabilities::drop_all()?;
        set_no_new_privs(true).step("give up new privileges")?;
        if let Some(ruleset) = &self.landlock_ruleset {
            landlock::restrict_self(ruleset.as_fd())?;
        }
        let Some(filter) = &self.seccomp_filter else {
            return Ok(());
        };
        // Where the kernel gives no listener, renaming a folder of the host fails with `EXDEV`.
        if let Some(helper) = &self.rename_helper
            && let Ok(listener) = filter.apply_with_listener()
        {
            return helper.send(&listener);
        }
        filter.apply()
    }

    /// Disarms the git files that the command created where no mount could prevent it. The last
    /// layer calls this once the tree is gone.
    pub fn quarantine_planted_files(&self, event_log: &EventLog) {
        git::inspect_known_files(&self.layout, &self.config, event_log);
    }

    /// Does the same for files that lost their mounts, and for new and nested repositories.
    /// This may read every writable folder, so only
    /// one process calls it. It gives up sooner once `is_stopping` returns true.
    pub fn quarantine_planted_repositories(
        &self,
        event_log: &EventLog,
        is_stopping: &dyn Fn() -> bool,
    ) {
        git::check_replaced_files(&self.layout, event_log);
        git::inspect_other_repositories(&self.layout, &self.config, event_log, is_stopping);
    }
}
