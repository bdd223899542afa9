//! The command line, the drop-ins and `doctor`. Each turns words into a `Spec` or an answer.

#[cfg(feature = "assets")]
pub mod assets;
pub mod cli;
mod doctor;
mod drop_in;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
