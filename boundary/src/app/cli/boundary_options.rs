//! Declares the options that shape the boundary itself, which `run` and `hold` share.

use std::ffi::OsString;
use std::path::PathBuf;

use boundary_report::{Containment, SandboxMode};
use boundary_supervisor::descriptors::Descriptors;
use clap::{Args, ValueEnum};

use super::override_options::OverrideOptions;
use super::state_options::LiveOptions;
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::runtime::launcher::{SetUpWatch, Subject};
use crate::spec::image_defaults::apply_image_defaults;
use crate::spec::network::warn_of_loopback_rules;
use crate::spec::overrides::Overrides;
use crate::spec::sandbox_defaults::apply_sandbox_defaults;
use crate::spec::sandbox_policy::SandboxPolicy;
use crate::spec::values::{self, Limit};
use crate::spec::{Limits, Spec};

#[derive(Args, Debug, Default, PartialEq)]
pub(super) struct BoundaryOptions {
    #[command(flatten)]
    overrides: OverrideOptions,
    #[command(flatten)]
    live: LiveOptions,
    #[command(flatten)]
    pub(super) sandbox: SandboxPolicy,
    #[command(flatten)]
    limits: LimitOptions,

    /// What keeps the tree from escaping; `boundary doctor` shows what `auto` picks
    #[arg(
        long,
        value_name = "KIND",
        default_value = "auto",
        help_heading = "Containment"
    )]
    pub(super) containment: ContainmentName,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub(super) enum ContainmentName {
    #[default]
    Auto,
    Init,
    Namespace,
    Subreaper,
}

impl BoundaryOptions {
    /// Starts the watch that keeps a stop working while [`Self::apply_to`] reads files.
    pub(super) fn watch_set_up(
        &self,
        subject: Subject,
        spec: &mut Spec,
        caller: &Caller,
    ) -> SetUpWatch {
        spec.containment = match self.containment {
            ContainmentName::Auto => None,
            ContainmentName::Init => Some(Containment::Init),
            ContainmentName::Namespace => Some(Containment::Namespace),
            ContainmentName::Subreaper => Some(Containment::Subreaper),
        };
        let plain = Self {
            containment: self.containment,
            ..Self::default()
        };
        SetUpWatch::start(subject, spec, caller, *self != plain)
    }

    pub(super) fn apply_to(
        self,
        subject: Subject,
        spec: &mut Spec,
        descriptors: &Descriptors,
    ) -> Result<()> {
        let mut overrides = self.overrides.into_overrides();
        let mut workspace = None;
        // A plain run skips the call, and so its stack frame.
        if self.sandbox != SandboxPolicy::default() {
            workspace = apply_sandbox(self.sandbox, subject, spec, descriptors, &mut overrides)?;
        }
        if matches!(subject, Subject::Run) && spec.workload.argv.is_empty() {
            spec.workload.argv = overrides.default_command();
            if spec.workload.argv.is_empty() {
                refuse!("there is no command, and no image that names one; give it after `--`");
            }
        }
        let has_terminal = spec.image.is_some() && (spec.output.tty || descriptors.has_terminal());
        overrides.apply(None, &mut spec.workload, has_terminal)?;
        spec.live = self.live.into_spec(overrides, workspace)?.map(Box::new);
        spec.limits = self.limits.into();
        if let Some(network) = &mut spec.network {
            // `boundary net` shows the ports of a live boundary.
            network.announces_ports &= spec.live.is_none() && !spec.evidence.quiet;
            if !spec.evidence.quiet {
                warn_of_loopback_rules(&network.changes);
            }
        }
        Ok(())
    }
}

/// Puts the sandbox that the options ask for into `spec`, and returns the name of its workspace.
#[inline(never)] // This keeps its large frame off the stack of a plain run.
fn apply_sandbox(
    options: SandboxPolicy,
    subject: Subject,
    spec: &mut Spec,
    descriptors: &Descriptors,
    overrides: &mut Overrides,
) -> Result<Option<OsString>> {
    let Some(mut policy) = options.resolve()? else {
        return Ok(None);
    };
    check_containment(&policy, spec.containment)?;
    // Without a command, the kept descriptors are those of each later `exec`.
    if matches!(subject, Subject::Run) {
        check_kept_descriptors(&policy, descriptors)?;
    }
    let mut network = policy.network_spec()?;
    if network.is_none() && spec.evidence.records_denials {
        network = policy.imply_filtered_network();
    }
    spec.network = network.map(Box::new);
    let mut workspace = None;
    if let Some(name) = &policy.workspace {
        spec.workspace = Some(name.location()?);
        workspace = Some(name.anchored());
    }
    spec.image = policy.find_image(spec.workspace.as_ref())?.map(Box::new);
    // The image's signal is meant for its own command. Others may well ignore a QUIT or a WINCH.
    if matches!(subject, Subject::Run) && spec.workload.argv.is_empty() {
        spec.adopt_stop_signal_of_image()?;
    }
    let (paths, root) = match &mut spec.image {
        Some(image) => {
            let (paths, root) = apply_image_defaults(&policy, image, &spec.workload, overrides)?;
            (paths, Some(root))
        }
        None => (
            apply_sandbox_defaults(&policy, &spec.workload, overrides)?,
            None,
        ),
    };
    spec.sandbox = Some(Box::new(policy.into_config(paths, root)));
    Ok(workspace)
}

fn check_containment(policy: &SandboxPolicy, containment: Option<Containment>) -> Result<()> {
    if let Some(containment) = containment
        && containment != Containment::Namespace
        && policy.mode() != SandboxMode::BestEffort
    {
        refuse!(
            "the sandbox is made of namespaces, and {containment} has none; leave out \
             --containment, or use --sandbox=best-effort"
        );
    }
    Ok(())
}

fn check_kept_descriptors(policy: &SandboxPolicy, descriptors: &Descriptors) -> Result<()> {
    for &number in &policy.keep_fd {
        if descriptors.get(number.into()).is_none() {
            refuse!("--keep-fd {number}: that descriptor is not open");
        }
    }
    Ok(())
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Limits on the whole tree")]
struct LimitOptions {
    /// Stop when it uses more memory, and exit 137
    #[arg(long, value_name = "SIZE", value_parser = values::size, allow_hyphen_values = true)]
    memory: Option<u64>,

    /// Refuse more processes and threads than this
    #[arg(long, value_name = "N", value_parser = clap::value_parser!(u64).range(1..=4_000_000))]
    pids: Option<u64>,

    /// Slow it to this many cores; needs a cgroup
    #[arg(long, value_name = "N", value_parser = cores, allow_hyphen_values = true)]
    cpus: Option<f64>,

    /// Stop after this much CPU time, and exit 124
    #[arg(long, value_name = "D", value_parser = values::limit, allow_hyphen_values = true)]
    cpu_time: Option<Limit>,

    /// Make the tree's cgroup in this one, rather than in our own
    #[arg(long, value_name = "DIR")]
    cgroup_parent: Option<PathBuf>,
}

impl From<LimitOptions> for Limits {
    fn from(options: LimitOptions) -> Self {
        Self {
            memory: options.memory,
            pids: options.pids,
            cpus: options.cpus,
            cpu_time: options.cpu_time.unwrap_or_default().0,
            cgroup_parent: options.cgroup_parent,
        }
    }
}

fn cores(text: &str) -> Result<f64, &'static str> {
    match text.parse() {
        Ok(cores) if (0.01..=10_000.0).contains(&cores) => Ok(cores),
        _ => Err("write a number from 0.01 to 10000"),
    }
}
