//! Builds the layers that all commands share, in the boundary process.

use std::fs::File;
use std::path::Path;

use boundary_report::SandboxLayer;
use boundary_supervisor::writer::print_line;
use boundary_sys::error::{Step, StepError};
use boundary_sys::sandbox as sys;
use rustix::process::{DumpableBehavior, chdir, set_dumpable_behavior};
use rustix::thread::UnshareFlags;

use super::Sandbox;
use crate::config::{Namespaces, Network};
use crate::landlock::{self, WritablePaths};
use crate::layers::Importance;
use crate::layout::View;
use crate::loopback::PendingNetwork;
use crate::machine_steps;
use crate::mount::{self, Mounter};

impl Sandbox {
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
        let ipc = sys::unshare(UnshareFlags::NEWIPC).step(machine_steps::CREATE_IPC);
        self.layers.record(SandboxLayer::Ipc, ipc)?;
        let uts = sys::unshare(UnshareFlags::NEWUTS).step(machine_steps::CREATE_UTS);
        self.layers.record(SandboxLayer::Hostname, uts)?;
        Ok(())
    }

    fn build_landlock(&mut self) -> Result<(), StepError> {
        let abi = sys::landlock_abi().step(machine_steps::USE_LANDLOCK);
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
            machine_steps::BLOCK_UNIX_SOCKETS,
            format_args!("this kernel has Landlock ABI {abi}, and it takes {needed}"),
        );
        self.layers
            .record_missing(SandboxLayer::UnixSockets, Importance::Optional, error)
    }
}
