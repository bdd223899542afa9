//! Counts a command's refusals, and picks those that its report lists.

use std::collections::HashMap;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use boundary_report::{Denial, DenialKind, Report};

use super::grant::Grant;
use super::observer::Observer;
use super::suggestion;
use crate::credentials::looks_like_credentials;

/// Further things are only counted. Probes may fill half of this, so that they displace nothing else.
const MAX_ENTRIES: usize = 2000;
/// A report lists no more than this, so no flag is worked out for the rest.
const MAX_LISTED: usize = 100;

/// One call that the sandbox has stood in the way of.
pub(super) struct Refusal {
    kind: DenialKind,
    pub(super) target: OsString,
    pub(super) grant: Option<Grant>,
    /// The host's path, with its links resolved.
    pub(super) real_path: Option<PathBuf>,
    /// The call only asked about the path, as programs do of many that they do not need.
    pub(super) is_probe: bool,
    pub(super) is_missing_folder: bool,
}

impl Refusal {
    pub(super) fn new(kind: DenialKind, target: impl Into<OsString>) -> Self {
        Self {
            kind,
            target: target.into(),
            grant: None,
            real_path: None,
            is_probe: false,
            is_missing_folder: false,
        }
    }

    pub(super) fn of_path(kind: DenialKind, path: &Path, grant: Option<Grant>) -> Self {
        Self {
            grant,
            ..Self::new(kind, path)
        }
    }
}

#[derive(Default)]
pub(super) struct Record {
    entries: Vec<(Refusal, Denial)>,
    positions: HashMap<(DenialKind, OsString), usize>,
    unlisted: u64,
}

impl Record {
    pub(super) fn is_empty(&self) -> bool {
        self.entries.is_empty()
    }

    pub(super) fn add(&mut self, mut refusal: Refusal, observer: &Observer) {
        let key = (refusal.kind, refusal.target.clone());
        if let Some(&position) = self.positions.get(&key) {
            let (first, denial) = &mut self.entries[position];
            first.is_probe &= refusal.is_probe;
            denial.count += 1;
            return;
        }
        let limit = if refusal.is_probe {
            MAX_ENTRIES / 2
        } else {
            MAX_ENTRIES
        };
        if self.entries.len() >= limit {
            self.unlisted += 1;
            return;
        }
        let mut denial = Denial::new(refusal.kind, refusal.target.to_string_lossy(), None);
        denial.credentials = is_about_credentials(&refusal);
        refusal.grant = match refusal.grant {
            Some(grant) if !denial.credentials => suggestion::widen(grant, observer),
            _ => None,
        };
        self.positions.insert(key, self.entries.len());
        self.entries.push((refusal, denial));
    }

    /// Returns a report that holds only the denials. Probes come last, so they are the first to go.
    pub(super) fn summarize(
        &self,
        observer: &Observer,
        exists_inside: impl Fn(&Path) -> bool,
    ) -> Report {
        let mut entries = Vec::from_iter(&self.entries);
        // A program that has made the folder for itself did not need the host's.
        entries.retain(|(refusal, _)| {
            !(refusal.is_missing_folder && exists_inside(Path::new(&refusal.target)))
        });
        entries.sort_by_key(|(refusal, _)| refusal.is_probe);
        let grants = Vec::from_iter(entries.iter().filter_map(|(it, _)| it.grant.as_ref()));

        let mut report = Report::accumulator();
        report.unlisted_denials = self.unlisted;
        for (position, (refusal, denial)) in entries.iter().enumerate() {
            if position >= MAX_LISTED {
                report.unlisted_denials += denial.count;
                continue;
            }
            let mut denial = denial.clone();
            if let Some(grant) = &refusal.grant {
                let grant = widest_cover(grant, &grants);
                if grant.hides(Path::new(&refusal.target)) {
                    denial.credentials = true;
                } else {
                    denial.allow = Some((observer.spell)(grant));
                }
            }
            report.add_denials([denial]);
        }
        report
    }
}

/// The innermost flag decides, so a `--read` within a suggested `--write` would undo part of it.
fn widest_cover<'a>(grant: &'a Grant, others: &[&'a Grant]) -> &'a Grant {
    let mut widest = grant;
    for other in others {
        if other.covers(widest) {
            widest = other;
        }
    }
    widest
}

fn is_about_credentials(refusal: &Refusal) -> bool {
    if !matches!(refusal.kind, DenialKind::Read | DenialKind::Write) {
        return false;
    }
    let real_path = refusal.real_path.as_deref();
    looks_like_credentials(Path::new(&refusal.target))
        || real_path.is_some_and(looks_like_credentials)
}
