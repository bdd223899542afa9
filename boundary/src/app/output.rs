//! Prints the answers of the subcommands that run nothing.

use std::io::Write;

use boundary_report::Exit;
use boundary_sys::error::Step;
use serde::Serialize;

use crate::error::Result;
use crate::runtime::caller::Caller;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Format {
    Text,
    Json,
}

impl Format {
    pub(super) fn from_json_flag(json: bool) -> Self {
        if json { Self::Json } else { Self::Text }
    }
}

/// JSON escapes only the control characters below the space, and a terminal obeys others too.
pub(super) fn json_line(value: &impl Serialize) -> String {
    let mut line = String::new();
    for character in serde_json::to_string(value).unwrap_or_default().chars() {
        if character.is_control() {
            line += &format!("\\u{:04x}", u32::from(character));
        } else {
            line.push(character);
        }
    }
    line + "\n"
}

/// Writes an answer to stdout. It restores the caller's signal state first, so that a blocked write
/// can be interrupted as in any other program.
pub(super) fn print(text: impl AsRef<[u8]>, caller: &Caller) -> Result<Exit> {
    caller.signals.restore();
    let mut stdout = std::io::stdout();
    stdout.write_all(text.as_ref()).step("write to stdout")?;
    stdout.flush().step("write to stdout")?;
    Ok(Exit::Code(0))
}

/// Lines the cells of these rows up in columns.
pub(super) fn columns<const COUNT: usize>(rows: &[[String; COUNT]]) -> String {
    let width = |column: usize| rows.iter().map(|row| row[column].len()).max().unwrap_or(0);
    let widths: [usize; COUNT] = std::array::from_fn(width);
    let mut text = String::new();
    for row in rows {
        let cells = row.iter().zip(widths);
        let line: String = cells
            .map(|(cell, width)| format!("{cell:width$}  "))
            .collect();
        text += line.trim_end();
        text.push('\n');
    }
    text
}
