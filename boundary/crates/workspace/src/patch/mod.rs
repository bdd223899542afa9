//! Writes a review as a patch that `git apply` takes, or as a table of its sizes.

mod binary;
mod file_pairs;
mod hunks;
mod notes;
mod output;
mod stat;

use std::io::Write;
use std::path::Path;

use self::file_pairs::{FilePair, MAX_FILE_BYTES, Side, file_pairs};
use self::hunks::Differ;
pub use self::output::{Audience, quote};
use self::output::{Colour, Output, has_control_characters};
pub use self::stat::write_stat;
use crate::error::Result;
use crate::files::content::{Digest, digest};
use crate::review::Review;

/// Git abbreviates an object's name to this many digits, where it need not be whole.
const SHORT_NAME: usize = 7;

/// Writes the patch, and returns the paths whose content is too large for it.
pub fn write_patch(
    review: &Review,
    writer: &mut dyn Write,
    audience: Audience,
) -> Result<Vec<String>> {
    let mut output = Output::new(writer, audience);
    notes::write(review, &mut output)?;
    let (mut differ, mut too_large) = (Differ::new(), Vec::new());
    for pair in file_pairs(review)? {
        if !write_file(review, &pair, &mut differ, &mut output)? {
            too_large.push(quote(pair.path()));
        }
    }
    Ok(too_large)
}

/// Returns false if the content had to be left out.
fn write_file(
    review: &Review,
    pair: &FilePair,
    differ: &mut Differ,
    output: &mut Output,
) -> Result<bool> {
    let old_name = quote(&Path::new("a").join(pair.old_path()));
    let new_name = quote(&Path::new("b").join(pair.path()));
    let mut header = vec![format!("diff --git {old_name} {new_name}")];
    let mut same_mode = String::new();
    match (pair.old.map(Side::git_mode), pair.new.map(Side::git_mode)) {
        (Some(old), Some(new)) if old == new => same_mode = format!(" {new}"),
        (Some(old), Some(new)) => {
            header.extend([format!("old mode {old}"), format!("new mode {new}")])
        }
        (Some(old), None) => header.push(format!("deleted file mode {old}")),
        (None, new) => header.extend(new.map(|new| format!("new file mode {new}"))),
    }
    if pair.is_rename() {
        header.push("similarity index 100%".into());
        header.push(format!("rename from {}", quote(pair.old_path())));
        header.push(format!("rename to {}", quote(pair.path())));
        output.lines(Colour::Bold, &header)?;
        return Ok(true);
    }

    let label = |name: &str, side: Option<Side>| match side {
        Some(_) => name.to_owned(),
        None => "/dev/null".to_owned(),
    };
    let (old_label, new_label) = (label(&old_name, pair.old), label(&new_name, pair.new));
    let binary_notice = format!("Binary files {old_label} and {new_label} differ");
    let Some((old, new)) = pair.contents(review, MAX_FILE_BYTES)? else {
        header.push(binary_notice);
        output.lines(Colour::Bold, &header)?;
        return Ok(false);
    };
    if old == new && pair.old.is_some() && pair.new.is_some() {
        // A header alone is no patch, so a change of mode that git cannot express is only a note.
        if header.len() > 1 {
            output.lines(Colour::Bold, &header)?;
        }
        return Ok(true);
    }

    let name = |side: Option<Side>, bytes| hexadecimal(side.map(|_| digest(bytes)));
    let (old_id, new_id) = (name(pair.old, &old), name(pair.new, &new));
    let mut lines = None;
    if !hunks::is_binary(&old) && !hunks::is_binary(&new) {
        lines = Some(differ.lines(&old, &new));
    }
    // What a program receives may still end up on a terminal, but must stay exact.
    if !output.is_for_terminal() {
        lines = lines.filter(|lines| !lines.iter().any(|line| has_control_characters(&line.text)));
    }
    let Some(lines) = lines else {
        header.push(format!("index {old_id}..{new_id}{same_mode}"));
        if output.is_for_terminal() {
            header.push(binary_notice);
            output.lines(Colour::Bold, &header)?;
        } else {
            output.lines(Colour::Bold, &header)?;
            binary::write(&new, output)?;
        }
        return Ok(true);
    };
    let (old_id, new_id) = (&old_id[..SHORT_NAME], &new_id[..SHORT_NAME]);
    header.push(format!("index {old_id}..{new_id}{same_mode}"));
    if !lines.is_empty() {
        // The tab tells where a name that has a space ends.
        let end = |label: &str| if label.contains(' ') { "\t" } else { "" };
        header.push(format!("--- {old_label}{}", end(&old_label)));
        header.push(format!("+++ {new_label}{}", end(&new_label)));
    }
    output.lines(Colour::Bold, &header)?;
    for line in lines {
        line.write(output)?;
    }
    Ok(true)
}

/// A file that does not exist has a name of all zeros.
fn hexadecimal(digest: Option<Digest>) -> String {
    let bytes = digest.unwrap_or_default();
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
