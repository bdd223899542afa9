//! Defines the scenarios, and builds the commands that set them up.

use std::path::{Path, PathBuf};

use crate::driver::Sandbox;
use crate::programs::{Programs, in_image};
use crate::verdict::Rule;

/// One way in which a sandbox is stopped, with the name that `--scenario` takes.
pub struct Scenario {
    pub name: &'static str,
    pub kind: Kind,
}

/// What runs in the sandbox, and how it is deleted.
#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// The workload only waits, and exits on TERM.
    Idle,
    /// The entrypoint is `boundary hold`, with no workload at all.
    Hold,
    /// The workload takes seconds to handle TERM.
    SlowHandler,
    /// The workload is in its slow handler before the stop begins.
    InsideHandler,
    /// The workload carries on after TERM, so the entrypoint must send KILL.
    IgnoresTerm,
    /// TERM is already pending at the entrypoint's first instruction.
    StartUp,
    /// Commands that were exec'd into the sandbox are still running.
    Exec,
    /// The platform deletes the sandbox with no grace.
    Forced,
    /// A bad init replaces the entrypoint, and must be caught breaking this rule.
    Control { init: &'static str, breaks: Rule },
}

/// Every scenario. The slowest come first, so that the others run beside them.
pub const SCENARIOS: [Scenario; 10] = [
    Scenario {
        name: "control-drops-term",
        kind: Kind::Control {
            init: "deaf",
            breaks: Rule::Deadline,
        },
    },
    Scenario {
        name: "control-exits-early",
        kind: Kind::Control {
            init: "deserter",
            breaks: Rule::Term,
        },
    },
    Scenario {
        name: "ignores-term",
        kind: Kind::IgnoresTerm,
    },
    Scenario {
        name: "slow-handler",
        kind: Kind::SlowHandler,
    },
    Scenario {
        name: "inside-handler",
        kind: Kind::InsideHandler,
    },
    Scenario {
        name: "exec",
        kind: Kind::Exec,
    },
    Scenario {
        name: "idle",
        kind: Kind::Idle,
    },
    Scenario {
        name: "hold",
        kind: Kind::Hold,
    },
    Scenario {
        name: "start-up",
        kind: Kind::StartUp,
    },
    Scenario {
        name: "forced",
        kind: Kind::Forced,
    },
];

/// The names of the workloads. Their files in the evidence folder begin with these.
pub const MAIN: &str = "workload";
pub const BOUNDARY_EXEC: &str = "boundary-exec";
const PLATFORM_EXEC: &str = "platform-exec";

const SLOW_HANDLER: &str = "--handler-ms=3000";

/// A scenario that has been prepared for one platform and entrypoint.
pub struct Plan {
    pub kind: Kind,
    pub sandbox: Sandbox,
    /// The workloads' names. The main workload comes first, if there is one, and then one for each
    /// exec command.
    pub workloads: Vec<&'static str>,
    /// This is true if the entrypoint is `boundary`, whose events and report are then evidence too.
    pub is_boundary: bool,
}

/// Builds the [`Plan`] of one sandbox.
pub struct Planner<'a> {
    pub programs: &'a Programs,
    pub has_containers: bool,
    pub name: String,
    pub folder: String,
}

impl Planner<'_> {
    /// Returns the plan, or the reason why the scenario does not apply.
    pub fn plan(self, kind: Kind) -> Result<Plan, &'static str> {
        let is_boundary =
            self.programs.entrypoint.is_none() && !matches!(kind, Kind::Control { .. });
        let mut workloads = vec![MAIN];
        let mut exec_commands = Vec::new();
        let wrapped = |options| [self.entrypoint(kind), self.timed_log(MAIN, options)].concat();
        let command = match kind {
            Kind::Idle | Kind::Control { .. } => wrapped(&[]),
            Kind::SlowHandler | Kind::Forced => wrapped(&[SLOW_HANDLER]),
            Kind::InsideHandler => wrapped(&[SLOW_HANDLER, "--in-handler"]),
            Kind::IgnoresTerm => wrapped(&["--stubborn"]),
            Kind::StartUp => [self.fixture(MAIN, &["init", "late", "--"]), wrapped(&[])].concat(),
            Kind::Hold if !is_boundary => return Err("only boundary can hold without a command"),
            Kind::Hold => {
                workloads.clear();
                self.boundary("hold", MAIN, &[])
            }
            Kind::Exec => {
                if is_boundary {
                    workloads.push(BOUNDARY_EXEC);
                    let exec = self.boundary("exec", BOUNDARY_EXEC, &[&self.state(), "--"]);
                    exec_commands
                        .push([exec, self.timed_log(BOUNDARY_EXEC, &[SLOW_HANDLER])].concat());
                }
                if self.has_containers {
                    workloads.push(PLATFORM_EXEC);
                    exec_commands.push(self.timed_log(PLATFORM_EXEC, &[SLOW_HANDLER]));
                }
                if exec_commands.is_empty() {
                    return Err("neither this platform nor this entrypoint has an exec");
                }
                wrapped(&[])
            }
        };
        let sandbox = Sandbox {
            name: self.name,
            folder: self.folder,
            command,
            exec_commands,
        };
        Ok(Plan {
            kind,
            sandbox,
            workloads,
            is_boundary,
        })
    }

    /// Returns the words that go in front of the main workload.
    fn entrypoint(&self, kind: Kind) -> Vec<String> {
        match (kind, &self.programs.entrypoint) {
            (Kind::Control { init, .. }, _) => self.fixture("init", &["init", init, "--"]),
            (_, Some(other)) => {
                [self.command(&other.program, &[]), other.arguments.clone()].concat()
            }
            (Kind::Exec, None) => self.boundary("run", MAIN, &[&self.state(), "--"]),
            (_, None) => self.boundary("run", MAIN, &["--"]),
        }
    }

    fn state(&self) -> String {
        format!("--state={}/state", self.folder)
    }

    fn boundary(&self, subcommand: &str, name: &str, rest: &[&str]) -> Vec<String> {
        let events = format!("--events={}/{name}.jsonl", self.folder);
        let report = format!("--report={}/{name}.json", self.folder);
        self.command(
            &self.programs.boundary,
            &[&[subcommand, &events, &report], rest].concat(),
        )
    }

    fn timed_log(&self, name: &str, options: &[&str]) -> Vec<String> {
        self.fixture(name, &[&["timed-log"], options].concat())
    }

    fn fixture(&self, name: &str, rest: &[&str]) -> Vec<String> {
        let name_option = format!("--name={}/{name}", self.folder);
        let arguments = [&[name_option.as_str()], rest].concat();
        self.command(&self.programs.fixture, &arguments)
    }

    fn command(&self, program: &Path, arguments: &[&str]) -> Vec<String> {
        let program = if self.has_containers {
            in_image(program)
        } else {
            PathBuf::from(program)
        };
        let mut words = vec![program.display().to_string()];
        words.extend(arguments.iter().map(|&word| word.into()));
        words
    }
}
