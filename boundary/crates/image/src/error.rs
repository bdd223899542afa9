//! The failures of an operation on images.

use boundary_sys::error::StepError;
use boundary_sys::text::escape_controls;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error(transparent)]
    Step(#[from] StepError),
    /// The request cannot be carried out. The text names the cause and the cure.
    #[error("{0}")]
    Refused(String),
    /// The archive has several images. Each text names one.
    #[error("the archive holds several images: {}", .0.join(", "))]
    SeveralImages(Vec<String>),
    #[error("the archive has no image {wanted:?}, only {}", .found.join(", "))]
    NoSuchImage { wanted: String, found: Vec<String> },
    #[error("the archive has no image for {wanted}, only for {}", .found.join(", "))]
    NoSuchPlatform { wanted: String, found: Vec<String> },
    #[error("the archive lists no images, so it has no tag or platform to choose by")]
    NothingToChoose,
    #[error("the archive gives the image no usable name")]
    Unnamed,
}

impl Error {
    /// Makes the error for an archive that is not what it claims to be.
    pub(crate) fn damaged(problem: impl std::fmt::Display) -> Self {
        // A library's message may quote the archive, whose text must not reach a terminal as it is.
        let beginning: String = problem.to_string().chars().take(500).collect();
        let text = escape_controls(&beginning);
        Self::Refused(format!(
            "the archive is damaged: {text}; save or copy it again"
        ))
    }
}

/// Returns an [`Error::Refused`] with this message.
macro_rules! refuse {
    ($($message:tt)*) => {
        return Err($crate::error::Error::Refused(format!($($message)*)))
    };
}
pub(crate) use refuse;
