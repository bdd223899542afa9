//! Tests what `boundary` says about a command that hangs, and `--input-timeout`.
//!
//! The `hang_tools` suite has the programs that few machines have.

mod hard_cases;
mod kinds_of_wait;
mod reports;
