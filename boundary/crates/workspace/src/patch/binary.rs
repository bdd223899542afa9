//! Writes a file's new content in git's format for binary patches.

use super::output::{Colour, Output};
use crate::error::Result;

/// A line holds this many bytes, and starts with the letter that gives their number.
const LENGTH_LETTERS: &[u8; 52] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz";
const FASTEST_COMPRESSION: u8 = 1;

pub(super) fn write(content: &[u8], output: &mut Output) -> Result<()> {
    let mut line = |text: &str| output.line(Colour::Plain, text, b"");
    line("GIT binary patch")?;
    line(&format!("literal {}", content.len()))?;
    let compressed = miniz_oxide::deflate::compress_to_vec_zlib(content, FASTEST_COMPRESSION);
    for chunk in compressed.chunks(LENGTH_LETTERS.len()) {
        let letter = char::from(LENGTH_LETTERS[chunk.len() - 1]);
        let mut padded = chunk.to_vec();
        padded.resize(chunk.len().next_multiple_of(4), 0);
        line(&format!("{letter}{}", base85::encode(&padded)))?;
    }
    line("")
}
