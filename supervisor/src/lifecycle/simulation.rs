//! Generates policies and events, and plays them through the lifecycle on a simulated clock.

use std::ops::Range;
use std::time::{Duration, Instant};

use boundary_report::{Cause, Exit};
use boundary_sys::signal::Signal;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;
use proptest::{collection, option};

use super::action::{Action, Targets};
use super::event::Event;
use super::machine::Lifecycle;
use crate::message::Shutdown;
use crate::policy::{Leftovers, StopOrder, StopPolicy};

pub(crate) const MAIN_EXITS: Event = Event::Reaped {
    main: Some(Exit::Code(3)),
    tree_empty: false,
};
pub(crate) const TREE_ENDS: Event = Event::Reaped {
    main: Some(Exit::Code(3)),
    tree_empty: true,
};
pub(crate) const OTHER_EXITS: Event = Event::Reaped {
    main: None,
    tree_empty: false,
};

/// The clock runs on for this long after a script, which outlasts every generated timer.
const AFTERMATH: Duration = Duration::from_secs(5);

const ORDERS: [StopOrder; 4] = [
    StopOrder::All,
    StopOrder::MainFirst,
    StopOrder::GroupFirst,
    StopOrder::MainOnly,
];

/// Each event comes with its time since the start, and the times never decrease.
pub(crate) type Script = Vec<(Duration, Event)>;

pub(crate) fn config() -> ProptestConfig {
    ProptestConfig {
        cases: 2000,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    }
}

/// Durations are multiples of 50 ms, so that timers and events often fall on the same instant.
fn durations(steps: Range<u64>) -> impl Strategy<Value = Duration> {
    steps.prop_map(|steps| Duration::from_millis(50 * steps))
}

fn often_zero() -> impl Strategy<Value = Duration> {
    prop_oneof![1 => Just(Duration::ZERO), 3 => durations(1..18)]
}

fn signals() -> impl Strategy<Value = Signal> {
    select(&[Signal::TERM, Signal::INT, Signal::HUP])
}

prop_compose! {
    pub(crate) fn policies()(
        timeout in option::of(durations(1..40)),
        idle_timeout in option::of(durations(1..40)),
        heartbeat in option::of(durations(3..12)),
        stop_delay in often_zero(),
        signal in signals(),
        order in select(&ORDERS),
        grace in option::weighted(0.75, often_zero()),
        kill_wait in often_zero(),
        leftovers in select(&[Leftovers::Stop, Leftovers::Wait, Leftovers::Keep]),
        leftover_grace in often_zero(),
    ) -> StopPolicy {
        StopPolicy {
            input_timeout: None,
            diagnosis_time: Duration::ZERO,
            timeout,
            idle_timeout,
            heartbeat,
            stop_delay,
            signal,
            order,
            grace,
            kill_wait,
            leftovers,
            leftover_grace,
            preserve_status: false,
        }
    }
}

fn events() -> impl Strategy<Value = Event> {
    let causes = select(&[
        Cause::Signal,
        Cause::StopFile,
        Cause::ParentDied,
        Cause::MemoryLimit,
        Cause::CpuLimit,
        Cause::Unknown,
    ]);
    let stops = (causes, signals()).prop_map(|(cause, signal)| Event::Stop(cause, signal));
    let shutdowns = (signals(), often_zero()).prop_map(|(signal, grace)| shutdown(signal, grace));
    prop_oneof![
        4 => stops,
        2 => shutdowns,
        1 => Just(Event::Kill(Cause::LauncherLost)),
        4 => Just(MAIN_EXITS),
        3 => Just(OTHER_EXITS),
        1 => Just(TREE_ENDS),
        3 => Just(Event::Output),
        2 => Just(Event::Settled),
    ]
}

pub(crate) fn shutdown(signal: Signal, grace: Duration) -> Event {
    let cause = Cause::StopFile;
    Event::ShutDown(Shutdown {
        cause,
        signal,
        grace,
    })
}

pub(crate) fn scripts() -> impl Strategy<Value = Script> {
    let pauses = prop_oneof![durations(0..4), durations(0..18)];
    collection::vec((pauses, events()), 0..10).prop_map(|mut script| {
        let mut elapsed = Duration::ZERO;
        for (time, _) in &mut script {
            elapsed += *time;
            *time = elapsed;
        }
        script
    })
}

/// One event, and what the lifecycle made of it.
#[derive(Debug)]
pub(crate) struct Step {
    pub(crate) at: Duration,
    pub(crate) event: Event,
    pub(crate) actions: Vec<Action>,
    pub(crate) cause: Cause,
    pub(crate) main_exit: Option<Exit>,
}

/// Plays the script with every tick on time. An event comes before a tick at the same instant, as
/// it does in the driver. The tree ignores every signal, and ends only if the script says so.
pub(crate) fn play(policy: StopPolicy, script: &[(Duration, Event)]) -> Vec<Step> {
    let start = Instant::now();
    let mut machine = Lifecycle::new(policy, start);
    let mut steps = Vec::new();
    let mut record = |machine: &mut Lifecycle, event, now: Instant| {
        assert!(steps.len() < 5000, "the machine spins");
        steps.push(Step {
            at: now - start,
            event,
            actions: machine.handle(event, now),
            cause: machine.cause(),
            main_exit: machine.main_exit(),
        });
    };
    let last = script.last().map(|&(at, _)| at).unwrap_or_default();
    let end = [(last + AFTERMATH, Event::Tick)];
    let mut now = start;
    for &(at, event) in script.iter().chain(&end) {
        while let Some(due) = machine.wake_at()
            && due < start + at
        {
            assert!(due >= now, "the machine asks to be woken in the past");
            if due > now {
                // The driver also ticks whenever something else wakes it.
                let early = due - Duration::from_nanos(1);
                assert_eq!(machine.handle(Event::Tick, early), []);
            }
            now = due;
            record(&mut machine, Event::Tick, now);
        }
        now = start + at;
        record(&mut machine, event, now);
    }
    steps
}

/// Returns the first step that has such an action, and all the steps after it.
pub(crate) fn from_first(steps: &[Step], is_wanted: fn(&Action) -> bool) -> &[Step] {
    match steps
        .iter()
        .position(|step| step.actions.iter().any(is_wanted))
    {
        Some(index) => &steps[index..],
        None => &[],
    }
}

/// Returns the time of the first such action.
pub(crate) fn time_of(steps: &[Step], is_wanted: fn(&Action) -> bool) -> Option<Duration> {
    Some(from_first(steps, is_wanted).first()?.at)
}

/// Returns who is to have the stop signal while the main process lives.
pub(crate) fn first_targets(order: StopOrder) -> Targets {
    match order {
        StopOrder::All => Targets::Tree,
        StopOrder::GroupFirst => Targets::Group,
        StopOrder::MainFirst | StopOrder::MainOnly => Targets::Main,
    }
}

pub(crate) fn is_kill(action: &Action) -> bool {
    matches!(action, Action::Kill(_))
}

pub(crate) fn is_finish(action: &Action) -> bool {
    matches!(action, Action::Finish(_))
}
