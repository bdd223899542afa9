//! Bounds the memory that the inspectors of all connections take together.

use std::cell::Cell;

/// Each connection may take this much whatever the others do, so ordinary requests always pass.
const OWN_BYTES: usize = 8 << 10;
/// The connections that need more than their own share this much.
const SHARED_BYTES: usize = 32 << 20;

#[derive(Default)]
pub(crate) struct InspectionMemory {
    shared_in_use: Cell<usize>,
}

impl InspectionMemory {
    pub(crate) fn new_share(&self) -> MemoryShare<'_> {
        MemoryShare {
            memory: self,
            bytes: 0,
        }
    }
}

/// One connection's part of the shared memory. It does not shrink before the connection ends,
/// because bytes that leave the inspector stay in memory for as long as the server does not read.
pub(crate) struct MemoryShare<'a> {
    memory: &'a InspectionMemory,
    bytes: usize,
}

impl MemoryShare<'_> {
    /// Makes room for an inspector of this size, and returns whether there was any.
    pub(crate) fn grow_to(&mut self, inspector_bytes: usize) -> bool {
        let more = inspector_bytes.saturating_sub(OWN_BYTES + self.bytes);
        let in_use = self.memory.shared_in_use.get() + more;
        if in_use > SHARED_BYTES {
            return false;
        }
        self.memory.shared_in_use.set(in_use);
        self.bytes += more;
        true
    }
}

impl Drop for MemoryShare<'_> {
    fn drop(&mut self) {
        let in_use = &self.memory.shared_in_use;
        in_use.set(in_use.get() - self.bytes);
    }
}
