//! Writes the changes that a patch cannot express, as lines before it that `git apply` passes over.

use std::path::Path;

use super::output::{Colour, Output, quote};
use crate::error::Result;
use crate::files::{Kind, Node};
use crate::review::{Change, Review, has_usual_mode};
use crate::summary::{MovedRef, Summary};

/// An object's name is cut to this many digits.
const SHORT_NAME: usize = 12;

pub(super) fn write(review: &Review, output: &mut Output) -> Result<()> {
    let mut notes = review.summary().describe_git_changes();
    for change in review.changes.iter().filter(|change| !change.is_git_data()) {
        if let Some(note) = describe_change(change) {
            notes.push(format!("{}: {note}", quote(&change.shown_path)));
        }
    }
    for note in notes {
        output.line(Colour::Yellow, &format!("# {note}"), b"")?;
    }
    Ok(())
}

impl Summary {
    /// Returns a line for each ref and setting that changes. They are safe to print.
    pub fn describe_git_changes(&self) -> Vec<String> {
        let mut lines = Vec::from_iter(self.refs.iter().map(describe_ref));
        for folder in &self.new_repositories {
            lines.push(format!("new repository {}", quote(folder.as_ref())));
        }
        for setting in &self.git_settings {
            lines.push(format!("setting {}", quote(setting.as_ref())));
        }
        if self.git_file_count > 0 {
            let count = self.git_file_count;
            lines.push(format!("files of commits, refs and the index: {count}"));
        }
        lines
    }
}

fn describe_ref(moved: &MovedRef) -> String {
    let value = |value: &Option<String>| match value.as_deref() {
        None => "(none)".into(),
        Some(text) => match text.strip_prefix("ref: ") {
            Some(name) => quote(name.as_ref()),
            None => quote(text.get(..SHORT_NAME).unwrap_or(text).as_ref()),
        },
    };
    let mut name = quote(moved.name.as_ref());
    if moved.git_folder != ".git" {
        name += &format!(" in {}", quote(Path::new(&moved.git_folder)));
    }
    format!("{name}: {} -> {}", value(&moved.old), value(&moved.new))
}

fn describe_change(change: &Change) -> Option<String> {
    if change.is_implied {
        return None;
    }
    match (change.old, change.new) {
        (Some(old), Some(new)) if old.kind == new.kind => {
            let (old_mode, new_mode) = (old.permissions(), new.permissions());
            let is_gits_mode =
                |node: Node| !node.is_folder() && matches!(node.permissions(), 0o644 | 0o755);
            let is_in_patch = is_gits_mode(old) && is_gits_mode(new);
            (old_mode != new_mode && !is_in_patch)
                .then(|| format!("mode {old_mode:o} -> {new_mode:o}"))
        }
        (_, Some(new)) if new.is_folder() => {
            Some(format!("new folder, mode {:o}", new.permissions()))
        }
        (_, Some(new)) if !has_usual_mode(&new) => Some(format!("mode {:o}", new.permissions())),
        (Some(old), _) if old.kind == Kind::Folder => Some("deleted folder".into()),
        (Some(old), _) if !old.has_content() => Some("deleted special file".into()),
        _ => None,
    }
}
