//! Checks single cases that the properties leave open.

use std::time::{Duration, Instant};

use boundary_report::{Cause, Exit};
use boundary_sys::signal::Signal;

use crate::lifecycle::simulation::{
    MAIN_EXITS, TREE_ENDS, from_first, is_kill, play, shutdown, time_of,
};
use crate::lifecycle::{Action, Ending, Event, Lifecycle, ScanSchedule, Targets};
use crate::message::{Order, Recipient};
use crate::policy::{Leftovers, StopPolicy};

const SECOND: Duration = Duration::from_secs(1);
const TERM: Event = Event::Stop(Cause::Signal, Signal::TERM);

#[test]
fn a_command_that_leaves_nothing_needs_no_look_at_the_tree() {
    let steps = play(StopPolicy::default(), &[(SECOND, TREE_ENDS)]);
    assert_eq!(steps[0].actions, [Action::Finish(Ending::Empty)]);
    assert_eq!(steps[0].main_exit, Some(Exit::Code(3)));
}

#[test]
fn an_idle_tree_sets_no_timer() {
    let machine = Lifecycle::new(StopPolicy::default(), Instant::now());
    assert_eq!(machine.wake_at(), None);
}

#[test]
fn a_stop_that_begins_late_keeps_its_whole_grace() {
    let mut machine = Lifecycle::new(StopPolicy::default(), Instant::now());
    machine.handle(TERM, Instant::now());
    let kill_at = machine.kill_at().unwrap();
    machine.postpone_stop(SECOND);
    assert_eq!(machine.kill_at(), Some(kill_at + SECOND));
}

#[test]
fn a_shutdown_cuts_a_longer_grace_short_and_never_extends_one() {
    for (grace, wanted) in [(SECOND, 2 * SECOND), (Duration::MAX, 5 * SECOND)] {
        let script = [
            (Duration::ZERO, TERM),
            (SECOND, shutdown(Signal::TERM, grace)),
        ];
        let steps = play(StopPolicy::default(), &script);
        assert_eq!(time_of(&steps, is_kill), Some(wanted));
    }
}

#[test]
fn leftovers_are_signalled_once_they_are_idle_or_a_stop_comes() {
    let soon = Duration::from_millis(10);
    for event in [Event::Settled, TERM] {
        let steps = play(
            StopPolicy::default(),
            &[(Duration::ZERO, MAIN_EXITS), (soon, event)],
        );
        let signalled = time_of(&steps, |action| matches!(action, Action::Signal(..)));
        assert_eq!(signalled, Some(soon));
        assert_eq!(time_of(&steps, is_kill), Some(soon + SECOND));
    }
}

#[test]
fn without_a_grace_the_timeout_still_signals_once() {
    let policy = StopPolicy {
        grace: None,
        timeout: Some(2 * SECOND),
        signal: Signal::HUP,
        ..StopPolicy::default()
    };
    let steps = play(policy, &[(SECOND, TERM)]);
    let is_repeat = |action: &Action| matches!(action, Action::Repeat(..));
    let (repeat, later) = from_first(&steps, is_repeat).split_first().unwrap();
    assert_eq!((repeat.at, repeat.cause), (2 * SECOND, Cause::Timeout));
    assert_eq!(repeat.actions, [Action::Repeat(Signal::HUP, Targets::Tree)]);
    assert_eq!(time_of(later, is_repeat), None);

    // A timeout that began the stop itself has already sent its signal.
    assert_eq!(time_of(&play(policy, &[]), is_repeat), None);
}

#[test]
fn a_job_ends_for_a_cause_of_its_own() {
    let now = Instant::now();
    let policy = StopPolicy {
        leftovers: Leftovers::Keep,
        ..StopPolicy::default()
    };
    let mut machine = Lifecycle::new(policy, now);
    assert_eq!(machine.handle(MAIN_EXITS, now), [Action::Release]);
    machine.forget_cause();
    machine.handle(TERM, now);
    assert_eq!(machine.cause(), Cause::Signal);
}

#[test]
fn every_order_but_forwarding_is_an_event() {
    assert_eq!(
        Event::of(Order::Stop(Cause::Signal, Signal::TERM)),
        Some(TERM)
    );
    assert_eq!(
        Event::of(Order::Forward(Signal::TERM, Recipient::Main)),
        None
    );
}

#[test]
fn scans_slow_down_from_one_millisecond_to_fifty() {
    let start = Instant::now();
    let schedule = ScanSchedule::begin(start);
    assert_eq!(schedule.next - start, Duration::from_millis(1));
    for (elapsed, pause) in [(1, 1), (40, 10), (60_000, 50)] {
        let now = start + Duration::from_millis(elapsed);
        assert_eq!(schedule.after(now).next - now, Duration::from_millis(pause));
    }
}
