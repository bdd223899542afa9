//! Finds the paths that a glob matches, in time that is linear in the entries that it looks at.

use std::collections::BTreeSet;
use std::ffi::{OsStr, OsString};
use std::io::{self, ErrorKind};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use glob::Pattern;
use rustix::process::geteuid;

/// A search may look at this many entries.
const MAX_ENTRIES: usize = 1_000_000;
/// Each match takes a mount.
const MAX_MATCHES: usize = 4096;
/// A pattern may have this many bytes, as a path may.
const MAX_LENGTH: usize = 4096;

/// Compiles a pattern for one name. The error is a sentence for the user.
pub fn name_pattern(text: &str) -> Result<Pattern, String> {
    // The library would take braces literally, and so silently match nothing.
    if text.contains('{') && text.contains(',') {
        return Err("braces are not supported; give one pattern for each choice".into());
    }
    Pattern::new(text).map_err(|error| format!("it is not a valid pattern: {}", error.msg))
}

/// What lies between two slashes of a glob.
enum Part {
    /// `**` stands for any number of folders, but for no link to one.
    AnyFolders,
    /// A name matches as it is written too, because a policy's folder may have `[` in its name.
    Name(OsString, Option<Pattern>),
}

struct Search {
    parts: Vec<Part>,
    entries_left: usize,
    matches: BTreeSet<PathBuf>,
    /// Each folder that is still to be read, with the parts that its entries may match.
    pending: Vec<(PathBuf, BTreeSet<usize>)>,
}

/// Returns the paths that `glob` matches below `top`. The error is a sentence for the user.
pub(crate) fn find(top: &Path, glob: &Path) -> Result<BTreeSet<PathBuf>, String> {
    let mut search = Search {
        parts: parse(top, glob)?,
        entries_left: MAX_ENTRIES,
        matches: BTreeSet::new(),
        pending: vec![(top.into(), BTreeSet::from([0]))],
    };
    while let Some((folder, positions)) = search.pending.pop() {
        search.read_folder(&folder, positions)?;
    }
    Ok(search.matches)
}

fn parse(top: &Path, glob: &Path) -> Result<Vec<Part>, String> {
    if glob.as_os_str().len() > MAX_LENGTH {
        return Err(format!("it is longer than {MAX_LENGTH} bytes"));
    }
    let mut parts = Vec::new();
    let mut as_written = top.to_owned();
    for name in glob.iter().filter(|&name| name != "/" && name != ".") {
        as_written.push(name);
        let text = name.to_string_lossy();
        if text == "**" {
            if !matches!(parts.last(), Some(Part::AnyFolders)) {
                parts.push(Part::AnyFolders);
            }
            continue;
        }
        let pattern = match name_pattern(&text) {
            Ok(pattern) => Some(pattern).filter(|_| text.contains(['*', '?', '['])),
            Err(_) if as_written.exists() => None,
            Err(problem) => return Err(problem),
        };
        parts.push(Part::Name(name.into(), pattern));
    }
    // All that is in a folder is hidden once its own entries are.
    if matches!(parts.last(), Some(Part::AnyFolders)) {
        parts.pop();
        parts.push(Part::Name("*".into(), Some(name_pattern("*")?)));
    }
    if parts.is_empty() {
        return Err("it names no file".into());
    }
    Ok(parts)
}

impl Search {
    fn read_folder(&mut self, folder: &Path, mut positions: BTreeSet<usize>) -> Result<(), String> {
        for position in positions.clone() {
            if matches!(self.parts[position], Part::AnyFolders) {
                positions.insert(position + 1);
            }
        }
        let entries = match self.candidates(folder, &positions) {
            Ok(entries) => entries,
            Err(error) if is_out_of_reach(folder, &error) => return Ok(()),
            Err(error) => return Err(format!("cannot search {folder:?}: {error}")),
        };
        let Some(entries_left) = self.entries_left.checked_sub(entries.len()) else {
            return Err(format!(
                "it has to look at more than {MAX_ENTRIES} files; start it from a deeper folder"
            ));
        };
        self.entries_left = entries_left;
        for (name, is_folder) in entries {
            self.try_entry(folder, &name, is_folder, &positions);
        }
        if self.matches.len() > MAX_MATCHES {
            return Err(format!(
                "it matches more than {MAX_MATCHES} paths; hide their folders instead"
            ));
        }
        Ok(())
    }

    /// Returns the names that may match, and for each whether it is a folder and not a link.
    fn candidates(
        &self,
        folder: &Path,
        positions: &BTreeSet<usize>,
    ) -> io::Result<BTreeSet<(OsString, bool)>> {
        let mut names = BTreeSet::new();
        let mut needs_listing = false;
        for &position in positions {
            let Part::Name(name, None) = &self.parts[position] else {
                needs_listing = true;
                continue;
            };
            match folder.join(name).symlink_metadata() {
                Ok(metadata) => drop(names.insert((name.clone(), metadata.is_dir()))),
                Err(error) if error.kind() == ErrorKind::NotFound => {}
                Err(error) => return Err(error),
            }
        }
        if needs_listing {
            for entry in folder.read_dir()?.take(self.entries_left + 1) {
                let entry = entry?;
                names.insert((entry.file_name(), entry.file_type()?.is_dir()));
            }
        }
        Ok(names)
    }

    fn try_entry(&mut self, folder: &Path, name: &OsStr, is_folder: bool, at: &BTreeSet<usize>) {
        let mut next = BTreeSet::new();
        for &position in at {
            match &self.parts[position] {
                Part::AnyFolders if is_folder && name != ".." => drop(next.insert(position)),
                Part::AnyFolders => {}
                Part::Name(written, pattern) => {
                    let fits = |pattern: &Pattern| pattern.matches(&name.to_string_lossy());
                    if written == name || (name != ".." && pattern.as_ref().is_some_and(fits)) {
                        next.insert(position + 1);
                    }
                }
            }
        }
        if next.contains(&self.parts.len()) {
            self.matches.insert(folder.join(name));
        } else if !next.is_empty() {
            self.pending.push((folder.join(name), next));
        }
    }
}

/// Returns whether the command cannot get into the folder either. It can open up a folder of its
/// own, which it may have closed in an earlier run to keep a match from being found.
fn is_out_of_reach(folder: &Path, error: &io::Error) -> bool {
    match error.kind() {
        ErrorKind::NotFound | ErrorKind::NotADirectory => true,
        ErrorKind::PermissionDenied => {
            let closed = folder.ancestors().find_map(|path| path.metadata().ok());
            closed.is_some_and(|metadata| metadata.uid() != geteuid().as_raw())
        }
        _ => error.raw_os_error() == Some(libc::ELOOP),
    }
}
