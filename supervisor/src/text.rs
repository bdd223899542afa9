//! Makes text that a user or a command chose short and harmless enough for a message.

use std::borrow::Cow;
use std::path::Path;

const ELLIPSIS: &str = "...";
/// The most bytes that a quoted path takes in a message.
const QUOTED_PATH_LIMIT: usize = 1024;
const MAX_TITLE_CHARS: usize = 200;

/// Cuts the middle out of a text that is longer than `limit` bytes. Both ends stay, because an
/// error message starts with the step that failed and ends with the cause.
pub(crate) fn shorten(text: &str, limit: usize) -> Cow<'_, str> {
    if text.len() <= limit {
        return Cow::Borrowed(text);
    }
    let kept_at_each_end = limit.saturating_sub(ELLIPSIS.len()) / 2;
    let mut head_end = kept_at_each_end;
    while !text.is_char_boundary(head_end) {
        head_end -= 1;
    }
    let mut tail_start = text.len() - kept_at_each_end;
    while !text.is_char_boundary(tail_start) {
        tail_start += 1;
    }
    Cow::Owned([&text[..head_end], ELLIPSIS, &text[tail_start..]].concat())
}

/// Quotes and escapes a path for a message, and shortens it if it is very long.
pub(crate) fn quote(path: &Path) -> String {
    shorten(&format!("{path:?}"), QUOTED_PATH_LIMIT).into_owned()
}

/// Returns the start of a command line, short enough to show.
pub fn title<'a>(words: impl Iterator<Item = &'a [u8]>) -> String {
    // The input is cut early so that a huge command line costs little. A character has at most four
    // bytes.
    const MAX_WORD_BYTES: usize = 4 * MAX_TITLE_CHARS;

    let mut title = String::new();
    for word in words.take(MAX_TITLE_CHARS) {
        let word = String::from_utf8_lossy(&word[..word.len().min(MAX_WORD_BYTES)]);
        if !title.is_empty() {
            title.push(' ');
        }
        if word.is_empty() || word.contains(char::is_whitespace) {
            title.extend(["'", &word, "'"]);
        } else {
            title.push_str(&word);
        }
    }
    if let Some((end, _)) = title.char_indices().nth(MAX_TITLE_CHARS) {
        title.truncate(end);
        title.push_str("...");
    }
    title
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_text_over_the_limit_loses_its_middle() {
        assert_eq!(shorten("0123456789", 10), "0123456789");
        assert_eq!(shorten("0123456789", 9), "012...789");
    }

    #[test]
    fn a_character_is_never_split() {
        assert_eq!(shorten("ééééé", 9), "é...é");
    }
}
