//! Checks when the driver is told to look for processes that cannot act on the stop signal.

use std::time::Duration;

use boundary_report::Cause;
use boundary_sys::signal::Signal;
use proptest::prelude::*;

use crate::lifecycle::simulation::{
    MAIN_EXITS, config, first_targets, from_first, is_finish, is_kill, play, policies, scripts,
    time_of,
};
use crate::lifecycle::{Action, Event, Targets};
use crate::policy::{StopOrder, StopPolicy};

const SECOND: Duration = Duration::from_secs(1);
/// The main process's exit starts the schedule again, which adds its first pause to the usual one.
const LONGEST_PAUSE: Duration = Duration::from_millis(70);

fn is_signal(action: &Action) -> bool {
    matches!(action, Action::Signal(..))
}

fn is_check(action: &Action) -> bool {
    matches!(action, Action::CheckStuck(..))
}

#[test]
fn a_stop_by_the_signal_stop_continues_nothing() {
    let script = [(SECOND, Event::Stop(Cause::Signal, Signal::STOP))];
    let steps = play(StopPolicy::default(), &script);
    assert_eq!(time_of(&steps, is_check), None);
    assert_eq!(time_of(&steps, is_kill), Some(6 * SECOND));
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn checks_come_only_between_the_signal_and_kill(policy in policies(), script in scripts()) {
        let mut is_signalled = false;
        let mut is_over = false;
        for action in play(policy, &script).iter().flat_map(|step| &step.actions) {
            prop_assert!(!is_check(action) || (is_signalled && !is_over));
            is_signalled |= is_signal(action);
            is_over |= is_kill(action) || is_finish(action);
        }
    }

    #[test]
    fn all_that_kill_would_end_are_checked_until_then(policy in policies(), script in scripts()) {
        let steps = play(StopPolicy { grace: policy.grace.or(Some(SECOND)), ..policy }, &script);
        let [first, later @ ..] = from_first(&steps, is_signal) else {
            return Ok(());
        };
        let wanted = match policy.order {
            StopOrder::MainOnly => Targets::Main,
            _ => Targets::Tree,
        };
        let mut last_check = first.at;
        for step in later {
            prop_assert!(step.at - last_check <= LONGEST_PAUSE);
            for action in &step.actions {
                if is_kill(action) || is_finish(action) {
                    return Ok(());
                }
                if let Action::CheckStuck(_, targets) = action {
                    prop_assert_eq!(*targets, wanted);
                    last_check = step.at;
                }
            }
        }
    }

    #[test]
    fn an_endless_grace_is_checked_for_a_second_and_again_when_main_exits(policy in policies()) {
        let policy = StopPolicy {
            timeout: None,
            idle_timeout: None,
            grace: None,
            stop_delay: Duration::ZERO,
            leftover_grace: SECOND,
            ..policy
        };
        let request = Event::Stop(Cause::Signal, Signal::TERM);
        let steps = play(policy, &[(Duration::ZERO, request), (3 * SECOND, MAIN_EXITS)]);
        let (mut before_exit, mut after_exit) = (0, 0);
        for step in steps {
            for action in step.actions {
                let Action::CheckStuck(_, targets) = action else {
                    continue;
                };
                if step.main_exit.is_some() {
                    prop_assert_eq!(targets, Targets::Tree);
                    after_exit += 1;
                } else {
                    prop_assert_eq!(targets, first_targets(policy.order));
                    prop_assert!(step.at <= SECOND);
                    before_exit += 1;
                }
            }
        }
        prop_assert!(before_exit >= 10);
        prop_assert_eq!(after_exit >= 10, policy.order != StopOrder::MainOnly);
    }
}
