//! Reads a kept folder's layers, compares them with the host, and writes new layers.

mod comparison;
mod fingerprint;
mod host_refs;
mod live_copies;
mod original;
mod pair;
mod recorder;
mod stored;
mod touched;
mod writer;

pub(crate) use self::comparison::Comparison;
pub(crate) use self::fingerprint::{
    MAX_CONFIG_BYTES, MAX_INDEX_BYTES, git_digest, is_carried_setting, sorted_settings,
};
pub(crate) use self::host_refs::{MAX_LOOSE_BYTES, MAX_PACKED_BYTES};
pub(crate) use self::original::Originals;
pub(crate) use self::pair::Pair;
pub(crate) use self::stored::{Entries, MAX_PATH_BYTES, Stored, StoredFolder};
pub(crate) use self::touched::has_stale_copy;
pub(crate) use self::writer::{Draft, LayerWriter};
