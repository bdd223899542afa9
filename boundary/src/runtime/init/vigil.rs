//! A boundary that has no command and takes none: it keeps a container alive until it is stopped.

use std::time::Instant;

use boundary_report::Cause;
use boundary_report::event::LogEvent;
use boundary_report::seconds;
use boundary_supervisor::evidence::Evidence;
use boundary_supervisor::lifecycle::{Action, Event, Lifecycle};
use boundary_supervisor::message::{Notice, Order};
use boundary_supervisor::policy::StopPolicy;
use boundary_sys::poll::Poll;

use super::InitContext;

pub fn keep(policy: StopPolicy, mut evidence: Evidence, mut post: InitContext) -> ! {
    let started = Instant::now();
    let mut lifecycle = Lifecycle::new(policy, started);
    loop {
        Poll::default()
            .read(&post.launcher)
            .read(&post.signals)
            .until(lifecycle.wake_at())
            .wait();
        let term = post
            .signals
            .drain_for_term()
            .then_some(Order::Stop(Cause::Signal, policy.signal));
        let orders = term
            .into_iter()
            .chain(std::iter::from_fn(|| post.launcher.receive()));
        let mut events: Vec<_> = orders.filter_map(Event::of).collect();
        events.push(if post.launcher.is_closed() {
            Event::Kill(Cause::LauncherLost)
        } else {
            Event::Tick
        });
        let actions: Vec<_> = events
            .into_iter()
            .flat_map(|event| lifecycle.handle(event, Instant::now()))
            .collect();
        for action in actions {
            match action {
                Action::Begin(cause) => {
                    evidence.event_log.record(LogEvent::StopRequested { cause })
                }
                Action::Announce(grace) => post
                    .launcher
                    .send(Notice::Stopping(lifecycle.cause(), grace)),
                _ => {
                    let mut report = evidence.report.clone();
                    report.conclude_without_command(lifecycle.cause());
                    report.wall_seconds = seconds(started.elapsed());
                    evidence.event_log.record(LogEvent::TreeEmpty);
                    super::leave(report.into(), &mut evidence, post)
                }
            }
        }
    }
}
