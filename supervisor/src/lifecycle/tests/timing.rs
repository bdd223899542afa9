//! Checks why and when a tree is stopped, for any policy and any order of events.

use std::time::Duration;

use boundary_report::Cause;
use proptest::prelude::*;

use crate::lifecycle::simulation::{
    MAIN_EXITS, Script, Step, TREE_ENDS, config, from_first, is_finish, is_kill, play, policies,
    scripts, time_of,
};
use crate::lifecycle::{Action, Ending, Event, Targets};
use crate::policy::{Leftovers, StopOrder, StopPolicy};

const SETTLE_LIMIT: Duration = Duration::from_millis(250);

/// Returns the script with its first deadline inserted, as a request with the deadline's cause.
fn with_deadline(policy: StopPolicy, script: &Script) -> Script {
    let mut last_output = Duration::ZERO;
    for index in 0..=script.len() {
        let timeout = policy.timeout.map(|at| (at, Cause::Timeout));
        let idle = policy
            .idle_timeout
            .map(|idle| (last_output + idle, Cause::IdleTimeout));
        let deadline = timeout.into_iter().chain(idle).min_by_key(|&(at, _)| at);
        let next = script.get(index);
        if let Some((due, cause)) = deadline
            && next.is_none_or(|&(at, _)| due < at)
        {
            let mut whole = script.clone();
            whole.insert(index, (due, Event::Stop(cause, policy.signal)));
            return whole;
        }
        if let Some(&(at, Event::Output)) = next {
            last_output = at;
        }
    }
    script.clone()
}

/// Returns the cause that the event gives a run, if it comes first.
fn cause_of(event: Event) -> Option<Cause> {
    match event {
        Event::Stop(cause, _) | Event::Kill(cause) => Some(cause),
        Event::ShutDown(shutdown) => Some(shutdown.cause),
        MAIN_EXITS | TREE_ENDS => Some(Cause::Exited),
        _ => None,
    }
}

fn is_deadline(event: Event) -> bool {
    matches!(event, Event::Stop(Cause::Timeout | Cause::IdleTimeout, _))
}

fn leftover_grace(policy: StopPolicy) -> Duration {
    policy
        .leftover_grace
        .min(policy.grace.unwrap_or(Duration::MAX))
}

/// Returns when the tree must first be signalled, killed or reported gone. Each event sets a latest
/// time for that, and the earliest of these counts.
fn end_of_running(policy: StopPolicy, script: &Script) -> Option<Duration> {
    let mut latest_times = Vec::new();
    let mut is_requested = false;
    let mut has_exited = false;
    for (at, event) in with_deadline(policy, script) {
        let is_settling = has_exited && policy.leftovers == Leftovers::Stop;
        let is_job = has_exited && policy.leftovers == Leftovers::Keep;
        let wait = match event {
            // The outcome is fixed when the main process exits, unless the leftovers are awaited.
            _ if is_deadline(event) && (is_settling || is_job) => continue,
            Event::Stop(..) | Event::Settled if is_settling => Duration::ZERO,
            Event::Stop(Cause::Signal | Cause::StopFile | Cause::ParentDied, _) => {
                is_requested = true;
                policy.stop_delay
            }
            Event::Stop(..) | Event::ShutDown(_) | Event::Kill(_) | TREE_ENDS => Duration::ZERO,
            MAIN_EXITS if !has_exited => {
                has_exited = true;
                if is_requested || policy.order == StopOrder::MainOnly {
                    Duration::ZERO
                } else if policy.leftovers != Leftovers::Stop {
                    continue;
                } else if leftover_grace(policy).is_zero() {
                    Duration::ZERO
                } else {
                    SETTLE_LIMIT
                }
            }
            _ => continue,
        };
        latest_times.push(at + wait);
    }
    latest_times.into_iter().min()
}

/// Returns the length of the grace period that begins with this step.
fn length_of_grace(policy: StopPolicy, step: &Step, only_leftovers: bool) -> Option<Duration> {
    match step.event {
        Event::ShutDown(shutdown) if only_leftovers => {
            Some(shutdown.grace.min(leftover_grace(policy)))
        }
        Event::ShutDown(shutdown) => Some(shutdown.grace),
        _ if only_leftovers => Some(leftover_grace(policy)),
        _ if step.main_exit.is_some() => policy.grace.or(Some(policy.leftover_grace)),
        _ => policy.grace,
    }
}

fn is_announcement(action: &Action) -> bool {
    matches!(action, Action::Announce(_))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn the_first_cause_wins(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let events = with_deadline(policy, &script);
        let mut wanted = events.iter().find_map(|&(_, event)| cause_of(event));
        // A deadline overrides a stop that would never escalate, and sends its own signal.
        if time_of(&steps, |action| matches!(action, Action::Repeat(..))).is_some() {
            prop_assert_eq!(policy.grace, None);
            prop_assert!(events.iter().any(|&(_, event)| is_deadline(event)));
            wanted = Some(Cause::Timeout);
        }
        prop_assert_eq!(steps.last().unwrap().cause, wanted.unwrap_or(Cause::Exited));
    }

    #[test]
    fn a_stop_begins_neither_early_nor_late(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let ended = time_of(&steps, |action| {
            matches!(action, Action::Signal(..) | Action::Kill(_) | Action::Finish(_))
        });
        prop_assert_eq!(ended, end_of_running(policy, &script));
    }

    #[test]
    fn kill_comes_exactly_when_the_grace_ends(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        let [first, later @ ..] = from_first(&steps, is_announcement) else {
            return Ok(());
        };
        let only_leftovers = first.cause == Cause::Exited && policy.leftovers == Leftovers::Stop;
        let grace = length_of_grace(policy, first, only_leftovers);
        prop_assert!(first.actions.contains(&Action::Announce(grace)));

        // A later event can bring KILL forward, and none can put it off.
        let mut due = grace.map(|grace| first.at + grace);
        for step in later {
            let wait = match step.event {
                Event::ShutDown(shutdown) => shutdown.grace,
                Event::Kill(_) => Duration::ZERO,
                MAIN_EXITS if due.is_none() => policy.leftover_grace,
                _ => continue,
            };
            due = Some(due.unwrap_or(Duration::MAX).min(step.at + wait));
        }
        match (time_of(&steps, is_kill), time_of(&steps, is_finish)) {
            (None, Some(finished)) => prop_assert!(due.is_none_or(|due| finished <= due)),
            (killed, _) => prop_assert_eq!(killed, due),
        }
    }

    #[test]
    fn survivors_are_named_when_the_kill_wait_ends(policy in policies(), script in scripts()) {
        let steps = play(policy, &script);
        // An order to kill the tree of a main-only stop starts a wait of its own.
        let tree_killed = time_of(&steps, |action| *action == Action::Kill(Targets::Tree));
        let due = tree_killed.or(time_of(&steps, is_kill)).map(|at| at + policy.kill_wait);
        let Some(finish) = from_first(&steps, is_finish).first() else {
            prop_assert_eq!(due, None);
            return Ok(());
        };
        if finish.actions.contains(&Action::Finish(Ending::Survivors)) {
            prop_assert_eq!(Some(finish.at), due);
        } else {
            prop_assert!(due.is_none_or(|due| finish.at <= due));
        }
    }

    #[test]
    fn only_an_empty_tree_is_reported_gone_and_at_once(policy in policies(), script in scripts()) {
        let mut is_finished = false;
        for step in play(policy, &script) {
            if is_finished {
                // Only the script's own events and its last tick are left, and they do nothing.
                prop_assert!(step.event != Event::Tick || step.at >= Duration::from_secs(5));
                prop_assert_eq!(step.actions, []);
                continue;
            }
            let claims_empty = step.actions.contains(&Action::Finish(Ending::Empty));
            prop_assert_eq!(claims_empty, step.event == TREE_ENDS);
            is_finished = step.actions.iter().any(is_finish);
        }
    }

    #[test]
    fn the_heartbeat_is_steady_until_the_report(policy in policies(), script in scripts()) {
        let mut next = policy.heartbeat;
        for step in play(policy, &script) {
            prop_assert!(next.is_none_or(|next| step.at <= next));
            for action in step.actions {
                match action {
                    Action::Heartbeat => {
                        prop_assert_eq!(Some(step.at), next);
                        next = Some(step.at + policy.heartbeat.unwrap());
                    }
                    Action::Release | Action::Finish(_) => next = None,
                    _ => {}
                }
            }
        }
    }
}
