//! The supervisor process: it starts one command, tells the lifecycle what happens, and carries out
//! the actions that the lifecycle returns.

mod finish;
mod leader_hold;
mod main_loop;
mod output_drain;
mod start;
mod supervisor;
mod task;
mod tree_control;

pub use self::main_loop::supervise;
pub use self::task::{JobPlan, SupervisorLinks, SupervisorTask};
