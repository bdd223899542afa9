//! Derives everything that a round does from its seed.

use std::time::Duration;

use boundary_tests::{Containment, Jitter, Setting, User};
use fastrand::Rng;
use rustix::process::geteuid;

/// A freeze of this length makes the layers above step in, but not give the frozen one up.
const LONG_FREEZE: Duration = Duration::from_millis(450);

/// What one round does.
#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub setting: Setting,
    pub mode: Mode,
    pub parts: Parts,
    /// Options that must make no difference to the guarantee.
    pub options: String,
    /// This is true if the report goes to the caller's stdout, where a second one would show.
    pub is_report_piped: bool,
    /// The number of descendants in the tree.
    pub size: u32,
    /// This is true if the main process ignores TERM.
    pub is_stubborn: bool,
    /// This is true if the round's times count from when the tree is ready instead of from the
    /// launch.
    pub awaits_tree: bool,
    pub request: Request,
    pub request_at: Duration,
    pub fault: Option<Fault>,
    pub shortage: Option<Shortage>,
    pub live_snapshot: Option<LiveSnapshot>,
    pub interruption: Option<Interruption>,
}

/// How the command is started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Run,
    /// `run --state` makes a live boundary that ends with its command.
    LiveRun,
    /// The command is exec'd in a boundary that is held for the round.
    Exec,
    /// The same, beside a job that must not notice what happens to the command.
    ExecBesideJob,
}

/// The optional parts of the boundary. All but `memory_limit` need `sandbox`.
#[derive(Clone, Copy, Debug, Default)]
pub struct Parts {
    pub memory_limit: bool,
    pub sandbox: bool,
    pub network: bool,
    pub workspace: bool,
    pub image: bool,
    pub explain: bool,
}

/// What ends the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    NaturalExit,
    Term,
    StopFile,
    Timeout,
    /// The held boundary gets TERM.
    StopBoundary,
}

/// What the round does to one process.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub target: Target,
    pub kind: FaultKind,
    pub at: Duration,
}

/// One of the processes of `boundary`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Target {
    /// The outermost process of `run` or `hold`.
    Launcher,
    Boundary,
    Supervisor,
    Gateway,
    Helper,
    /// The process `boundary exec`.
    Client,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    Kill,
    /// The process gets STOP, and its parent must continue it.
    Suspend,
    /// Nothing but the round can wake the process, which it does after this long.
    Freeze(Duration),
}

/// A resource that runs out.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Shortage {
    /// `run` or `exec` starts with this limit on open files.
    Descriptors(u32),
    /// It starts with this limit on processes.
    Processes(u32),
    /// The disk has only this much room from that time on.
    Disk(Room, Duration),
}

/// What a nearly full disk has left.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Room {
    Blocks(u64),
    Inodes(u64),
}

/// A snapshot that is taken while the command changes files.
#[derive(Clone, Copy, Debug)]
pub struct LiveSnapshot {
    pub at: Duration,
    pub killed_after: Option<Duration>,
}

/// A fault in one of the commands that manage the round's workspace or image.
#[derive(Clone, Copy, Debug)]
pub struct Interruption {
    pub operation: Operation,
    pub kind: InterruptionKind,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Operation {
    ImportImage,
    RemoveImage,
    Snapshot,
    Fork,
    Apply,
    RemoveWorkspace,
}

#[derive(Clone, Copy, Debug)]
pub enum InterruptionKind {
    KillAfter(Duration),
    FullDisk(Room),
}

/// Returns the six settings that seeds cycle through. Without root, the ordinary user takes root's
/// places, so that a seed keeps its containment.
pub fn settings() -> Vec<Setting> {
    let first_user = if geteuid().is_root() {
        User::Root
    } else {
        User::Ordinary
    };
    let mut settings = Vec::new();
    for user in [first_user, User::Ordinary] {
        for containment in [
            Containment::Namespace,
            Containment::Subreaper,
            Containment::Init,
        ] {
            settings.push(Setting { containment, user });
        }
    }
    settings
}

impl Mode {
    pub fn is_exec(self) -> bool {
        matches!(self, Self::Exec | Self::ExecBesideJob)
    }
}

impl Plan {
    /// Draws the plan. Changing the order of the draws changes what every seed means.
    pub fn new(seed: u64) -> Self {
        let settings = settings();
        let setting = settings[(seed % settings.len() as u64) as usize];
        let mut dice = Dice::new(seed);
        let parts = dice.parts(setting);
        let mode = dice.mode(parts);
        let shortage = dice.shortage(setting);
        let mut requests = vec![
            Request::NaturalExit,
            Request::Term,
            Request::StopFile,
            Request::Timeout,
        ];
        if mode.is_exec() {
            requests.push(Request::StopBoundary);
        }
        Self {
            seed,
            setting,
            mode,
            parts,
            options: dice.options(setting),
            is_report_piped: dice.one_in(3),
            // The workload must not run short of processes itself.
            size: match shortage {
                Some(Shortage::Processes(_)) => 0,
                _ => dice.pick(&[0, 1, 2, 3, 4, 6, 12]),
            },
            is_stubborn: dice.one_in(3),
            awaits_tree: dice.one_in(2),
            request: dice.pick(&requests),
            request_at: dice.delay(),
            fault: dice.fault(mode, parts),
            shortage,
            live_snapshot: dice.live_snapshot(mode, parts),
            interruption: dice.interruption(parts),
        }
    }

    /// Returns the process that the round starts, and whose status the report must give.
    pub fn caller_facing_process(&self) -> Target {
        if self.mode.is_exec() {
            Target::Client
        } else {
            Target::Launcher
        }
    }
}

/// Draws the pieces of one plan.
struct Dice {
    rng: Rng,
    jitter: Jitter,
    /// Delays are multiplied by this, because a sandbox takes longer to start.
    slowdown: u32,
}

impl Dice {
    fn new(seed: u64) -> Self {
        let mut rng = Rng::with_seed(seed);
        let jitter = Jitter::new(rng.u64(..));
        Self {
            rng,
            jitter,
            slowdown: 1,
        }
    }

    fn one_in(&mut self, count: u32) -> bool {
        self.rng.u32(..count) == 0
    }

    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    fn delay(&mut self) -> Duration {
        self.jitter.delay() * self.slowdown
    }

    fn parts(&mut self, setting: Setting) -> Parts {
        let mut parts = Parts {
            memory_limit: self.one_in(8) || std::env::var_os("BOUNDARY_TEST_CGROUPS").is_some(),
            sandbox: self.rng.u8(..8) < 3 && setting.containment != Containment::Subreaper,
            ..Parts::default()
        };
        if parts.sandbox {
            parts.network = self.one_in(2);
            parts.workspace = self.one_in(2);
            parts.image = self.one_in(3);
            parts.explain = parts.network && self.one_in(6);
            self.slowdown = self.pick(&[1, 3, 9]);
        }
        parts
    }

    fn mode(&mut self, parts: Parts) -> Mode {
        match self.rng.u8(..if parts.sandbox { 8 } else { 24 }) {
            0 | 1 => Mode::Exec,
            2 => Mode::ExecBesideJob,
            3 => Mode::LiveRun,
            _ => Mode::Run,
        }
    }

    fn options(&mut self, setting: Setting) -> String {
        let mut options = format!("--grace {}", self.pick(&["0", "1ms", "3ms", "8ms"]));
        for option in [
            "--stop-order main-first",
            "--max-output 1K",
            "--idle-timeout 1h",
            "--stop-with-parent",
        ] {
            let applies =
                setting.containment != Containment::Init || option != "--stop-with-parent";
            if self.one_in(6) && applies {
                options = format!("{options} {option}");
            }
        }
        options
    }

    fn fault(&mut self, mode: Mode, parts: Parts) -> Option<Fault> {
        if self.one_in(5) {
            return None;
        }
        let mut targets = vec![Target::Launcher, Target::Boundary, Target::Supervisor];
        if mode.is_exec() {
            targets.push(Target::Client);
        }
        if parts.network {
            targets.push(Target::Gateway);
        }
        // With `--explain` and no helper, the workload could not even open its log.
        if (parts.workspace || parts.image) && !parts.explain {
            targets.push(Target::Helper);
        }
        let target = self.pick(&targets);
        let has_parent_of_ours = ![Target::Launcher, Target::Client].contains(&target);
        let kind = match self.rng.u8(..64) {
            0 => FaultKind::Freeze(LONG_FREEZE),
            1..16 if has_parent_of_ours => FaultKind::Suspend,
            1..32 => FaultKind::Freeze(self.delay()),
            _ => FaultKind::Kill,
        };
        let at = self.delay();
        Some(Fault { target, kind, at })
    }

    fn shortage(&mut self, setting: Setting) -> Option<Shortage> {
        match self.rng.u8(..32) {
            0 => Some(Shortage::Descriptors(self.rng.u32(4..32))),
            // The limit on processes does not bind root.
            1 if setting.user == User::Ordinary => Some(Shortage::Processes(self.rng.u32(1..9))),
            2 | 3 => Some(Shortage::Disk(self.room(), self.delay())),
            _ => None,
        }
    }

    fn room(&mut self) -> Room {
        let amount = self.pick(&[0, 0, 1, 2, 3, 5, 8, 13]);
        self.pick(&[Room::Blocks(amount), Room::Inodes(amount)])
    }

    fn live_snapshot(&mut self, mode: Mode, parts: Parts) -> Option<LiveSnapshot> {
        if !mode.is_exec() || !parts.workspace || self.one_in(2) {
            return None;
        }
        let (at, delay) = (self.delay(), self.delay());
        let killed_after = self.pick(&[None, Some(delay)]);
        Some(LiveSnapshot { at, killed_after })
    }

    fn interruption(&mut self, parts: Parts) -> Option<Interruption> {
        let mut operations = Vec::new();
        if parts.image {
            operations.extend([Operation::ImportImage, Operation::RemoveImage]);
        }
        if parts.workspace {
            operations.extend([
                Operation::Snapshot,
                Operation::Fork,
                Operation::Apply,
                Operation::Apply,
                Operation::RemoveWorkspace,
            ]);
        }
        if operations.is_empty() || self.one_in(2) {
            return None;
        }
        let operation = self.pick(&operations);
        let kind = if self.one_in(3) {
            InterruptionKind::FullDisk(self.room())
        } else {
            InterruptionKind::KillAfter(self.jitter.delay())
        };
        Some(Interruption { operation, kind })
    }
}
