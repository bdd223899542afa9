//! Defines what the lifecycle tells its driver to do.

use std::time::Duration;

use boundary_report::Cause;
use boundary_sys::signal::Signal;

/// One step for the driver to perform.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Action {
    /// Record that a stop begins, for this cause.
    Begin(Cause),
    /// Tell the layer above that the grace period begins, and how long it is. `None` has no end.
    Announce(Option<Duration>),
    /// Send the signal to those of the targets that have not had it yet. CONT follows it for those
    /// that are suspended.
    Signal(Signal, Targets),
    /// Do the same for all the targets, even those that have had a signal.
    Repeat(Signal, Targets),
    /// Look for targets that would sit out the grace without acting on this stop signal. Continue
    /// those that are suspended, and hang up on an interactive shell.
    CheckStuck(Signal, Targets),
    /// Send KILL to the targets. This recurs until they are gone, because they may still fork.
    Kill(Targets),
    /// Look for a busy leftover, and answer with the event `Settled` if there is none.
    CheckBusy,
    /// Print the line of `--heartbeat`.
    Heartbeat,
    /// Report on the main process now, and let the rest of the tree live on.
    Release,
    /// Report on the run. No action follows this one.
    Finish(Ending),
}

/// The processes that a signal is for.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Targets {
    Main,
    /// These are the main process and the others in its process group.
    Group,
    Tree,
    /// These are the processes whose parent has died. A helper that a clean-up handler starts is
    /// left alone until it is one of them.
    Orphans,
}

/// The state of the tree when a run ends.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ending {
    /// Every process is gone and reaped.
    Empty,
    /// A process outlived KILL and the wait after it.
    Survivors,
    /// The main process has ended, and the policy leaves the others alone.
    Released,
}
