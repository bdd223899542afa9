//! The destination of a report. It is opened before the command starts, and any layer may be the
//! one that writes to it.

mod draft;
mod file;
mod named;
mod outbox;
mod read_back;
mod route;
mod sink;

pub use self::draft::DRAFT_PREFIX;
pub use self::outbox::Outbox;
pub(crate) use self::outbox::StoredReport;
pub use self::sink::{ReportSink, SinkDescription, is_removed};
