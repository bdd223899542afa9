//! Ties a workspace to a boundary, and pauses that boundary for `boundary workspace`.

mod pause;
mod session;

pub(crate) use self::pause::Pause;
pub(super) use self::session::{end_session, plan_sandbox};
