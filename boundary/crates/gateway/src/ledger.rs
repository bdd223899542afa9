//! Counts what is allowed and denied, in a file that outlives the gateway.
//!
//! The layer that writes the report reads that file, so a gateway that is killed loses only the
//! bytes of the connections that were open. Each record is JSON, padded to a slot of its own, and
//! is replaced by one write.

use std::fs::File;
use std::os::unix::fs::FileExt;

use boundary_report::event::LogEvent;
use boundary_report::{AllowedTraffic, DenialReason, DeniedTraffic, NetworkReport};
use boundary_supervisor::event_log::EventLog;
use serde::{Deserialize, Serialize};

/// The most entries in each list, and so the most events of each kind.
const MAX_ENTRIES: usize = 100;
const MAX_HOST_LENGTH: usize = 253;
const SLOT_BYTES: usize = 512;

const TOTALS_SLOT: usize = 0;
const FIRST_ALLOWED_SLOT: usize = 1;
const FIRST_DENIED_SLOT: usize = FIRST_ALLOWED_SLOT + MAX_ENTRIES;
const SLOTS: usize = FIRST_DENIED_SLOT + MAX_ENTRIES;

#[derive(Serialize, Deserialize)]
enum Record {
    Totals {
        unlisted_connections: u64,
        unlisted_denials: u64,
        is_complete: bool,
    },
    Allowed(AllowedTraffic),
    Denied(DeniedTraffic),
}

pub(crate) struct Ledger {
    file: File,
    report: NetworkReport,
    pub(crate) event_log: EventLog,
}

/// Names the entry of an allowed destination.
#[derive(Clone, Copy)]
pub(crate) struct EntryId(usize);

impl Ledger {
    pub(crate) fn new(file: File, event_log: EventLog) -> Self {
        Self {
            file,
            report: NetworkReport::default(),
            event_log,
        }
    }

    pub(crate) fn report(&self) -> &NetworkReport {
        &self.report
    }

    /// Counts a connection, and returns its entry unless the list is full.
    pub(crate) fn count_connection(&mut self, host: &str, port: u16) -> Option<EntryId> {
        let list = &mut self.report.allowed;
        let is_same = |entry: &AllowedTraffic| entry.port == port && entry.host == host;
        let index = list.iter().position(is_same).unwrap_or(list.len());
        if index == MAX_ENTRIES {
            self.report.unlisted_connections += 1;
            self.save_totals(false);
            return None;
        }
        if index == list.len() {
            let mut entry = AllowedTraffic::default();
            (entry.host, entry.port) = (host.to_owned(), port);
            list.push(entry);
            let host = host.to_owned();
            self.event_log
                .record(LogEvent::NetworkAllowed { host, port });
        }
        list[index].connections += 1;
        self.save(EntryId(index));
        Some(EntryId(index))
    }

    /// Counts bytes in memory. [`Self::save`] writes them to the file.
    pub(crate) fn count_bytes(&mut self, EntryId(index): EntryId, sent: usize, received: usize) {
        self.report.allowed[index].bytes_sent += sent as u64;
        self.report.allowed[index].bytes_received += received as u64;
    }

    pub(crate) fn save(&self, EntryId(index): EntryId) {
        let record = Record::Allowed(self.report.allowed[index].clone());
        self.write(FIRST_ALLOWED_SLOT + index, &record);
    }

    /// Counts a refusal. `host` may be anything that the sandbox sent.
    pub(crate) fn count_denial(&mut self, host: &str, port: Option<u16>, reason: DenialReason) {
        let host = printable(host);
        let list = &mut self.report.denied;
        let is_same = |entry: &DeniedTraffic| {
            entry.port == port && entry.reason == reason && entry.host == host
        };
        let index = list.iter().position(is_same).unwrap_or(list.len());
        if index == MAX_ENTRIES {
            self.report.unlisted_denials += 1;
            self.save_totals(false);
            return;
        }
        if index == list.len() {
            let mut entry = DeniedTraffic::default();
            (entry.host, entry.port, entry.reason) = (host.clone(), port, reason);
            list.push(entry);
            self.event_log
                .record(LogEvent::NetworkDenied { host, port, reason });
        }
        list[index].count += 1;
        let record = Record::Denied(list[index].clone());
        self.write(FIRST_DENIED_SLOT + index, &record);
    }

    /// Writes the last counts, and records that the gateway has ended in order.
    pub(crate) fn complete(&self) {
        for index in 0..self.report.allowed.len() {
            self.save(EntryId(index));
        }
        self.save_totals(true);
    }

    fn save_totals(&self, is_complete: bool) {
        let totals = Record::Totals {
            unlisted_connections: self.report.unlisted_connections,
            unlisted_denials: self.report.unlisted_denials,
            is_complete,
        };
        self.write(TOTALS_SLOT, &totals);
    }

    fn write(&self, slot: usize, record: &Record) {
        let mut bytes = serde_json::to_vec(record).unwrap_or_default();
        bytes.resize(SLOT_BYTES, b' ');
        let _ = self.file.write_all_at(&bytes, (slot * SLOT_BYTES) as u64);
    }
}

/// Reads the file of a gateway that has ended, or has been given up.
pub(crate) fn read_report(file: &File) -> NetworkReport {
    let mut report = NetworkReport::default();
    report.gateway_lost = true;
    let size = file.metadata().map_or(0, |metadata| metadata.len());
    let mut bytes = vec![0; (size as usize).min(SLOTS * SLOT_BYTES)];
    let _ = file.read_exact_at(&mut bytes, 0);
    for slot in bytes.chunks(SLOT_BYTES) {
        match serde_json::from_slice(slot) {
            Ok(Record::Allowed(entry)) => report.allowed.push(entry),
            Ok(Record::Denied(entry)) => report.denied.push(entry),
            Ok(Record::Totals {
                unlisted_connections,
                unlisted_denials,
                is_complete,
            }) => {
                report.unlisted_connections = unlisted_connections;
                report.unlisted_denials = unlisted_denials;
                report.gateway_lost = !is_complete;
            }
            // The slot was never written.
            Err(_) => {}
        }
    }
    report
}

/// Replaces what no name or address contains, so that the result is safe on a terminal and in a
/// shell, and fits in a slot.
fn printable(host: &str) -> String {
    let mut text = String::new();
    for character in host.chars().take(MAX_HOST_LENGTH) {
        let is_plain = character.is_ascii_alphanumeric() || ".-_:".contains(character);
        text.push(if is_plain { character } else { '?' });
    }
    text
}

#[cfg(test)]
mod tests {
    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;

    fn ledger() -> Ledger {
        let file = memfd_create("ledger", MemfdFlags::CLOEXEC).unwrap();
        Ledger::new(file.into(), EventLog::silent())
    }

    #[test]
    fn a_gateway_that_dies_loses_only_the_bytes_that_were_not_saved() {
        let mut ledger = ledger();
        assert!(read_report(&ledger.file).gateway_lost);
        let entry = ledger.count_connection("example.org", 443).unwrap();
        ledger.count_bytes(entry, 1, 2);
        ledger.count_connection("example.org", 443);
        ledger.count_bytes(entry, 10, 20);
        let counts = |report: NetworkReport| {
            let entry = &report.allowed[0];
            (
                report.gateway_lost,
                entry.connections,
                entry.bytes_sent,
                entry.bytes_received,
            )
        };
        assert_eq!(counts(read_report(&ledger.file)), (true, 2, 1, 2));
        ledger.complete();
        assert_eq!(counts(read_report(&ledger.file)), (false, 2, 11, 22));
    }

    #[test]
    fn a_flood_is_counted_in_full_and_listed_in_part() {
        let mut ledger = ledger();
        for port in (1..=5000).chain([1]) {
            ledger.count_connection("example.org", port);
            ledger.count_denial("example.org", Some(port), DenialReason::NotAllowed);
        }
        let report = read_report(&ledger.file);
        assert_eq!((report.allowed.len(), report.denied.len()), (100, 100));
        assert_eq!(
            (report.allowed[0].connections, report.denied[0].count),
            (2, 2)
        );
        assert_eq!(
            (report.unlisted_connections, report.unlisted_denials),
            (4900, 4900)
        );
        assert!(ledger.file.metadata().unwrap().len() <= 101 << 10);
    }

    #[test]
    fn the_largest_records_fit_their_slots() {
        let mut ledger = ledger();
        let entry = ledger.count_connection(&"a".repeat(253), u16::MAX).unwrap();
        ledger.count_bytes(entry, usize::MAX, usize::MAX);
        ledger.report.allowed[0].connections = u64::MAX;
        ledger.count_denial(
            &"\"\u{1}é".repeat(1000),
            Some(u16::MAX),
            DenialReason::RestrictedAddress,
        );
        ledger.complete();
        assert_eq!(&read_report(&ledger.file), ledger.report());
    }

    #[test]
    fn a_refused_host_is_safe_to_print() {
        let mut ledger = ledger();
        ledger.count_denial("a\x1b[2J$(b)\n.example", None, DenialReason::NotAllowed);
        assert_eq!(ledger.report().denied[0].host, "a??2J??b??.example");
    }
}
