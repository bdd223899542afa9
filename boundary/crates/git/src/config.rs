//! Parses and writes the syntax of git's configuration files.
//!
//! What the sandbox protects depends on reading a file exactly as git does, odd cases included.

use std::ffi::OsString;
use std::ops::Range;
use std::os::unix::ffi::{OsStrExt, OsStringExt};

/// One setting. Git ignores the case of sections and keys, so they are in lower case.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Setting {
    pub section: String,
    pub subsection: Option<Vec<u8>>,
    pub key: String,
    /// The value without its quotes and escapes. A key that stands alone has none, and means true.
    pub value: Option<OsString>,
}

impl Setting {
    /// Returns whether this is `section.key`, with no subsection.
    pub fn is(&self, section: &str, key: &str) -> bool {
        self.section == section && self.subsection.is_none() && self.key == key
    }

    /// Returns the setting, under a header of its own, as the text of a file.
    pub fn to_text(&self) -> Vec<u8> {
        let mut text = Vec::new();
        self.write_to(&mut text);
        text
    }

    /// Appends the setting, under a header of its own, to the text of a file.
    pub fn write_to(&self, text: &mut Vec<u8>) {
        text.push(b'[');
        text.extend(self.section.as_bytes());
        if let Some(subsection) = &self.subsection {
            text.push(b' ');
            write_quoted(text, subsection);
        }
        text.extend(b"]\n\t");
        text.extend(self.key.as_bytes());
        if let Some(value) = &self.value {
            text.extend(b" = ");
            write_quoted(text, value.as_bytes());
        }
        text.push(b'\n');
    }
}

fn write_quoted(text: &mut Vec<u8>, bytes: &[u8]) {
    text.push(b'"');
    for &byte in bytes {
        match byte {
            b'\n' => text.extend(b"\\n"),
            b'"' | b'\\' => text.extend([b'\\', byte]),
            _ => text.push(byte),
        }
    }
    text.push(b'"');
}

/// Returns the settings up to the first line that git would refuse, and the number of that line.
pub fn parse(text: &[u8]) -> (Vec<Setting>, Option<usize>) {
    let mut parser = Parser::new(text);
    let mut settings = Vec::new();
    let is_valid = parser.read_settings(|setting, _| settings.push(setting));
    if is_valid.is_some() {
        return (settings, None);
    }
    // The last byte that was read is the offending one, and it may be the end of its line.
    let accepted = &text[..text.len() - parser.rest.len() - 1];
    let line = accepted.split(|&byte| byte == b'\n').count();
    (settings, Some(line))
}

/// Returns the text without the settings that `is_unwanted` picks, and with all else as it was
/// written. It returns `None` if git would refuse the text.
pub fn remove_settings(text: &[u8], is_unwanted: impl Fn(&Setting) -> bool) -> Option<Vec<u8>> {
    let mut kept = Vec::new();
    let mut copied = 0;
    Parser::new(text).read_settings(|setting, place| {
        if is_unwanted(&setting) {
            kept.extend(text[copied..place.start].trim_ascii_end());
            kept.push(b'\n');
            copied = place.end;
        }
    })?;
    kept.extend(&text[copied..]);
    Some(kept)
}

/// A header may be this many bytes long. Each setting has a copy of its header, so without a limit
/// the memory would grow with the square of the file's size.
const MAX_HEADER_BYTES: usize = 4096;

/// The methods that return an `Option` return `None` for bad syntax.
struct Parser<'a> {
    rest: &'a [u8],
    /// The length of the whole text.
    length: usize,
}

impl<'a> Parser<'a> {
    fn new(text: &'a [u8]) -> Self {
        Self {
            rest: text.strip_prefix(b"\xef\xbb\xbf").unwrap_or(text),
            length: text.len(),
        }
    }

    fn position(&self) -> usize {
        self.length - self.rest.len()
    }

    /// Returns the next byte. CRLF and the end of the text both count as a line feed.
    fn next(&mut self) -> u8 {
        let (byte, rest) = match self.rest {
            [] => (b'\n', self.rest),
            [b'\r', b'\n', rest @ ..] => (b'\n', rest),
            [byte, rest @ ..] => (*byte, rest),
        };
        self.rest = rest;
        byte
    }

    fn skip_line(&mut self) {
        while self.next() != b'\n' {}
    }

    /// Calls `visit` with each setting and its place in the text, from its key to the next line.
    fn read_settings(&mut self, mut visit: impl FnMut(Setting, Range<usize>)) -> Option<()> {
        let mut header = Setting::default();
        while !self.rest.is_empty() {
            let start = self.position();
            match self.next() {
                b'\n' | b' ' | b'\t' | b'\r' => {}
                b'#' | b';' => self.skip_line(),
                b'[' => header = self.read_header()?,
                first if first.is_ascii_alphabetic() => {
                    let setting = self.read_setting(first, header.clone())?;
                    visit(setting, start..self.position());
                }
                _ => return None,
            }
        }
        Some(())
    }

    /// Reads the rest of `[section]`, `[section "subsection"]` or `[section.subsection]`.
    fn read_header(&mut self) -> Option<Setting> {
        let mut name = Vec::new();
        loop {
            match self.next() {
                b']' => break,
                b' ' | b'\t' | b'\r' => {
                    name.push(b'.');
                    self.read_subsection(&mut name)?;
                    break;
                }
                byte if is_name_byte(byte) || byte == b'.' => name.push(byte.to_ascii_lowercase()),
                _ => return None,
            }
        }
        if name.is_empty() || name.len() > MAX_HEADER_BYTES {
            return None;
        }
        let mut parts = name.splitn(2, |&byte| byte == b'.');
        Some(Setting {
            section: String::from_utf8_lossy(parts.next()?).into(),
            subsection: parts.next().map(Vec::from),
            ..Setting::default()
        })
    }

    fn read_subsection(&mut self, name: &mut Vec<u8>) -> Option<()> {
        loop {
            match self.next() {
                b' ' | b'\t' | b'\r' => {}
                b'"' => break,
                _ => return None,
            }
        }
        loop {
            let byte = match self.next() {
                b'"' => break,
                b'\\' => self.next(),
                byte => byte,
            };
            // Git would cut the whole name at a NUL, and so take this for another setting.
            if byte == b'\n' || byte == 0 {
                return None;
            }
            name.push(byte);
        }
        if self.next() == b']' { Some(()) } else { None }
    }

    fn read_setting(&mut self, first: u8, mut setting: Setting) -> Option<Setting> {
        let mut byte = first;
        while is_name_byte(byte) {
            setting.key.push(byte.to_ascii_lowercase().into());
            byte = self.next();
        }
        while byte == b' ' || byte == b'\t' {
            byte = self.next();
        }
        match byte {
            b'\n' => {}
            b'=' => setting.value = Some(self.read_value()?),
            _ => return None,
        }
        Some(setting)
    }

    fn read_value(&mut self) -> Option<OsString> {
        let mut value = Vec::new();
        let mut length_without_blanks = 0;
        let mut is_quoted = false;
        loop {
            match self.next() {
                b'\n' if is_quoted => return None,
                b'\n' => break,
                b'#' | b';' if !is_quoted => {
                    self.skip_line();
                    break;
                }
                blank @ (b' ' | b'\t' | b'\r') if !is_quoted => {
                    if !value.is_empty() {
                        value.push(blank);
                    }
                    continue;
                }
                b'"' => is_quoted = !is_quoted,
                b'\\' => match self.next() {
                    b'\n' => {}
                    b'n' => value.push(b'\n'),
                    b't' => value.push(b'\t'),
                    b'b' => value.push(0x08),
                    byte @ (b'"' | b'\\') => value.push(byte),
                    _ => return None,
                },
                byte => value.push(byte),
            }
            length_without_blanks = value.len();
        }
        // Git keeps a value as a C string.
        let nul = value.iter().position(|&byte| byte == 0);
        value.truncate(nul.unwrap_or(length_without_blanks));
        Some(OsString::from_vec(value))
    }
}

fn is_name_byte(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || byte == b'-'
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn removing_a_setting_keeps_comments_and_its_neighbours() {
        let text = b"# top\n[a]\n\tx = 1 \\\n2\n\ty = 3 ; why\n[b] x\n\tz\n";
        let kept = remove_settings(text, |setting| setting.key == "x").unwrap();
        assert_eq!(kept, b"# top\n[a]\n\ty = 3 ; why\n[b]\n\tz\n");
        assert_eq!(remove_settings(b"[a", |_| true), None);
    }
}
