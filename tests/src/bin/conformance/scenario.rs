//! The scenarios, and the commands that stage them.

use std::path::{Path, PathBuf};

use crate::driver::Sandbox;
use crate::programs::{Programs, in_image};
use crate::verdict::Rule;

pub struct Scenario {
    pub name: &'static str,
    pub kind: Kind,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    /// A workload that only waits, and exits on TERM.
    Idle,
    /// `boundary hold`, with no workload at all.
    Hold,
    SlowHandler,
    /// The workload is in its slow handler before the stop begins.
    InsideHandler,
    IgnoresTerm,
    /// TERM is already pending at the entrypoint's first instruction.
    StartUp,
    /// Commands that were exec'd into the sandbox are still running.
    Exec,
    Forced,
    /// A bad init in place of the entrypoint, which must be caught breaking this rule.
    Control {
        init: &'static str,
        breaks: Rule,
    },
}

/// The longest come first, so that the others run beside them.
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

const SLOW: &str = "--handler-ms=3000";

/// A scenario, made ready for one platform and entrypoint.
pub struct Plan {
    pub kind: Kind,
    pub sandbox: Sandbox,
    /// The main one, if there is one, and then one for each of the sandbox's guests.
    pub workloads: Vec<&'static str>,
    /// Whether the entrypoint is `boundary`, whose events and report are then evidence too.
    pub is_boundary: bool,
}

/// What it takes to write a sandbox's commands.
pub struct Stage<'a> {
    pub programs: &'a Programs,
    pub has_containers: bool,
    pub name: String,
    pub folder: String,
}

impl Stage<'_> {
    /// The plan, or the reason why the scenario does not apply.
    pub fn plan(self, kind: Kind) -> Result<Plan, &'static str> {
        let is_boundary =
            self.programs.entrypoint.is_none() && !matches!(kind, Kind::Control { .. });
        let mut workloads = vec![MAIN];
        let mut guests = Vec::new();
        let wrapped = |options| [self.entrypoint(kind), self.timed_log(MAIN, options)].concat();
        let command = match kind {
            Kind::Idle | Kind::Control { .. } => wrapped(&[]),
            Kind::SlowHandler | Kind::Forced => wrapped(&[SLOW]),
            Kind::InsideHandler => wrapped(&[SLOW, "--in-handler"]),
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
                    guests.push([exec, self.timed_log(BOUNDARY_EXEC, &[SLOW])].concat());
                }
                if self.has_containers {
                    workloads.push(PLATFORM_EXEC);
                    guests.push(self.timed_log(PLATFORM_EXEC, &[SLOW]));
                }
                if guests.is_empty() {
                    return Err("neither this platform nor this entrypoint has an exec");
                }
                wrapped(&[])
            }
        };
        let sandbox = Sandbox {
            name: self.name,
            folder: self.folder,
            command,
            guests,
        };
        Ok(Plan {
            kind,
            sandbox,
            workloads,
            is_boundary,
        })
    }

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
        self.command(
            &self.programs.fixture,
            &[&[&*format!("--name={}/{name}", self.folder)], rest].concat(),
        )
    }

    fn command(&self, program: &Path, arguments: &[&str]) -> Vec<String> {
        let program = if self.has_containers {
            in_image(program)
        } else {
            PathBuf::from(program)
        };
        [program.display().to_string()]
            .into_iter()
            .chain(arguments.iter().map(|&word| word.into()))
            .collect()
    }
}
