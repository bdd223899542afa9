//! Compares two texts line by line.

use std::borrow::Cow;
use std::ops::Range;
use std::time::{Duration, Instant};

use similar::{Algorithm, DiffOp, DiffTag};

use super::output::{Colour, Output};
use crate::error::Result;

const CONTEXT_LINES: usize = 3;
/// All files together get this long to find their shortest patches, and each a little more. After
/// that, a patch is still right but may be longer than it need be.
const SHARED_SEARCH_TIME: Duration = Duration::from_secs(10);
const OWN_SEARCH_TIME: Duration = Duration::from_millis(10);
/// Each line takes some 60 bytes of memory, so a file with more counts as binary.
const MAX_LINES: usize = 2_000_000;
/// Git looks for a NUL in this many bytes.
const BINARY_PROBE: usize = 8000;

/// One line of a hunk. A line that the file does not end lacks its line feed here too.
pub(super) struct Line<'a> {
    sign: &'static str,
    pub(super) text: Cow<'a, [u8]>,
}

impl Line<'_> {
    pub(super) fn write(&self, output: &mut Output) -> Result<()> {
        let colour = match self.sign {
            "-" => Colour::Red,
            "+" => Colour::Green,
            " " => Colour::Plain,
            _ => Colour::Cyan,
        };
        let Some(text) = self.text.strip_suffix(b"\n") else {
            output.line(colour, self.sign, &self.text)?;
            return output.line(Colour::Plain, "\\ No newline at end of file", b"");
        };
        output.line(colour, self.sign, text)
    }
}

pub(super) fn is_binary(bytes: &[u8]) -> bool {
    bytes[..bytes.len().min(BINARY_PROBE)].contains(&0)
        || bytes.iter().filter(|&&byte| byte == b'\n').count() > MAX_LINES
}

fn split(text: &[u8]) -> Vec<&[u8]> {
    text.split_inclusive(|&byte| byte == b'\n').collect()
}

/// Compares the files of one patch.
pub(super) struct Differ {
    time_left: Duration,
}

impl Differ {
    pub(super) fn new() -> Self {
        Self {
            time_left: SHARED_SEARCH_TIME,
        }
    }

    fn compare(&mut self, old: &[&[u8]], new: &[&[u8]]) -> Vec<DiffOp> {
        let started = Instant::now();
        let deadline = started + self.time_left + OWN_SEARCH_TIME;
        let operations =
            similar::capture_diff_slices_deadline(Algorithm::Myers, old, new, Some(deadline));
        self.time_left = self.time_left.saturating_sub(started.elapsed());
        operations
    }

    /// Returns the numbers of lines that are deleted and inserted.
    pub(super) fn count(&mut self, old: &[u8], new: &[u8]) -> (usize, usize) {
        let (mut deleted, mut inserted) = (0, 0);
        for operation in self.compare(&split(old), &split(new)) {
            if operation.tag() != DiffTag::Equal {
                deleted += operation.old_range().len();
                inserted += operation.new_range().len();
            }
        }
        (deleted, inserted)
    }

    /// Returns the lines of all hunks, with their headings.
    pub(super) fn lines<'a>(&mut self, old: &'a [u8], new: &'a [u8]) -> Vec<Line<'a>> {
        let (old, new) = (split(old), split(new));
        let mut lines = Vec::new();
        for hunk in similar::group_diff_ops(self.compare(&old, &new), CONTEXT_LINES) {
            let old_range = describe_range(hunk.iter().map(DiffOp::old_range));
            let new_range = describe_range(hunk.iter().map(DiffOp::new_range));
            lines.push(Line {
                sign: "@@",
                text: format!(" -{old_range} +{new_range} @@\n")
                    .into_bytes()
                    .into(),
            });
            let mut add = |sign, texts: &[&'a [u8]]| {
                lines.extend(texts.iter().map(|&text| Line {
                    sign,
                    text: text.into(),
                }));
            };
            for operation in hunk {
                if operation.tag() == DiffTag::Equal {
                    add(" ", &old[operation.old_range()]);
                } else {
                    add("-", &old[operation.old_range()]);
                    add("+", &new[operation.new_range()]);
                }
            }
        }
        lines
    }
}

/// Describes the lines that a hunk covers in one file. An empty range names the line before it.
fn describe_range(ranges: impl Iterator<Item = Range<usize>> + Clone) -> String {
    let count: usize = ranges.clone().map(|range| range.len()).sum();
    let filled = ranges.filter(|range| !range.is_empty() || count == 0);
    let start = filled.map(|range| range.start).min().unwrap_or(0);
    match count {
        0 => format!("{start},0"),
        1 => format!("{}", start + 1),
        _ => format!("{},{count}", start + 1),
    }
}
