//! Writes the table of `diff --stat`.

use std::io::Write;

use super::file_pairs::{FilePair, MAX_FILE_BYTES, Side, file_pairs};
use super::hunks::Differ;
use super::output::{Audience, Colour, Output, quote};
use super::{hunks, notes};
use crate::error::Result;
use crate::review::Review;

/// One long name pushes the other rows no further to the right than this.
const MAX_NAME_WIDTH: usize = 50;
const MAX_BAR_WIDTH: usize = 40;

enum Size {
    Lines { deleted: usize, inserted: usize },
    Bytes { old: u64, new: u64 },
}

pub fn write_stat(review: &Review, writer: &mut dyn Write, audience: Audience) -> Result<()> {
    let mut output = Output::new(writer, audience);
    notes::write(review, &mut output)?;
    let (mut differ, mut rows) = (Differ::new(), Vec::new());
    let (mut name_width, mut most_lines, mut all_deleted, mut all_inserted) = (0, 0, 0, 0);
    for pair in file_pairs(review)? {
        let mut name = quote(pair.path());
        if pair.is_rename() {
            name = format!("{} => {name}", quote(pair.old_path()));
        }
        let size = measure(review, &pair, &mut differ)?;
        if let Size::Lines { deleted, inserted } = size {
            most_lines = most_lines.max(deleted + inserted);
            all_deleted += deleted;
            all_inserted += inserted;
        }
        name_width = name_width.max(name.len().min(MAX_NAME_WIDTH));
        rows.push((name, size));
    }
    if rows.is_empty() {
        return Ok(());
    }

    let count_width = most_lines.to_string().len();
    let bar = |sign: &str, lines: usize| {
        sign.repeat((lines * MAX_BAR_WIDTH).div_ceil(most_lines.max(MAX_BAR_WIDTH)))
    };
    for (name, size) in &rows {
        let size = match *size {
            Size::Bytes { old, new } => format!("Bin {old} -> {new} bytes"),
            Size::Lines { deleted, inserted } => format!(
                "{:count_width$} {}{}",
                deleted + inserted,
                output.paint(Colour::Green, &bar("+", inserted)),
                output.paint(Colour::Red, &bar("-", deleted)),
            ),
        };
        let row = format!(" {name:name_width$} | {size}");
        output.line(Colour::Plain, row.trim_end(), b"")?;
    }
    let mut total = format!(" {} changed", counted(rows.len(), "file"));
    for (lines, noun, sign) in [
        (all_inserted, "insertion", '+'),
        (all_deleted, "deletion", '-'),
    ] {
        if lines > 0 {
            total += &format!(", {}({sign})", counted(lines, noun));
        }
    }
    output.line(Colour::Plain, &total, b"")
}

fn measure(review: &Review, pair: &FilePair, differ: &mut Differ) -> Result<Size> {
    let mut contents = Some(Default::default());
    if !pair.is_rename() {
        contents = pair.contents(review, MAX_FILE_BYTES)?;
    }
    if let Some((old, new)) = contents
        && !hunks::is_binary(&old)
        && !hunks::is_binary(&new)
    {
        let (deleted, inserted) = differ.count(&old, &new);
        return Ok(Size::Lines { deleted, inserted });
    }
    let bytes = |side: Option<Side>| side.map_or(0, |side| side.node.size);
    Ok(Size::Bytes {
        old: bytes(pair.old),
        new: bytes(pair.new),
    })
}

fn counted(count: usize, noun: &str) -> String {
    let ending = if count == 1 { "" } else { "s" };
    format!("{count} {noun}{ending}")
}
