//! Prints a list in two columns, below the line that introduces it.

use boundary_supervisor::writer::print_continuation;

const MAX_LINES_PER_LIST: usize = 20;
/// A left column that is wider than this is not padded, and a command is cut to fit.
const COLUMN_CHARS: usize = 48;

pub(super) fn cut_to_column(text: String) -> String {
    if text.chars().count() <= COLUMN_CHARS {
        return text;
    }
    String::from_iter(text.chars().take(COLUMN_CHARS - 3)) + "..."
}

pub(super) fn print_rows(rows: &[(String, String)], has_more: bool) {
    let shown = &rows[..rows.len().min(MAX_LINES_PER_LIST)];
    let widths = shown.iter().map(|(left, _)| left.chars().count());
    let width = widths
        .filter(|&width| width <= COLUMN_CHARS)
        .max()
        .unwrap_or(0);
    for (left, right) in shown {
        print_continuation(format_args!("{left:width$}    {right}"));
    }
    if has_more || shown.len() < rows.len() {
        print_continuation("and more; the report lists up to 100");
    }
}
