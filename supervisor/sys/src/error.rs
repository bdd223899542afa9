//! A failed system call, with the step that it belonged to.

use std::borrow::Cow;
use std::io;

use rustix::io::Errno;
use serde::{Deserialize, Serialize};

/// What we were doing and why the kernel refused. Making one from a static step allocates nothing.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize, thiserror::Error)]
#[error("cannot {step}: {}", describe(*.errno))]
pub struct StepError {
    pub step: Cow<'static, str>,
    errno: i32,
}

impl StepError {
    pub fn new(step: impl Into<Cow<'static, str>>, errno: Errno) -> Self {
        Self {
            step: step.into(),
            errno: errno.raw_os_error(),
        }
    }

    pub fn reason(&self) -> String {
        describe(self.errno)
    }

    pub fn is(&self, errno: Errno) -> bool {
        self.errno == errno.raw_os_error()
    }
}

/// The system's words for an error number, without the number.
pub fn describe(errno: i32) -> String {
    let text = io::Error::from_raw_os_error(errno).to_string();
    text.split(" (os error").next().unwrap_or(&text).to_owned()
}

/// Names the step that a result came from, in words that follow "cannot".
pub trait Step<T>: Sized {
    fn step_with<S: Into<Cow<'static, str>>>(
        self,
        step: impl FnOnce() -> S,
    ) -> Result<T, StepError>;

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
            StepError::new(
                step(),
                Errno::from_io_error(&error.into()).unwrap_or(Errno::INVAL),
            )
        })
    }
}
