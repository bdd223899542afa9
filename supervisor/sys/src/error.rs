//! Pairs a failure with the step that it interrupted.

use std::borrow::Cow;
use std::{fmt, io};

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// What we were doing, and why it failed. It can be sent to another process.
///
/// Making one from a static step and an errno allocates nothing, so a `vfork` child may do it.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {step}: {cause}")]
#[serde(into = "WireFormat", from = "WireFormat")]
pub struct StepError {
    /// The step, in words that follow "cannot".
    pub step: Cow<'static, str>,
    #[source]
    cause: Reason,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
enum Reason {
    /// The number is raw because a peer can send one that `Errno` would panic on.
    #[error("{}", describe(*.0))]
    Errno(i32),
    #[error("{0}")]
    Other(String),
}

impl StepError {
    /// Makes the error for a step that the kernel refused.
    pub fn new(step: impl Into<Cow<'static, str>>, errno: Errno) -> Self {
        Self {
            step: step.into(),
            cause: Reason::Errno(errno.raw_os_error()),
        }
    }

    /// Makes the error for a failure that has no errno.
    pub fn because(step: impl Into<Cow<'static, str>>, reason: impl fmt::Display) -> Self {
        Self {
            step: step.into(),
            cause: Reason::Other(reason.to_string()),
        }
    }

    /// Returns the text of the cause, without the step.
    pub fn reason(&self) -> String {
        self.cause.to_string()
    }

    /// Returns whether the kernel refused the step with this errno.
    pub fn is(&self, errno: Errno) -> bool {
        self.cause == Reason::Errno(errno.raw_os_error())
    }
}

/// A [`StepError`] in the control protocol.
///
/// A released peer requires `errno` and ignores `reason`, so a failure that has no errno is sent
/// with EINVAL beside its reason.
#[derive(Serialize, Deserialize)]
struct WireFormat {
    step: Cow<'static, str>,
    errno: i32,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    reason: Option<String>,
}

impl From<StepError> for WireFormat {
    fn from(error: StepError) -> Self {
        let (errno, reason) = match error.cause {
            Reason::Errno(errno) => (errno, None),
            Reason::Other(reason) => (libc::EINVAL, Some(reason)),
        };
        Self {
            step: error.step,
            errno,
            reason,
        }
    }
}

impl From<WireFormat> for StepError {
    fn from(wire: WireFormat) -> Self {
        let cause = match wire.reason {
            Some(reason) => Reason::Other(reason),
            None => Reason::Errno(wire.errno),
        };
        Self {
            step: wire.step,
            cause,
        }
    }
}

/// Returns the system's words for an error number, without the number.
pub fn describe(errno: i32) -> String {
    let text = io::Error::from_raw_os_error(errno).to_string();
    match text.split_once(" (os error") {
        Some((words, _)) => words.to_owned(),
        None => text,
    }
}

/// Names the step that a result came from, in words that follow "cannot".
pub trait Step<T>: Sized {
    /// Names the step with text that is built only on failure.
    fn step_with<S: Into<Cow<'static, str>>>(
        self,
        step: impl FnOnce() -> S,
    ) -> Result<T, StepError>;

    /// Names the step with fixed text.
    fn step(self, step: &'static str) -> Result<T, StepError> {
        self.step_with(|| step)
    }
}

impl<T, E: Into<io::Error>> Step<T> for Result<T, E> {
    fn step_with<S: Into<Cow<'static, str>>>(
        self,
        step: impl FnOnce() -> S,
    ) -> Result<T, StepError> {
        self.map_err(|error| {
            let error: io::Error = error.into();
            match Errno::from_io_error(&error) {
                Some(errno) => StepError::new(step(), errno),
                None => StepError::because(step(), error),
            }
        })
    }
}
