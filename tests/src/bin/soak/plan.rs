//! Derives everything that a round does from its seed.

use std::time::Duration;

use boundary_tests::{Containment, Jitter, Setting, User};
use fastrand::Rng;
use rustix::process::geteuid;

/// The exit code of a main process that exits by itself.
pub const EXIT_CODE: i32 = 42;

/// What one round does.
#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub setting: Setting,
    pub mode: Mode,
    /// Options that must make no difference to the guarantee.
    pub options: String,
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
}

/// How the command is started.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Run,
    Sandbox,
    /// The command is exec'd in a boundary that is held for the round.
    Exec,
}

/// What ends the run.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    NaturalExit,
    Term,
    StopFile,
    Timeout,
}

/// A signal that the round sends to one layer.
#[derive(Clone, Copy, Debug)]
pub struct Fault {
    pub layer: Layer,
    pub kind: FaultKind,
    pub at: Duration,
}

/// One of the processes of `boundary`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// The outermost process. With `exec`, this is the client.
    Launcher,
    Boundary,
    Supervisor,
}

/// The signal of a fault.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum FaultKind {
    Kill,
    /// The round continues a stopped launcher after this long. The other layers are continued by
    /// their parent.
    Stop(Duration),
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

impl Plan {
    /// Draws the plan. Changing the order of the draws changes what every seed means.
    pub fn new(seed: u64) -> Self {
        let settings = settings();
        let setting = settings[(seed % settings.len() as u64) as usize];
        let mut rng = Rng::with_seed(seed);
        let mut jitter = Jitter::new(rng.u64(..));
        let mode = match rng.u8(..16) {
            0 | 1 => Mode::Exec,
            2 if setting.containment == Containment::Namespace => Mode::Sandbox,
            _ => Mode::Run,
        };
        let mut options = format!("--grace {}", pick(&mut rng, &["0", "1ms", "3ms", "8ms"]));
        for option in [
            "--stop-order main-first",
            "--max-output 1K",
            "--idle-timeout 1h",
            "--stop-with-parent",
        ] {
            let applies =
                setting.containment != Containment::Init || option != "--stop-with-parent";
            if rng.u8(..6) == 0 && applies {
                options = format!("{options} {option}");
            }
        }
        let wants_limit = rng.u8(..8) == 0 || std::env::var_os("BOUNDARY_TEST_CGROUPS").is_some();
        let layer = pick(
            &mut rng,
            &[Layer::Launcher, Layer::Boundary, Layer::Supervisor],
        );
        let kind = pick(
            &mut rng,
            &[FaultKind::Kill, FaultKind::Stop(jitter.delay())],
        );
        // KILL to a PID 1 ends every layer at once, so none can remove a cgroup. In a container,
        // the engine does that.
        let kills_all_layers = setting.containment == Containment::Init
            && layer == Layer::Launcher
            && kind == FaultKind::Kill;
        if wants_limit && mode != Mode::Exec && !kills_all_layers {
            options += " --memory 4G";
        }
        Self {
            seed,
            setting,
            mode,
            options,
            size: pick(&mut rng, &[0, 1, 2, 3, 4, 6, 12]),
            is_stubborn: rng.u8(..3) == 0,
            awaits_tree: rng.bool(),
            request: pick(
                &mut rng,
                &[
                    Request::NaturalExit,
                    Request::Term,
                    Request::StopFile,
                    Request::Timeout,
                ],
            ),
            request_at: jitter.delay(),
            fault: if rng.u8(..5) > 0 {
                Some(Fault {
                    layer,
                    kind,
                    at: jitter.delay(),
                })
            } else {
                None
            },
        }
    }

    /// Returns the options and the command for `run` or `exec`.
    pub fn words(&self) -> String {
        let Self {
            seed,
            options,
            size,
            ..
        } = self;
        let micros = self.request_at.as_micros();
        let mut options = options.clone();
        let mut command =
            format!("fixture random-tree --seed {seed} --size {size} --exit {EXIT_CODE}");
        match self.request {
            Request::NaturalExit => command += &format!(" --life-us {micros}"),
            Request::Term => {}
            Request::StopFile => options += " --stop-file stop",
            // The extra microsecond is there because `boundary` refuses a timeout of zero.
            Request::Timeout => options += &format!(" --timeout 0.{:06}", micros + 1),
        }
        if self.is_stubborn {
            command += " --stubborn";
        }
        format!("{options} -- {command}")
    }
}

fn pick<T: Copy>(rng: &mut Rng, choices: &[T]) -> T {
    choices[rng.usize(..choices.len())]
}
