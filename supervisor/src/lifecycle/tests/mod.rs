//! Checks the lifecycle against what the manual promises, through its public methods alone.

mod examples;
mod signals;
mod stuck_processes;
mod timing;
