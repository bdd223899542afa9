//! Defines what a driver tells the lifecycle.

use boundary_report::{Cause, Exit};
use boundary_sys::signal::Signal;

use crate::message::{Order, Shutdown};

/// Something that has happened to a tree.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Event {
    /// Someone asks for a stop with this signal.
    Stop(Cause, Signal),
    /// The live boundary around the tree is stopping.
    ShutDown(Shutdown),
    /// The whole tree must be killed now.
    Kill(Cause),
    /// One or more children have ended.
    Reaped {
        /// This is set if the main process was among them.
        main: Option<Exit>,
        tree_empty: bool,
    },
    /// The tree wrote some output.
    Output,
    /// The driver found no busy leftover when it was told to check.
    Settled,
    /// Time has passed. A driver may send this as often as it likes.
    Tick,
}

impl Event {
    /// Returns the event for an order. Forwarding a signal has none, since it starts no timer.
    pub fn of(order: Order) -> Option<Self> {
        match order {
            Order::Stop(cause, signal) => Some(Self::Stop(cause, signal)),
            Order::ShutDown(shutdown) => Some(Self::ShutDown(shutdown)),
            Order::Kill(cause) => Some(Self::Kill(cause)),
            Order::Forward(..) | Order::Resize(_) => None,
        }
    }
}
