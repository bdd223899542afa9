//! The entries by which git recognizes a folder as its own.

/// These are all the names that [`has_markers`] asks about.
pub const MARKERS: [&str; 4] = ["HEAD", "commondir", "objects", "refs"];

/// Returns whether git would take a folder for its own. `has` says whether that has an entry.
pub fn has_markers<E>(has: impl Fn(&str) -> Result<bool, E>) -> Result<bool, E> {
    Ok(has("HEAD")? && (has("commondir")? || (has("objects")? && has("refs")?)))
}
