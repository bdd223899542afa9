//! Writes lines so that no name or content that a command chose can control a terminal.

use std::fmt::Write as _;
use std::io::Write;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use boundary_sys::error::Step;

use crate::error::Result;

/// Who reads the output.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Audience {
    /// The content is exact.
    Program,
    /// Control characters are spelled out, and binary content is only mentioned.
    Terminal { has_colour: bool },
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Colour {
    Plain = 0,
    Bold = 1,
    Red = 31,
    Green = 32,
    Yellow = 33,
    Cyan = 36,
}

pub(super) struct Output<'a> {
    writer: &'a mut dyn Write,
    audience: Audience,
}

impl<'a> Output<'a> {
    pub(super) fn new(writer: &'a mut dyn Write, audience: Audience) -> Self {
        Self { writer, audience }
    }

    pub(super) fn is_for_terminal(&self) -> bool {
        self.audience != Audience::Program
    }

    /// Returns the codes that start and end a colour.
    fn codes(&self, colour: Colour) -> (String, &'static str) {
        if colour == Colour::Plain || self.audience != (Audience::Terminal { has_colour: true }) {
            return (String::new(), "");
        }
        (format!("\x1b[{}m", colour as u8), "\x1b[m")
    }

    pub(super) fn paint(&self, colour: Colour, text: &str) -> String {
        let (start, end) = self.codes(colour);
        format!("{start}{text}{end}")
    }

    /// Writes a line that consists of our own text and then of a file's content.
    pub(super) fn line(&mut self, colour: Colour, own: &str, content: &[u8]) -> Result<()> {
        let (start, end) = self.codes(colour);
        let printable;
        let mut content = content;
        if self.is_for_terminal() {
            printable = make_printable(content);
            content = printable.as_bytes();
        }
        for part in [
            start.as_bytes(),
            own.as_bytes(),
            content,
            end.as_bytes(),
            b"\n",
        ] {
            self.writer.write_all(part).step("write the diff")?;
        }
        Ok(())
    }

    pub(super) fn lines(&mut self, colour: Colour, lines: &[String]) -> Result<()> {
        for line in lines {
            self.line(colour, line, b"")?;
        }
        Ok(())
    }
}

/// These characters move the cursor, start an escape sequence, or reorder the text around them.
fn is_dangerous(character: char) -> bool {
    let reorders = matches!(character, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    reorders || (character.is_control() && character != '\t')
}

/// Returns whether a line could control a terminal. Its usual ending, and a form feed, cannot.
pub(super) fn has_control_characters(line: &[u8]) -> bool {
    let line = line.strip_suffix(b"\n").unwrap_or(line);
    let line = line.strip_suffix(b"\r").unwrap_or(line);
    let mut characters = line.utf8_chunks().flat_map(|chunk| chunk.valid().chars());
    characters.any(|character| character.is_control() && !matches!(character, '\t' | '\x0c'))
}

fn make_printable(bytes: &[u8]) -> String {
    let mut text = String::new();
    for chunk in bytes.utf8_chunks() {
        for character in chunk.valid().chars() {
            match u8::try_from(character) {
                _ if !is_dangerous(character) => text.push(character),
                Ok(byte) if byte.is_ascii() => text.extend(['^', char::from(byte ^ 0x40)]),
                _ => _ = write!(text, "<U+{:04X}>", u32::from(character)),
            }
        }
        for byte in chunk.invalid() {
            let _ = write!(text, "<{byte:02X}>");
        }
    }
    text
}

/// Quotes a path as git does, if it has anything but printable ASCII.
pub fn quote(path: &Path) -> String {
    let bytes = path.as_os_str().as_bytes();
    let mut text = String::new();
    for &byte in bytes {
        match byte {
            b'\t' => text.push_str("\\t"),
            b'\n' => text.push_str("\\n"),
            b'"' | b'\\' => text.extend(['\\', char::from(byte)]),
            b' '..=b'~' => text.push(char::from(byte)),
            _ => _ = write!(text, "\\{byte:03o}"),
        }
    }
    if text.len() == bytes.len() {
        return text;
    }
    format!("\"{text}\"")
}

#[cfg(test)]
mod tests {
    use std::ffi::OsStr;

    use super::*;

    #[test]
    fn controls_and_stray_bytes_are_spelled_out() {
        let bytes = b"a\t\x1b[2J\r\x7f\xc2\x9b\x9b\xe2\x80\xae\xc3\xa9";
        assert_eq!(make_printable(bytes), "a\t^[[2J^M^?<U+009B><9B><U+202E>é");
    }

    #[test]
    fn a_path_is_quoted_only_where_it_must_be() {
        let quoted = |bytes| quote(OsStr::from_bytes(bytes).as_ref());
        assert_eq!(quoted(b"a b/c"), "a b/c");
        assert_eq!(quoted(b"a\n\x1b\"\xff"), r#""a\n\033\"\377""#);
    }
}
