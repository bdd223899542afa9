//! Drives the machine through arbitrary orders of events, on a clock of its own.

use proptest::option;
use proptest::prelude::*;
use proptest::sample::select;
use proptest::test_runner::RngSeed;

use super::*;

const SUCCESS: Option<Exit> = Some(Exit::Code(0));

fn millis(range: std::ops::Range<u64>) -> impl Strategy<Value = Duration> {
    range.prop_map(Duration::from_millis)
}

fn often_zero() -> impl Strategy<Value = Duration> {
    prop_oneof![1 => Just(Duration::ZERO), 3 => millis(1..900)]
}

prop_compose! {
    fn policies()(
        timeout in option::of(millis(1..2000)),
        idle_timeout in option::of(millis(1..2000)),
        heartbeat in option::of(millis(50..500)),
        stop_delay in often_zero(),
        grace in often_zero(),
        leftover_grace in often_zero(),
        kill_wait in millis(1..500),
        order in select(&[StopOrder::All, StopOrder::MainFirst]),
        leftovers in select(&[Leftovers::Stop, Leftovers::Wait, Leftovers::Keep]),
    ) -> StopPolicy {
        let (signal, grace) = (Signal::TERM, Some(grace));
        StopPolicy { timeout, idle_timeout, heartbeat, stop_delay, signal, order, grace, kill_wait, leftovers, leftover_grace, preserve_status: false }
    }
}

fn scripts() -> impl Strategy<Value = Vec<(Duration, Event)>> {
    let causes = &[
        Cause::Signal,
        Cause::StopFile,
        Cause::ParentDied,
        Cause::MemoryLimit,
    ];
    let event = prop_oneof![
        4 => select(causes).prop_map(|cause| Event::Stop(cause, Signal::TERM)),
        1 => Just(Event::Kill(Cause::LauncherLost)),
        3 => Just(Event::Reaped { main: SUCCESS, tree_empty: false }),
        3 => Just(Event::Reaped { main: None, tree_empty: false }),
        1 => Just(Event::Reaped { main: SUCCESS, tree_empty: true }),
        4 => Just(Event::Output),
        2 => Just(Event::Settled),
    ];
    proptest::collection::vec((often_zero(), event), 0..12)
}

struct Step {
    at: Duration,
    event: Event,
    actions: Vec<Action>,
    cause: Option<Cause>,
    kill_at: Option<Instant>,
}

/// Plays the script with every tick on time, then lets the clock run on against a tree that never dies.
fn play(policy: StopPolicy, script: &[(Duration, Event)]) -> Vec<Step> {
    let start = Instant::now();
    let (mut machine, mut now, mut steps) = (Lifecycle::new(policy, start), start, Vec::new());
    for &(pause, event) in script
        .iter()
        .chain(&[(Duration::from_secs(6), Event::Tick)])
    {
        now += pause;
        loop {
            let due = machine.wake_at().filter(|&due| due < now);
            let (event, at) = due.map_or((event, now), |due| (Event::Tick, due));
            let actions = machine.handle(event, at);
            let kill_at = if let Phase::Stopping { kill_at, .. } = machine.phase {
                kill_at
            } else {
                None
            };
            steps.push(Step {
                at: at - start,
                event,
                actions,
                cause: machine.cause,
                kill_at,
            });
            assert!(steps.len() < 10_000, "the machine spins");
            if due.is_none() {
                break;
            }
        }
    }
    steps
}

fn first(steps: &[Step], wanted: impl Fn(&Action) -> bool) -> Option<&Step> {
    steps.iter().find(|step| step.actions.iter().any(&wanted))
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 2000, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_first_cause_wins(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let mut wanted = None;
        for step in &steps {
            wanted = wanted.or(match (step.event, step.actions.iter().find(|action| **action != Action::Heartbeat)) {
                (Event::Stop(cause, _) | Event::Kill(cause), _) => Some(cause),
                (Event::Reaped { main: Some(_), .. }, _) => Some(Cause::Exited),
                (Event::Tick, Some(&Action::Begin(cause))) => Some(cause),
                _ => None,
            });
            prop_assert_eq!(step.cause, wanted);
        }
    }

    #[test]
    fn a_deadline_never_moves_later(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let deadlines: Vec<_> = steps.iter().filter_map(|step| step.kill_at).collect();
        prop_assert!(deadlines.windows(2).all(|pair| pair[1] <= pair[0]));
        if let (Some(timeout), None) = (policy.timeout, first(&steps, |action| *action == Action::Release)) {
            let ending = first(&steps, |action| matches!(action, Action::Announce(_) | Action::Kill(_) | Action::CheckBusy | Action::Finish(_)));
            prop_assert!(ending.is_some_and(|step| step.at <= timeout));
        }
    }

    #[test]
    fn kill_never_precedes_the_end_of_the_grace(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        if let Some(kill) = first(&steps, |action| matches!(action, Action::Kill(_))) && !matches!(kill.event, Event::Kill(_)) {
            let requested = first(&steps, |action| matches!(action, Action::Begin(_))).is_some();
            let grace = if requested { policy.grace.unwrap() } else { policy.grace_for_leftovers() };
            let signalled = first(&steps, |action| matches!(action, Action::Signal(..)));
            prop_assert_eq!(signalled.map_or(Duration::ZERO, |signalled| kill.at - signalled.at), grace);
        }
    }

    #[test]
    fn every_stop_ends_in_bounded_time(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let finishes = steps.iter().flat_map(|step| &step.actions).filter(|action| matches!(action, Action::Finish(_)));
        prop_assert!(finishes.count() <= 1);
        if let Some(begun) = first(&steps, |action| matches!(action, Action::Begin(_) | Action::CheckBusy | Action::Kill(_))) {
            let bound = policy.stop_delay.max(SETTLE_LIMIT) + policy.grace.unwrap() + policy.kill_wait;
            let finish = first(&steps, |action| matches!(action, Action::Finish(_)));
            prop_assert!(finish.is_some_and(|finish| finish.at <= begun.at + bound));
        }
    }

    #[test]
    fn the_whole_tree_is_signalled_at_most_once(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let actions = steps.iter().flat_map(|step| &step.actions);
        prop_assert!(actions.filter(|action| matches!(action, Action::Signal(_, Targets::Tree))).count() <= 1);
    }
}

#[test]
fn a_command_that_leaves_nothing_needs_no_look_at_the_tree() {
    let steps = play(
        StopPolicy::default(),
        &[(
            Duration::ZERO,
            Event::Reaped {
                main: SUCCESS,
                tree_empty: true,
            },
        )],
    );
    assert_eq!(steps[0].actions, [Action::Finish(Ending::Empty)]);
}

#[test]
fn a_shutdown_cuts_a_longer_grace_short_and_never_extends_one() {
    for (grace, wanted) in [(1, 2), (60, 5)] {
        let shutdown = Shutdown {
            cause: Cause::StopFile,
            signal: Signal::TERM,
            grace: Duration::from_secs(grace),
        };
        let stop = (Duration::ZERO, Event::Stop(Cause::Signal, Signal::TERM));
        let steps = play(
            StopPolicy::default(),
            &[stop, (Duration::from_secs(1), Event::ShutDown(shutdown))],
        );
        let kill = first(&steps, |action| matches!(action, Action::Kill(_))).unwrap();
        assert_eq!(
            (kill.at.as_secs(), kill.cause),
            (wanted, Some(Cause::Signal))
        );
    }
}

#[test]
fn an_idle_tree_sets_no_timer() {
    assert_eq!(
        Lifecycle::new(StopPolicy::default(), Instant::now()).wake_at(),
        None
    );
}

#[test]
fn without_a_grace_only_the_exit_of_the_main_process_starts_the_clock() {
    let policy = StopPolicy {
        grace: None,
        ..StopPolicy::default()
    };
    let exit_at = Duration::from_secs(60);
    let stop = (Duration::ZERO, Event::Stop(Cause::Signal, Signal::TERM));
    let steps = play(
        policy,
        &[
            stop,
            (
                exit_at,
                Event::Reaped {
                    main: SUCCESS,
                    tree_empty: false,
                },
            ),
        ],
    );
    let kill = first(&steps, |action| matches!(action, Action::Kill(_))).unwrap();
    assert_eq!(kill.at, exit_at + policy.leftover_grace);
}
