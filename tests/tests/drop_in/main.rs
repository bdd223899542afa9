//! Compares the drop-ins and `--user` with the real tini, dumb-init, GNU timeout and gosu.
//!
//! A test runs one scenario with each program. Where the two differ on purpose it checks both
//! sides, so that `docs/guides/migrating.md` stays true.

mod common_init_behaviour;
mod comparison;
mod dumb_init;
mod selection;
mod stop_order;
mod suspension;
mod timeout;
mod tini;
mod user_switching;
