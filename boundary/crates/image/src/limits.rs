//! The limits on the size of an archive. `docs/reference/images.md` lists them.

use crate::error::{Result, refuse};

const MAX_TOTAL_GIBIBYTES: u64 = 128;
const MAX_ENTRIES: u64 = 5_000_000;

/// The names of this many layers fit in the options of one mount.
pub(crate) const MAX_LAYERS: usize = 200;
/// The headers of one entry, with its long names and attributes, may have this many bytes.
pub(crate) const MAX_HEADER_BYTES: u64 = 1 << 20;
/// Archivers fill their last block, and this many bytes may follow the end of an archive.
pub(crate) const MAX_TRAILING_BYTES: u64 = 16 << 20;
/// The indexes, manifests and configurations of an archive may have this many bytes together.
pub(crate) const MAX_JSON_BYTES: u64 = 16 << 20;
pub(crate) const MAX_MANIFESTS: usize = 1_000;
/// The kernel takes no longer path.
pub(crate) const MAX_PATH_BYTES: usize = 4_095;
/// Removing a tree takes a descriptor for each level.
pub(crate) const MAX_DEPTH: usize = 512;

/// Counts the entries of one archive, or of all the layers of one image.
#[derive(Default)]
pub(crate) struct Totals {
    pub(crate) bytes: u64,
    pub(crate) entries: u64,
}

impl Totals {
    /// Counts an entry by the size in its header, so that none of it has to be read for a refusal.
    pub(crate) fn add(&mut self, size: u64) -> Result<()> {
        self.entries += 1;
        if self.entries > MAX_ENTRIES {
            refuse!("the archive has more entries than the limit of {MAX_ENTRIES}");
        }
        self.add_bytes(size)
    }

    pub(crate) fn add_bytes(&mut self, size: u64) -> Result<()> {
        self.bytes = self.bytes.saturating_add(size);
        if self.bytes > MAX_TOTAL_GIBIBYTES << 30 {
            refuse!("the archive's files are larger than the limit of {MAX_TOTAL_GIBIBYTES} GiB");
        }
        Ok(())
    }
}
