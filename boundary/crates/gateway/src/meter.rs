//! Enters one connection and its bytes in the ledger.

use std::cell::{OnceCell, RefCell};

use crate::ledger::{EntryId, Ledger};

/// A connection is entered when it is named, carries its first byte or ends. Until then, the host
/// that it names in HTTP or TLS may still replace the one that its address suggests.
pub(crate) struct Meter<'a> {
    ledger: &'a RefCell<Ledger>,
    host: String,
    port: u16,
    /// The inner option is `None` if the connection has no entry.
    entry: OnceCell<Option<EntryId>>,
}

impl<'a> Meter<'a> {
    pub(crate) fn new(ledger: &'a RefCell<Ledger>, host: String, port: u16) -> Self {
        Self {
            ledger,
            host,
            port,
            entry: OnceCell::new(),
        }
    }

    /// Enters the connection, unless that has been decided already.
    pub(crate) fn enter(&self) -> Option<EntryId> {
        self.enter_as(&self.host)
    }

    pub(crate) fn enter_as(&self, host: &str) -> Option<EntryId> {
        let count = || self.ledger.borrow_mut().count_connection(host, self.port);
        *self.entry.get_or_init(count)
    }

    /// Keeps the connection out of the ledger, unless it is entered already.
    pub(crate) fn discard(&self) {
        let _ = self.entry.set(None);
    }

    pub(crate) fn count(&self, sent: usize, received: usize) {
        if let Some(entry) = self.enter() {
            self.ledger.borrow_mut().count_bytes(entry, sent, received);
        }
    }
}

impl Drop for Meter<'_> {
    fn drop(&mut self) {
        if let Some(entry) = self.enter() {
            self.ledger.borrow().save(entry);
        }
    }
}
