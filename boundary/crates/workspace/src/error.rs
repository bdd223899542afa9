//! The failures of an operation on a workspace.

use boundary_sys::error::StepError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Step(#[from] StepError),
    /// The request cannot be carried out. The text names the cause and the cure.
    #[error("{0}")]
    Refused(String),
    #[error("the work on the workspace was cancelled")]
    Cancelled,
}

/// Returns an [`Error::Refused`] with this message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Refused(format!($($message)*)))
    };
}
pub(crate) use refuse;
