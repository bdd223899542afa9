//! `--sandbox`, in three steps. The launcher plans it, so that bad input is refused before anything starts. The
//! boundary builds the namespaces and mounts that its commands share. Each command gives up its privileges as the
//! last thing before `exec`. The layers that stop it keep theirs, so the guarantee holds unchanged.

pub mod capabilities;
mod config;
mod error;
mod git;
mod home;
mod landlock;
mod layout;
mod mounts;
mod seccomp;

use std::os::fd::{AsFd, OwnedFd};
use std::path::PathBuf;

use boundary_report::{Gap, SandboxLayer, SandboxMode, SandboxReport};
use boundary_supervisor::descriptors::Descriptors;
use boundary_supervisor::writer::print_line;
use boundary_sys::error::{Step, StepError};
use rustix::fs::Mode;
use rustix::io::Errno;
use rustix::process::{DumpableBehavior, set_dumpable_behavior, umask};
use rustix::thread::{self, UnshareFlags};

pub use self::config::{Config, Namespaces, WorkingPaths};
pub use self::error::{Error, PathRole};
pub use self::layout::ProtectedFiles;
use self::layout::{Layout, real_path};
use self::mounts::{Build, RefusedOverlay, is_folder};
use self::seccomp::Filter;
use crate::error::Result;
use boundary_sys::sandbox as sys;

pub struct Sandbox {
    config: Config,
    layout: Layout,
    root: Option<PathBuf>,
    report: SandboxReport,
    pub is_quiet: bool,
    filter: Option<Filter>,
    /// Where Landlock is to allow writing.
    writable: Vec<::landlock::PathFd>,
    /// The Landlock rules of the command that is about to start.
    ruleset: Option<OwnedFd>,
}

impl Sandbox {
    pub fn plan(config: Config, own: &ProtectedFiles) -> Result<Self> {
        let root = config
            .root
            .as_deref()
            .map(|root| real_path(root, PathRole::Root))
            .transpose()?;
        if let Some(file) = root.as_ref().filter(|root| !root.is_dir()) {
            return Err(Error::RootIsNotAFolder(file.clone()));
        }
        let layout = Layout::plan(&config, root.as_deref(), &config.paths, own)?;
        let report = SandboxReport {
            mode: config.mode,
            layers: Vec::new(),
            missing: Vec::new(),
        };
        Ok(Self {
            config,
            layout,
            root,
            report,
            is_quiet: false,
            filter: None,
            writable: Vec::new(),
            ruleset: None,
        })
    }

    /// One that tries every layer, shows nothing of the caller's and gives no warning, for `doctor`.
    pub fn trial() -> Result<Self> {
        // A folder that has no mounts below it, which an unprivileged overlay would refuse.
        let overlay = ["/usr/share", "/usr/bin", "/bin"]
            .into_iter()
            .map(PathBuf::from)
            .find(|folder| folder.is_dir());
        let config = Config {
            mode: SandboxMode::BestEffort,
            write: Vec::new(),
            read: Vec::new(),
            hide: Vec::new(),
            overlay: Vec::from_iter(overlay),
            root: None,
            has_host_network: false,
            keep_fd: Vec::new(),
            policy_file: None,
            paths: WorkingPaths {
                cwd: "/".into(),
                writable_cwd: None,
                homes: Vec::new(),
                owner: None,
            },
        };
        Self::plan(config, &ProtectedFiles::default()).map(|sandbox| Self {
            is_quiet: true,
            ..sandbox
        })
    }

    pub fn report(&self) -> &SandboxReport {
        &self.report
    }

    /// In the boundary. `size` bounds the throwaway folders.
    pub fn build(&mut self, choice: &Namespaces, size: Option<u64>) -> Result<(), StepError> {
        let namespaces = match choice {
            Namespaces::Privileged | Namespaces::Unprivileged => Ok(()),
            Namespaces::Unavailable(reason) => Err(StepError::new(
                format!("make namespaces ({reason})"),
                Errno::PERM,
            )),
        };
        match &namespaces {
            Ok(()) => self.mount(choice, size)?,
            // In another root it would be another command.
            Err(refusal) if self.root.is_some() => return Err(refusal.clone()),
            Err(_) => {}
        }
        self.note(SandboxLayer::Files, namespaces.clone())?;
        self.note(SandboxLayer::Processes, namespaces.clone())?;
        let unshare = |flags, step| {
            namespaces
                .clone()
                .and_then(|()| sys::unshare(flags).step(step))
        };
        if !self.config.has_host_network {
            let private = unshare(UnshareFlags::NEWNET, "create a network namespace");
            self.note(
                SandboxLayer::Network,
                private.and_then(|()| sys::bring_up_loopback().step("bring up the loopback")),
            )?;
        }
        self.note(
            SandboxLayer::Ipc,
            unshare(UnshareFlags::NEWIPC, "create an IPC namespace"),
        )?;
        self.note(
            SandboxLayer::Hostname,
            unshare(UnshareFlags::NEWUTS, "create a UTS namespace"),
        )?;

        // Our memory holds the caller's whole environment, and our descriptors lead outside.
        set_dumpable_behavior(DumpableBehavior::NotDumpable).step("hide the boundary's memory")?;
        self.report
            .layers
            .extend([SandboxLayer::Capabilities, SandboxLayer::Environment]);
        let filter = sys::has_seccomp()
            .step("use seccomp")
            .and_then(|()| Filter::compile());
        self.filter = self.note(SandboxLayer::Seccomp, filter)?;
        self.build_landlock()?;
        if !self.is_quiet {
            self.warn();
        }
        Ok(())
    }

    /// One line for each reason.
    fn warn(&self) {
        // The read-only stand-in for an overlay weakens nothing.
        let matters = |gap: &&Gap| {
            gap.layer != SandboxLayer::Overlay || self.report.mode == SandboxMode::BestEffort
        };
        let gaps: Vec<_> = self.report.missing.iter().filter(matters).collect();
        for alike in gaps.chunk_by(|a, b| a.reason == b.reason) {
            if alike[0].layer == SandboxLayer::UnixSockets {
                print_line("warning: this kernel is too old to block every host Unix socket");
            } else {
                let layers: Vec<_> = alike.iter().map(|gap| gap.layer.to_string()).collect();
                print_line(format_args!(
                    "warning: the sandbox lacks {}: {}",
                    layers.join(", "),
                    alike[0].reason
                ));
            }
        }
    }

    fn mount(&mut self, choice: &Namespaces, size: Option<u64>) -> Result<(), StepError> {
        let (layout, root, owner) = (&self.layout, self.root.as_deref(), self.config.paths.owner);
        let callers = umask(Mode::empty());
        let refused = Build {
            layout,
            root,
            owner,
            size,
            has_user_namespace: matches!(choice, Namespaces::Unprivileged),
        }
        .run();
        umask(callers);
        for RefusedOverlay {
            refusal,
            is_required,
        } in refused?
        {
            self.lack(SandboxLayer::Overlay, refusal, !is_required)?;
        }
        // The old working directory still leads into what is now covered.
        rustix::process::chdir("/").step("enter the sandbox")
    }

    fn build_landlock(&mut self) -> Result<(), StepError> {
        let abi = sys::landlock_abi()
            .step("use Landlock (it takes Linux 5.13, with landlock among its lsm=)");
        let abi = self.note(SandboxLayer::Landlock, abi)?.unwrap_or(0);
        self.writable = landlock::open_places(
            self.layout
                .writable(self.report.layers.contains(&SandboxLayer::Files)),
        );
        if abi >= landlock::SCOPES {
            landlock::scope_self()?;
        }
        if abi >= landlock::UNIX_SOCKETS {
            self.report.layers.push(SandboxLayer::UnixSockets);
            return Ok(());
        }
        let step = format!(
            "block every host Unix socket (Landlock ABI {abi}; it takes {})",
            landlock::UNIX_SOCKETS
        );
        self.lack(
            SandboxLayer::UnixSockets,
            StepError::new(step, Errno::OPNOTSUPP),
            true,
        )
    }

    fn note<T>(
        &mut self,
        layer: SandboxLayer,
        tried: Result<T, StepError>,
    ) -> Result<Option<T>, StepError> {
        match tried {
            Ok(built) => {
                self.report.layers.push(layer);
                Ok(Some(built))
            }
            Err(refusal) => self.lack(layer, refusal, false).map(|()| None),
        }
    }

    /// The one place where a sandbox may turn out weaker than was asked, and it always says so.
    fn lack(
        &mut self,
        layer: SandboxLayer,
        refusal: StepError,
        is_usual_exception: bool,
    ) -> Result<(), StepError> {
        match self.report.mode {
            SandboxMode::Strict => return Err(refusal),
            SandboxMode::Default if !is_usual_exception => return Err(refusal),
            _ => self.report.missing.push(Gap {
                layer,
                reason: refusal.to_string(),
            }),
        }
        Ok(())
    }

    /// In the supervisor, for its one command.
    pub fn prepare(&mut self, descriptors: &mut Descriptors) -> Result<(), StepError> {
        let is_kept = |number| {
            self.config
                .keep_fd
                .iter()
                .any(|&kept| i32::from(kept) == number)
        };
        descriptors.retain(|number| number <= 2 || is_kept(number));
        if let Some((number, _)) = descriptors
            .iter()
            .find(|&(number, fd)| !is_kept(number) && is_folder(fd))
        {
            return Err(StepError::new(
                format!("pass descriptor {number}, which leads out of the sandbox"),
                Errno::ISDIR,
            ));
        }
        if self.report.layers.contains(&SandboxLayer::Landlock) {
            self.ruleset = Some(landlock::ruleset(
                &self.writable,
                descriptors.iter().map(|(_, fd)| fd),
            )?);
        }
        Ok(())
    }

    /// In the command's process, last of all.
    pub fn confine(&self) -> Result<(), StepError> {
        capabilities::drop_all()?;
        thread::set_no_new_privs(true).step("give up new privileges")?;
        self.ruleset
            .iter()
            .try_for_each(|ruleset| landlock::restrict(ruleset.as_fd()))?;
        self.filter.iter().try_for_each(Filter::apply)
    }

    /// Once the tree is gone: deals with what could not be kept from being written.
    pub fn quarantine_planted_files(&self) {
        self.layout
            .tripwires
            .iter()
            .for_each(|path| git::quarantine(path));
    }
}
