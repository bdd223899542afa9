//! What a seed means.

use std::time::Duration;

use boundary_tests::{Containment, Jitter, Setting, User};
use fastrand::Rng;
use rustix::process::geteuid;

pub const EXIT_CODE: i32 = 42;

#[derive(Debug)]
pub struct Plan {
    pub seed: u64,
    pub setting: Setting,
    pub door: Door,
    /// Options that must make no difference to the guarantee.
    pub options: String,
    pub size: u32,
    /// Whether the main process ignores TERM.
    pub is_stubborn: bool,
    /// Whether times count from the tree being ready, and not from the launch.
    pub awaits_tree: bool,
    pub request: Request,
    pub request_at: Duration,
    pub blow: Option<Blow>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Door {
    Run,
    Sandbox,
    /// `exec` in a boundary that is held for the round.
    Exec,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Request {
    NaturalExit,
    Term,
    StopFile,
    Timeout,
}

#[derive(Clone, Copy, Debug)]
pub struct Blow {
    pub layer: Layer,
    pub harm: Harm,
    pub at: Duration,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Layer {
    /// With `exec`, the client.
    Launcher,
    Boundary,
    Supervisor,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Harm {
    Kill,
    /// A launcher is continued after this long. The other layers have a parent for that.
    Stop(Duration),
}

pub fn settings() -> Vec<Setting> {
    let containments = [
        Containment::Namespace,
        Containment::Subreaper,
        Containment::Init,
    ];
    [User::Root, User::Ordinary]
        .into_iter()
        .flat_map(|user| containments.map(|containment| Setting { containment, user }))
        .map(|setting| {
            if geteuid().is_root() {
                setting
            } else {
                Setting {
                    user: User::Ordinary,
                    ..setting
                }
            }
        })
        .collect()
}

impl Plan {
    pub fn new(seed: u64) -> Self {
        let settings = settings();
        let setting = settings[(seed % settings.len() as u64) as usize];
        let mut dice = Rng::with_seed(seed);
        let mut jitter = Jitter::new(dice.u64(..));
        let door = match dice.u8(..16) {
            0 | 1 => Door::Exec,
            2 if setting.containment == Containment::Namespace => Door::Sandbox,
            _ => Door::Run,
        };
        let mut options = format!("--grace {}", pick(&mut dice, &["0", "1ms", "3ms", "8ms"]));
        for option in [
            "--stop-order main-first",
            "--max-output 1K",
            "--idle-timeout 1h",
            "--stop-with-parent",
        ] {
            let applies =
                setting.containment != Containment::Init || option != "--stop-with-parent";
            if dice.u8(..6) == 0 && applies {
                options = format!("{options} {option}");
            }
        }
        let wants_limit = dice.u8(..8) == 0 || std::env::var_os("BOUNDARY_TEST_CGROUPS").is_some();
        let layer = pick(
            &mut dice,
            &[Layer::Launcher, Layer::Boundary, Layer::Supervisor],
        );
        let harm = pick(&mut dice, &[Harm::Kill, Harm::Stop(jitter.delay())]);
        // KILL to a PID 1 takes every layer at once. It is the engine that removes a container's cgroups then.
        let takes_all_layers = setting.containment == Containment::Init
            && (layer, harm) == (Layer::Launcher, Harm::Kill);
        if wants_limit && door != Door::Exec && !takes_all_layers {
            options += " --memory 4G";
        }
        Self {
            seed,
            setting,
            door,
            options,
            size: pick(&mut dice, &[0, 1, 2, 3, 4, 6, 12]),
            is_stubborn: dice.u8(..3) == 0,
            awaits_tree: dice.bool(),
            request: pick(
                &mut dice,
                &[
                    Request::NaturalExit,
                    Request::Term,
                    Request::StopFile,
                    Request::Timeout,
                ],
            ),
            request_at: jitter.delay(),
            blow: (dice.u8(..5) > 0).then(|| Blow {
                layer,
                harm,
                at: jitter.delay(),
            }),
        }
    }

    /// The options and the command of `run` or `exec`.
    pub fn words(&self) -> String {
        let Self {
            seed,
            options,
            size,
            ..
        } = self;
        let micros = self.request_at.as_micros();
        let (trigger, life) = match self.request {
            Request::NaturalExit => (String::new(), format!("--life-us {micros}")),
            Request::Term => Default::default(),
            Request::StopFile => ("--stop-file stop".into(), String::new()),
            Request::Timeout => (format!("--timeout 0.{:06}", micros + 1), String::new()),
        };
        let stubborn = if self.is_stubborn { "--stubborn" } else { "" };
        format!(
            "{options} {trigger} -- fixture random-tree --seed {seed} --size {size} --exit {EXIT_CODE} {life} {stubborn}"
        )
    }
}

fn pick<T: Copy>(dice: &mut Rng, choices: &[T]) -> T {
    choices[dice.usize(..choices.len())]
}
