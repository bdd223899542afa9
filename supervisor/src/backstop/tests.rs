//! Checks that the backstop acts in time on a silent layer, and never on a punctual one.

use std::time::{Duration, Instant};

use boundary_report::{Cause, Report};
use boundary_sys::signal::Signal;
use proptest::prelude::*;

use super::{Allowance, Backstop, Intervention};
use crate::lifecycle::simulation::{Step, config, play, policies, scripts};
use crate::lifecycle::{Action, Event};
use crate::message::{Notice, Order, Recipient};
use crate::policy::{Leftovers, StopPolicy};

const TERM: Order = Order::Stop(Cause::Signal, Signal::TERM);
const FOR_EVER: Duration = Duration::from_secs(1000);

fn millis(count: u64) -> Duration {
    Duration::from_millis(count)
}

/// A layer that holds a backstop, on a simulated clock. Its times count from the start.
struct Watcher {
    backstop: Backstop,
    start: Instant,
    interventions: Vec<(Duration, Intervention)>,
}

impl Watcher {
    fn new(policy: StopPolicy, allowance: Allowance) -> Self {
        let start = Instant::now();
        Self {
            backstop: Backstop::new(policy, allowance, start),
            start,
            interventions: Vec::new(),
        }
    }

    fn of_supervisor(policy: StopPolicy) -> Self {
        Self::new(policy, Allowance::FOR_SUPERVISOR)
    }

    /// Ticks whenever that is due before this time.
    fn run_until(&mut self, at: Duration) {
        for _ in 0..10 {
            let due = match self.backstop.wake_at() {
                Some(due) if due < self.start + at => due,
                _ => return,
            };
            assert_eq!(self.backstop.tick(due - Duration::from_nanos(1)), None);
            if let Some(intervention) = self.backstop.tick(due) {
                self.interventions.push((due - self.start, intervention));
            }
        }
        panic!("the backstop spins");
    }

    fn order(&mut self, at: Duration, order: Order) {
        self.run_until(at);
        self.backstop.note_order(order, self.start + at);
    }

    fn notice(&mut self, at: Duration, notice: Notice) {
        self.run_until(at);
        self.backstop.note_notice(&notice, self.start + at);
    }

    /// Returns every intervention, if nothing more is heard.
    fn outcome(mut self) -> Vec<(Duration, Intervention)> {
        self.run_until(FOR_EVER);
        self.interventions
    }

    /// Shows the backstop the order and the notices that belong to a step of the layer below.
    fn follow(&mut self, step: &Step) {
        if let Some(order) = order_for(step.event) {
            self.order(step.at, order);
        }
        for &action in &step.actions {
            let notice = match action {
                Action::Announce(grace) => Notice::Stopping(step.cause, grace),
                Action::Kill(_) => Notice::Killing,
                Action::Release => released(Some(0)),
                Action::Finish(_) => Notice::Finished(Report::accumulator().into()),
                _ => continue,
            };
            self.notice(step.at, notice);
        }
    }
}

fn order_for(event: Event) -> Option<Order> {
    match event {
        Event::Stop(cause, signal) => Some(Order::Stop(cause, signal)),
        Event::ShutDown(shutdown) => Some(Order::ShutDown(shutdown)),
        Event::Kill(cause) => Some(Order::Kill(cause)),
        _ => None,
    }
}

fn released(exit_code: Option<u8>) -> Notice {
    let mut report = Report::accumulator();
    report.exit_code = exit_code;
    Notice::Released(report.into())
}

fn timeout_of_one_second() -> StopPolicy {
    StopPolicy {
        timeout: Some(millis(1000)),
        ..StopPolicy::default()
    }
}

/// Returns when KILL is due after these orders, and why. The first order or the timeout sets the
/// time, and only a shutdown, a KILL or a stop that has no delay can bring it forward.
fn kill_due(policy: StopPolicy, orders: &[(Duration, Order)]) -> Option<(Duration, Cause)> {
    let mut orders = orders.to_vec();
    if let Some(timeout) = policy.timeout
        && orders.first().is_none_or(|&(at, _)| timeout < at)
    {
        orders.insert(0, (timeout, Order::Stop(Cause::Timeout, policy.signal)));
    }
    let mut causes = Vec::new();
    let mut times = Vec::new();
    let mut has_fixed_grace = false;
    for (at, order) in orders {
        let (cause, wait) = match order {
            Order::Stop(cause, _) if !has_fixed_grace => {
                let is_request =
                    matches!(cause, Cause::Signal | Cause::StopFile | Cause::ParentDied);
                let delay = if is_request {
                    policy.stop_delay
                } else {
                    Duration::ZERO
                };
                if !delay.is_zero() && !causes.is_empty() {
                    continue;
                }
                (cause, policy.grace.map(|grace| delay + grace))
            }
            Order::ShutDown(shutdown) => (shutdown.cause, Some(shutdown.grace)),
            Order::Kill(cause) => (cause, Some(Duration::ZERO)),
            _ => continue,
        };
        has_fixed_grace |= match order {
            Order::Kill(_) => true,
            Order::ShutDown(_) => !causes.is_empty(),
            _ => false,
        };
        causes.push(cause);
        times.extend(wait.map(|wait| at + wait));
    }
    Some((times.into_iter().min()?, causes[0]))
}

proptest! {
    #![proptest_config(config())]

    #[test]
    fn a_silent_layer_has_its_tree_killed_in_time(policy in policies(), script in scripts()) {
        let mut orders = Vec::new();
        for (at, event) in script {
            orders.extend(order_for(event).map(|order| (at, order)));
        }
        // Both stay within the promised half second, and the lower watcher acts first.
        for (allowance, lateness, silence) in [
            (Allowance::FOR_SUPERVISOR, millis(250), millis(2000)),
            (Allowance::FOR_BOUNDARY, millis(400), millis(4000)),
        ] {
            let mut watcher = Watcher::new(policy, allowance);
            for &(at, order) in &orders {
                watcher.order(at, order);
            }
            let mut wanted = Vec::new();
            if let Some((due, cause)) = kill_due(policy, &orders) {
                wanted.push((due + lateness, Intervention::KillTree(cause)));
                wanted.push((due + lateness + silence, Intervention::Abandon));
            }
            prop_assert_eq!(watcher.outcome(), wanted);
        }
    }

    #[test]
    fn a_punctual_layer_is_left_alone(policy in policies(), script in scripts()) {
        let mut watcher = Watcher::of_supervisor(policy);
        for step in play(policy, &script) {
            // A shutdown during `--stop-delay` brings its own grace, which may be longer. The
            // backstop then rightly holds the command to the time that the first request set.
            if let (Event::ShutDown(_), [Action::Announce(_), ..]) = (step.event, &step.actions[..])
                && !policy.stop_delay.is_zero()
            {
                return Ok(());
            }
            watcher.follow(&step);
        }
        prop_assert_eq!(watcher.outcome(), []);
    }

    #[test]
    fn a_layer_that_freezes_in_a_grace_period_is_caught(policy in policies(), script in scripts()) {
        let mut watcher = Watcher::of_supervisor(policy);
        for step in play(policy, &script) {
            watcher.follow(&step);
            if let [.., Action::Announce(Some(grace)), Action::Signal(..)] = step.actions[..] {
                let outcome = watcher.outcome();
                let [(killed, Intervention::KillTree(_)), (_, Intervention::Abandon)] = outcome[..]
                else {
                    panic!("the tree was not killed: {outcome:?}");
                };
                // Leftovers may have announced a shorter grace than a shutdown allows them.
                let allowed = match step.event {
                    Event::ShutDown(shutdown) => shutdown.grace,
                    _ => grace,
                };
                prop_assert!(killed <= step.at + allowed + millis(500));
                break;
            }
        }
    }
}

#[test]
fn a_layer_that_has_sent_kill_gets_the_whole_wait() {
    let mut watcher = Watcher::of_supervisor(StopPolicy::default());
    watcher.order(millis(0), TERM);
    watcher.notice(millis(5000), Notice::Killing);
    assert_eq!(watcher.outcome(), [(millis(17_000), Intervention::Abandon)]);
}

#[test]
fn a_late_release_lifts_the_timeout_but_not_a_stop() {
    let forward = Order::Forward(Signal::HUP, Recipient::Main);
    let policy = StopPolicy {
        leftovers: Leftovers::Keep,
        ..timeout_of_one_second()
    };
    for notice in [released(Some(0)), Notice::Draining] {
        for (order, wanted) in [(forward, None), (TERM, Some(Cause::Timeout))] {
            let mut watcher = Watcher::of_supervisor(policy);
            watcher.order(millis(2000), order);
            watcher.notice(millis(2000), notice.clone());
            assert_eq!(watcher.backstop.cause(), wanted);
            assert_eq!(watcher.outcome().is_empty(), wanted.is_none());
        }
    }
}

#[test]
fn a_detached_command_keeps_its_timeout() {
    let mut watcher = Watcher::of_supervisor(timeout_of_one_second());
    watcher.notice(millis(0), released(None));
    let wanted = (millis(6250), Intervention::KillTree(Cause::Timeout));
    assert_eq!(watcher.outcome()[0], wanted);
}

#[test]
fn a_slow_reader_is_awaited_only_until_a_stop() {
    let mut watcher = Watcher::of_supervisor(timeout_of_one_second());
    watcher.notice(
        millis(0),
        Notice::Stopping(Cause::Exited, Some(millis(1000))),
    );
    watcher.notice(millis(500), Notice::Draining);
    watcher.order(millis(100_000), TERM);
    assert_eq!(
        watcher.outcome(),
        [(millis(112_000), Intervention::Abandon)]
    );
}

#[test]
fn a_slow_reader_is_not_awaited_after_a_stop_from_below() {
    let mut watcher = Watcher::of_supervisor(StopPolicy::default());
    watcher.notice(millis(0), Notice::Stopping(Cause::IdleTimeout, None));
    watcher.notice(millis(1000), Notice::Draining);
    assert_eq!(watcher.outcome(), [(millis(13_000), Intervention::Abandon)]);
}

#[test]
fn a_layer_cannot_put_off_kill_by_announcing_a_new_grace() {
    let grace = Notice::Stopping(Cause::Signal, Some(millis(1000)));
    let mut watcher = Watcher::of_supervisor(StopPolicy::default());
    watcher.notice(millis(0), grace.clone());
    watcher.notice(millis(900), grace.clone());
    assert_eq!(watcher.outcome()[0].0, millis(1250));

    let mut watcher = Watcher::of_supervisor(StopPolicy::default());
    watcher.order(millis(0), Order::Kill(Cause::LauncherLost));
    watcher.notice(millis(100), grace);
    assert_eq!(watcher.outcome()[0].0, millis(250));
}

#[test]
fn a_pause_of_every_layer_does_not_use_up_the_grace() {
    let mut watcher = Watcher::of_supervisor(timeout_of_one_second());
    assert_eq!(watcher.backstop.tick(watcher.start + millis(100_000)), None);
    assert_eq!(watcher.outcome()[0].0, millis(105_250));
}

#[test]
fn a_long_examination_before_a_timeout_is_not_taken_for_lateness() {
    let policy = StopPolicy {
        timeout: Some(millis(1000)),
        diagnosis_time: millis(1000),
        grace: Some(millis(100)),
        ..StopPolicy::default()
    };
    let (first_intervention, _) = Watcher::of_supervisor(policy).outcome()[0];
    assert_eq!(first_intervention, millis(2300));
}
