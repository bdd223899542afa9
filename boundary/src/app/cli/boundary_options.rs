//! The options that `run` and `hold` share: all that shapes the boundary itself.

use std::path::PathBuf;

use boundary_report::{Containment, SandboxMode};
use boundary_supervisor::descriptors::Descriptors;
use clap::{Args, ValueEnum};

use super::options::Setting;
use super::state_options::Serving;
use crate::error::{Result, refuse};
use crate::spec::Limits;
use crate::spec::Spec;
use crate::spec::overrides::Overrides;
use crate::spec::policy_file::{Net, SandboxPolicy};
use crate::spec::sandbox_defaults::apply_sandbox_defaults;
use crate::spec::values::{self, Limit};

#[derive(Args, Debug, Default, PartialEq)]
pub struct BoundaryOptions {
    #[command(flatten)]
    setting: Setting,
    #[command(flatten)]
    serving: Serving,
    #[command(flatten)]
    sandboxing: Sandboxing,
    #[command(flatten)]
    limiting: Limiting,

    /// What keeps the tree from escaping; `boundary doctor` shows what `auto` picks
    #[arg(
        long,
        value_name = "KIND",
        default_value = "auto",
        help_heading = "Containment"
    )]
    pub containment: ContainmentName,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, ValueEnum)]
pub enum ContainmentName {
    #[default]
    Auto,
    Init,
    Namespace,
    Subreaper,
}

impl BoundaryOptions {
    pub fn refine(self, spec: &mut Spec, descriptors: &Descriptors) -> Result<()> {
        spec.containment = match self.containment {
            ContainmentName::Auto => None,
            ContainmentName::Init => Some(Containment::Init),
            ContainmentName::Namespace => Some(Containment::Namespace),
            ContainmentName::Subreaper => Some(Containment::Subreaper),
        };
        let mut overrides = Overrides::from(self.setting);
        if let Some(policy) = self.sandboxing.policy()? {
            if let Some(other) = spec.containment.filter(|&it| {
                it != Containment::Namespace && policy.mode() != SandboxMode::BestEffort
            }) {
                refuse!(
                    "the sandbox is made of namespaces, and {other} has none; leave out --containment, or use --sandbox=best-effort"
                );
            }
            if let Some(closed) = policy
                .keep_fd
                .iter()
                .find(|&&fd| descriptors.get(fd.into()).is_none() && !spec.workload.argv.is_empty())
            {
                refuse!("--keep-fd {closed}: that descriptor is not open");
            }
            let paths = apply_sandbox_defaults(&policy, &spec.workload, &mut overrides)?;
            spec.sandbox = Some(policy.into_config(paths));
        }
        overrides.apply(&mut spec.workload)?;
        spec.live = self.serving.spec(overrides)?;
        let Limiting {
            memory,
            pids,
            cpus,
            cpu_time,
            cgroup_parent,
        } = self.limiting;
        spec.limits = Limits {
            memory,
            pids,
            cpus,
            cpu_time: cpu_time.unwrap_or_default().0,
            cgroup_parent,
        };
        Ok(())
    }
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Sandbox")]
struct Sandboxing {
    /// Only the working directory is writable; no network, no privileges, a throwaway home
    #[arg(long, value_name = "MODE", require_equals = true)]
    sandbox: Option<Option<ModeName>>,

    /// Make this writable too
    #[arg(long, value_name = "PATH")]
    write: Vec<PathBuf>,

    /// Show this, read-only
    #[arg(long, value_name = "PATH")]
    read: Vec<PathBuf>,

    /// Show this as empty
    #[arg(long, value_name = "PATH")]
    hide: Vec<PathBuf>,

    /// Make this folder writable, and throw the writes away
    #[arg(long, value_name = "PATH")]
    overlay: Vec<PathBuf>,

    /// Use this folder as the root
    #[arg(long, value_name = "DIR")]
    root: Option<PathBuf>,

    /// The network [default: none]
    #[arg(long, hide_possible_values = true, value_name = "none|host")]
    net: Option<Net>,

    /// Pass this variable on
    #[arg(long, value_name = "NAME")]
    keep_env: Vec<String>,

    /// Pass this descriptor on
    #[arg(long, value_name = "N")]
    keep_fd: Vec<u16>,

    /// Read these options from a TOML file; implies --sandbox
    #[arg(long, value_name = "FILE")]
    policy: Option<PathBuf>,
}

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
enum ModeName {
    Default,
    Strict,
    BestEffort,
}

impl Sandboxing {
    fn policy(self) -> Result<Option<SandboxPolicy>> {
        let Self {
            sandbox: asked,
            write,
            read,
            hide,
            overlay,
            root,
            net,
            keep_env,
            keep_fd,
            policy: file,
        } = self;
        let sandbox = asked.flatten().map(|mode| match mode {
            ModeName::Default => SandboxMode::Default,
            ModeName::Strict => SandboxMode::Strict,
            ModeName::BestEffort => SandboxMode::BestEffort,
        });
        let flags = SandboxPolicy {
            sandbox,
            write,
            read,
            hide,
            overlay,
            root,
            net,
            keep_env,
            keep_fd,
            ..SandboxPolicy::default()
        };
        match (file, asked) {
            (Some(file), _) => {
                let mut policy = SandboxPolicy::load(&file)?;
                policy.extend(flags);
                Ok(Some(policy))
            }
            (None, Some(_)) => Ok(Some(flags)),
            (None, None) if flags == SandboxPolicy::default() => Ok(None),
            (None, None) => refuse!(
                "--write, --read, --hide, --overlay, --root, --net and --keep-* adjust a sandbox; add --sandbox"
            ),
        }
    }
}

#[derive(Args, Debug, Default, PartialEq)]
#[command(next_help_heading = "Limits on the whole tree")]
struct Limiting {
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

fn cores(text: &str) -> Result<f64, &'static str> {
    text.parse()
        .ok()
        .filter(|cores| (0.01..=10_000.0).contains(cores))
        .ok_or("write a number from 0.01 to 10000")
}
