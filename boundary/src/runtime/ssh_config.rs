//! Keeps ssh working in a user namespace, where root's files show as nobody's.
//!
//! ssh refuses a file that its system-wide configuration includes, unless root or the user owns it.
//! So each such file of root's is covered with a read-only copy that belongs to the user. If any
//! step fails, ssh itself names the file that it refuses.

use std::fs::File;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use boundary_sys::sandbox::restrict_mount;
use rustix::fs::{self, CWD, Mode, OFlags};
use rustix::mount::{
    self, MountAttrFlags, MountFlags, MoveMountFlags, OpenTreeFlags, UnmountFlags,
};

/// A relative include starts from this folder.
const SYSTEM_FOLDER: &str = "/etc/ssh";
const SYSTEM_FILE: &str = "/etc/ssh/ssh_config";
/// No more files than this are looked at.
const MAX_FILES: usize = 64;
const MAX_FILE_SIZE: u64 = 1024 * 1024;
/// The copies are made in a tmpfs that is briefly mounted here, a folder that is sure to exist.
const MOUNT_POINT: &str = "/proc";

/// The files that ssh accepts only because root owns them.
#[derive(Default)]
pub(super) struct SshConfigCopies(Vec<ConfigFile>);

struct ConfigFile {
    path: PathBuf,
    text: Vec<u8>,
}

impl SshConfigCopies {
    /// Reads the files. The launcher calls this, because it can still tell root from other owners.
    pub(super) fn read() -> Self {
        let mut files: Vec<ConfigFile> = Vec::new();
        // ssh does not check the owner of this file, so it needs no copy.
        let mut pending = match read_if_roots(Path::new(SYSTEM_FILE)) {
            Some(text) => included_paths(&text),
            None => Vec::new(),
        };
        for _ in 0..MAX_FILES {
            let Some(path) = pending.pop() else {
                break;
            };
            if !files.iter().any(|file| file.path == path)
                && let Some(text) = read_if_roots(&path)
            {
                pending.extend(included_paths(&text));
                files.push(ConfigFile { path, text });
            }
        }
        Self(files)
    }

    /// Covers each file with its copy. The boundary process calls this once its ids are mapped.
    pub(super) fn mount(&self) -> io::Result<()> {
        if self.0.is_empty() {
            return Ok(());
        }
        let flags = MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC;
        mount::mount("tmpfs", MOUNT_POINT, "tmpfs", flags, None)?;
        for (number, file) in self.0.iter().enumerate() {
            let _ = file.cover_with_copy(&format!("{MOUNT_POINT}/{number}"));
        }
        Ok(mount::unmount(MOUNT_POINT, UnmountFlags::DETACH)?)
    }
}

impl ConfigFile {
    fn cover_with_copy(&self, copy_path: &str) -> io::Result<()> {
        let mut copy = File::create_new(copy_path)?;
        copy.write_all(&self.text)?;
        fs::fchmod(copy, Mode::from_raw_mode(0o644))?;
        let flags = OpenTreeFlags::OPEN_TREE_CLONE | OpenTreeFlags::OPEN_TREE_CLOEXEC;
        let cover = mount::open_tree(CWD, copy_path, flags)?;
        restrict_mount(&cover, MountAttrFlags::MOUNT_ATTR_RDONLY, false)?;
        let flags = MoveMountFlags::MOVE_MOUNT_F_EMPTY_PATH | MoveMountFlags::MOVE_MOUNT_T_SYMLINKS;
        Ok(mount::move_mount(cover, "", CWD, &self.path, flags)?)
    }
}

/// Returns the text of a regular file that only root can change. A copy of any other file could
/// make ssh accept what it refuses outside.
fn read_if_roots(path: &Path) -> Option<Vec<u8>> {
    let metadata = path.metadata().ok()?;
    let is_only_roots = metadata.uid() == 0 && metadata.mode() & 0o022 == 0;
    if !is_only_roots || !metadata.is_file() || metadata.len() > MAX_FILE_SIZE {
        return None;
    }
    let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(fs::open(path, flags, Mode::empty()).ok()?);
    let mut text = Vec::with_capacity(metadata.len() as usize + 1);
    file.take(MAX_FILE_SIZE).read_to_end(&mut text).ok()?;
    Some(text)
}

/// Returns the paths that the `Include` lines of a file match.
fn included_paths(text: &[u8]) -> Vec<PathBuf> {
    let options = glob::MatchOptions {
        require_literal_leading_dot: true,
        ..glob::MatchOptions::new()
    };
    let mut paths = Vec::new();
    for line in String::from_utf8_lossy(text).lines() {
        for pattern in include_patterns(line) {
            let pattern = Path::new(SYSTEM_FOLDER).join(pattern);
            if let Ok(matches) = glob::glob_with(&pattern.to_string_lossy(), options) {
                paths.extend(matches.flatten().take(MAX_FILES));
            }
        }
    }
    paths
}

/// Returns the arguments of a line whose keyword is `Include`, without their quotes.
fn include_patterns(line: &str) -> Vec<&str> {
    const SEPARATORS: [char; 3] = [' ', '\t', '='];
    let mut patterns = Vec::new();
    let Some((keyword, arguments)) = line.trim().split_once(SEPARATORS) else {
        return patterns;
    };
    if !keyword.eq_ignore_ascii_case("include") {
        return patterns;
    }
    let mut rest = arguments.trim_start_matches(SEPARATORS);
    while !rest.is_empty() && !rest.starts_with('#') {
        let (pattern, after) = match rest.strip_prefix('"') {
            Some(quoted) => quoted.split_once('"').unwrap_or((quoted, "")),
            None => rest.split_once([' ', '\t']).unwrap_or((rest, "")),
        };
        patterns.push(pattern);
        rest = after.trim_start();
    }
    patterns
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_include_line_has_many_spellings() {
        for (line, expected) in [
            ("Include /a/*.conf", &["/a/*.conf"][..]),
            ("\tinclude = a\t\"b c\" d # e\r", &["a", "b c", "d"]),
            ("INCLUDE=\"a", &["a"]),
            ("# Include a", &[]),
            ("Includes a", &[]),
            ("Include", &[]),
        ] {
            assert_eq!(include_patterns(line), expected, "{line}");
        }
    }
}
