//! The error of a command that did not start.

use boundary_report::FAILED;
use boundary_sys::error::StepError;
use rustix::io::Errno;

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

/// Names the cause of a failed fork, if the system's own words for it would not.
pub fn explain_fork(error: StepError) -> StepError {
    if !error.is(Errno::AGAIN) {
        return error;
    }
    let reason = format!(
        "a limit on processes, such as --pids or ulimit -u, is used up ({}); wait for some to end, \
         or stop them",
        error.reason()
    );
    StepError::because(error.step, reason)
}
