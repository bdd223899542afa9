//! Checks which processes get which signal, for any policy and any order of events.

use std::time::Duration;

use boundary_sys::signal::Signal;
use proptest::prelude::*;
use proptest::sample::select;

use crate::lifecycle::simulation::{
    MAIN_EXITS, OTHER_EXITS, config, first_targets, from_first, is_finish, is_kill, play, policies,
    scripts,
};
use crate::lifecycle::{Action, Ending, Event, Targets};
use crate::policy::{StopOrder, StopPolicy};

const LONGEST_PAUSE: Duration = Duration::from_millis(50);

/// Returns whether the action makes the driver scan a tree that is ending.
fn is_scan(action: &Action) -> bool {
    matches!(
        action,
        Action::CheckBusy | Action::Signal(_, Targets::Tree | Targets::Orphans) | Action::Kill(_)
    )
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_stop_sends_the_signal_of_what_began_it(policy in policies(), script in scripts()) {
        let mut wanted = policy.signal;
        for step in play(policy, &script) {
            for action in step.actions {
                match (action, step.event) {
                    (Action::Begin(_), Event::Stop(_, signal)) => wanted = signal,
                    (Action::Begin(_), Event::ShutDown(order)) if policy.signal == Signal::TERM => {
                        wanted = order.signal;
                    }
                    (Action::Signal(signal, _) | Action::CheckStuck(signal, _), _) => {
                        prop_assert_eq!(signal, wanted);
                    }
                    (Action::Repeat(signal, targets), _) => {
                        prop_assert_eq!((signal, targets), (policy.signal, first_targets(policy.order)));
                    }
                    _ => {}
                }
            }
        }
    }

    #[test]
    fn the_signal_goes_out_once_in_the_stop_order(policy in policies(), script in scripts()) {
        let mut signalled = Vec::new();
        for step in play(policy, &script) {
            let is_trees_turn = policy.order == StopOrder::All || step.main_exit.is_some();
            for action in step.actions {
                let Action::Signal(_, targets) = action else {
                    continue;
                };
                let wanted = if signalled.contains(&Targets::Tree) {
                    Targets::Orphans
                } else if is_trees_turn {
                    Targets::Tree
                } else {
                    prop_assert!(signalled.is_empty());
                    first_targets(policy.order)
                };
                prop_assert_eq!(targets, wanted);
                signalled.push(targets);
            }
        }
    }

    #[test]
    fn only_a_grace_of_zero_skips_the_signal(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let grace = from_first(&steps, |action| matches!(action, Action::Announce(_)));
        if let Some(step) = grace.first() {
            let is_zero = step.actions.contains(&Action::Announce(Some(Duration::ZERO)));
            let signals = step.actions.iter().any(|action| matches!(action, Action::Signal(..)));
            prop_assert_eq!(signals, !is_zero);
            prop_assert_eq!(step.actions.iter().any(is_kill), is_zero);
        }
    }

    #[test]
    fn the_rest_are_signalled_when_main_exits(
        policy in policies(),
        order in select(&[StopOrder::MainFirst, StopOrder::GroupFirst]),
        script in scripts(),
    ) {
        let steps = play(StopPolicy { order, ..policy }, &script);
        let grace = from_first(&steps, |action| {
            matches!(action, Action::Signal(_, Targets::Main | Targets::Group))
        });
        for step in grace {
            if step.actions.iter().any(|action| is_kill(action) || is_finish(action)) {
                break;
            }
            if step.event == MAIN_EXITS {
                let signals_tree = matches!(step.actions[..], [.., Action::Signal(_, Targets::Tree)]);
                prop_assert!(signals_tree);
                break;
            }
        }
    }

    #[test]
    fn only_main_only_spares_the_other_processes(policy in policies(), script in scripts()) {
        let mut spares_others = policy.order == StopOrder::MainOnly;
        let mut is_finished = false;
        for step in play(policy, &script) {
            // An order to kill means that a layer is lost, and then nothing may be left behind.
            spares_others &= !matches!(step.event, Event::Kill(_));
            let is_released = step.actions.contains(&Action::Finish(Ending::Released));
            prop_assert_eq!(is_released, spares_others && !is_finished && step.event == MAIN_EXITS);
            for action in step.actions {
                match action {
                    Action::Kill(targets) => {
                        let wanted = if spares_others { Targets::Main } else { Targets::Tree };
                        prop_assert_eq!(targets, wanted);
                    }
                    Action::Signal(_, targets) | Action::CheckStuck(_, targets) if spares_others => {
                        prop_assert_eq!(targets, Targets::Main);
                    }
                    Action::Finish(_) => is_finished = true,
                    _ => {}
                }
            }
        }
    }

    #[test]
    fn a_tree_that_is_ending_is_scanned_until_it_is_gone(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let mut last_scan: Option<(Duration, Action)> = None;
        for step in &steps {
            if let Some((at, scan)) = last_scan {
                prop_assert!(step.at - at <= LONGEST_PAUSE);
                // An exit may leave orphans, which must not wait for the next scan.
                let reaches_orphans = !matches!(scan, Action::CheckBusy | Action::Kill(Targets::Main));
                if step.event == OTHER_EXITS && reaches_orphans {
                    prop_assert!(step.actions.iter().any(is_scan));
                }
            }
            if step.actions.iter().any(is_finish) {
                break;
            }
            if let Some(&scan) = step.actions.iter().find(|action| is_scan(action)) {
                last_scan = Some((step.at, scan));
            }
        }
    }
}
