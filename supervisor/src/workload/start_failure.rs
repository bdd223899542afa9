//! The error of a command that did not start.

use boundary_report::FAILED;
use boundary_sys::error::StepError;

#[derive(Debug)]
pub struct StartFailure {
    /// The exit status is 125 if a step of ours failed, and else 126 or 127 as in a shell.
    pub status: u8,
    pub message: String,
}

impl From<StepError> for StartFailure {
    fn from(error: StepError) -> Self {
        Self {
            status: FAILED,
            message: error.to_string(),
        }
    }
}
