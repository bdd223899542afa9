//! What becomes of one path that a workspace has touched.

use super::change::Details;
use crate::error::Result;
use crate::files::Kind;
use crate::layer::{Comparison, Pair};

#[derive(Clone, Debug)]
pub(crate) enum Verdict {
    /// The path is not selected, was only touched, or is of no interest.
    Skipped,
    /// The host has the same already.
    Same,
    Ignored,
    /// The change is never applied, for this reason.
    Withheld(String),
    Apply(Details),
}

impl Verdict {
    /// Judges a path by its content alone.
    pub(super) fn of_plain(comparison: &Comparison, pair: &Pair) -> Result<Self> {
        if comparison.is_same_on_host(pair)? {
            return Ok(Self::Same);
        }
        if comparison.is_unchanged_copy(pair)? {
            return Ok(Self::Skipped);
        }
        let mut details = Details {
            is_conflict: comparison.has_host_changed(pair)?,
            ..Details::default()
        };
        match pair.new_node() {
            Some(new) if matches!(new.kind, Kind::Special(_)) => {
                return Ok(Self::Withheld("it is a FIFO, a socket or a device".into()));
            }
            Some(new) if new.kind == Kind::File && new.mode != new.permissions() => {
                details.withheld_part = Some("its set-id bits are not carried".into());
            }
            _ => {}
        }
        Ok(Self::Apply(details))
    }

    /// Turns a change into one that is left. A folder is not named, since the files in it are.
    pub(super) fn withhold(self, pair: &Pair, reason: &str) -> Self {
        match self {
            Self::Apply(_) if pair.nodes().all(|node| node.is_folder()) => Self::Skipped,
            Self::Apply(_) => Self::Withheld(reason.into()),
            other => other,
        }
    }

    pub(super) fn withheld_part(&self) -> Option<&str> {
        match self {
            Self::Apply(details) => details.withheld_part.as_deref(),
            _ => None,
        }
    }
}
