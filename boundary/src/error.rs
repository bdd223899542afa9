//! Defines the failures of `boundary` itself. Each becomes one line on stderr and status 125.

use boundary_sys::error::StepError;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Step(#[from] StepError),
    /// The machine refused a feature that was asked for.
    #[error("no {what}: {refusal}{}", cure.map(|cure| format!("; {cure}")).unwrap_or_default())]
    Unavailable {
        what: &'static str,
        refusal: StepError,
        cure: Option<&'static str>,
    },
    /// The request cannot be carried out. The text names the cause and the cure.
    #[error("{0}")]
    Refused(String),
}

impl Error {
    /// Returns the message without the feature's name and the cure.
    pub fn cause(&self) -> String {
        if let Self::Unavailable { refusal, .. } = self {
            refusal.to_string()
        } else {
            self.to_string()
        }
    }
}

impl From<boundary_workspace::Error> for Error {
    fn from(error: boundary_workspace::Error) -> Self {
        match error {
            boundary_workspace::Error::Step(error) => Self::Step(error),
            other => Self::Refused(other.to_string()),
        }
    }
}

impl From<boundary_image::Error> for Error {
    fn from(error: boundary_image::Error) -> Self {
        use boundary_image::Error::{
            NoSuchPlatform, NothingToChoose, SeveralImages, Step, Unnamed,
        };
        let cure = match error {
            Step(error) => return Self::Step(error),
            SeveralImages(_) => "; choose one with `boundary image import --select`",
            NoSuchPlatform { .. } => {
                "; save one for this machine, or choose one with `boundary image import --platform`"
            }
            NothingToChoose => "; import a root's tar file without --select and --platform",
            Unnamed => "; give it one with --name",
            _ => "",
        };
        Self::Refused(format!("{error}{cure}"))
    }
}

/// Returns an [`Error::Refused`] with this message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Refused(format!($($message)*)))
    };
}
pub(crate) use refuse;
