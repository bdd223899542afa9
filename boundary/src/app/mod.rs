//! Holds the command line, the drop-ins and `doctor`. Each turns arguments into a `Spec` or an
//! answer.

#[cfg(feature = "assets")]
pub mod assets;
pub(crate) mod cli;
mod doctor;
mod drop_in;
#[cfg(feature = "fuzzing")]
pub mod fuzzing;
mod output;
