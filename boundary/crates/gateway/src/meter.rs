//! Records one connection and its bytes in the ledger.

use std::cell::{Cell, OnceCell, RefCell};

use crate::ledger::{EntryId, Ledger};

/// A connection that has carried more than this is recorded, even if it has named no host. The
/// settings that HTTP/2 exchanges before its first request are far smaller.
const MAX_EARLY_BYTES: usize = 512;

/// Until a connection is recorded, the host that it names in HTTP or TLS may still replace the one
/// that its address suggests, or get it refused. It is recorded at the latest when it ends.
pub(crate) struct Meter<'a> {
    ledger: &'a RefCell<Ledger>,
    host: String,
    port: u16,
    /// The inner option is `None` if the connection has no entry.
    entry: OnceCell<Option<EntryId>>,
    /// The bytes that were sent and received before the connection was recorded.
    early_bytes: Cell<(usize, usize)>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(ledger: &'a RefCell<Ledger>, host: String, port: u16) -> Self {
        Self {
            ledger,
            host,
            port,
            entry: OnceCell::new(),
            early_bytes: Cell::default(),
        }
    }

    /// Records the connection, unless that has been decided already.
    pub(crate) fn record(&self) -> Option<EntryId> {
        self.record_as(&self.host)
    }

    pub(crate) fn record_as(&self, host: &str) -> Option<EntryId> {
        *self.entry.get_or_init(|| {
            let mut ledger = self.ledger.borrow_mut();
            let entry = ledger.count_connection(host, self.port)?;
            let (sent, received) = self.early_bytes.take();
            ledger.count_bytes(entry, sent, received);
            Some(entry)
        })
    }

    /// Keeps the connection out of the ledger, unless it is recorded already.
    pub(crate) fn discard(&self) {
        let _ = self.entry.set(None);
    }

    pub(crate) fn count(&self, sent: usize, received: usize) {
        let (early_sent, early_received) = self.early_bytes.get();
        let total = (early_sent + sent, early_received + received);
        if self.entry.get().is_none() && total.0 + total.1 <= MAX_EARLY_BYTES {
            self.early_bytes.set(total);
        } else if let Some(entry) = self.record() {
            self.ledger.borrow_mut().count_bytes(entry, sent, received);
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Some(entry) = self.record() {
            self.ledger.borrow().save(entry);
        }
    }
}
