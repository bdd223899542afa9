//! Says why a command hung or failed: it records what was denied, and prints that and the diagnosis.

mod columns;
mod denial_text;
mod flags;
mod hidden_program;
mod hosts;
mod pids_watch;
mod recorder;
mod text;

pub(super) use self::flags::spell_grant;
pub(super) use self::hidden_program::ProgramOnHost;
pub(super) use self::hosts::replace_host_denials;
pub(super) use self::recorder::{DenialRecorder, exceeded_limit};
pub(super) use self::text::Explainer;
