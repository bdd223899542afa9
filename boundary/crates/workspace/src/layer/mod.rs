//! Reads a kept folder's layers, compares them with the host, and writes new layers.

mod comparison;
mod fingerprint;
mod host_refs;
mod live_copies;
mod original;
mod stored;
mod writer;

pub(crate) use self::comparison::{Comparison, Pair};
pub(crate) use self::fingerprint::{MAX_CONFIG_BYTES, MAX_INDEX_BYTES, carried_settings};
pub(crate) use self::fingerprint::{git_digest, is_carried_setting};
pub(crate) use self::host_refs::{MAX_LOOSE_BYTES, MAX_PACKED_BYTES};
pub(crate) use self::original::Originals;
pub(crate) use self::stored::{Entries, Stored, StoredFolder};
pub(crate) use self::writer::{Draft, LayerWriter};
