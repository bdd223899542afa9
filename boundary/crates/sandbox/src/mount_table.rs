//! Lists the mount points of this process's mount namespace.

use std::collections::BTreeSet;
use std::ffi::OsString;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

pub(crate) struct MountTable(BTreeSet<PathBuf>);

impl MountTable {
    pub(crate) fn read() -> io::Result<Self> {
        // The file reports no size, and a small buffer would take many reads.
        let mut text = Vec::with_capacity(16 * 1024);
        File::open("/proc/self/mounts")?.read_to_end(&mut text)?;
        Ok(Self::parse(&text))
    }

    /// The `procfs` crate is not used because it fails on the whole table if one path is not UTF-8.
    fn parse(text: &[u8]) -> Self {
        let mut mount_points = BTreeSet::new();
        for line in text.split(|&byte| byte == b'\n') {
            if let Some(field) = line.split(|&byte| byte == b' ').nth(1) {
                mount_points.insert(unescape(field));
            }
        }
        Self(mount_points)
    }

    /// Returns the mount points below `folder`, relative to it. Outer ones come first.
    pub(crate) fn below(&self, folder: &Path) -> Vec<&Path> {
        let mut found = Vec::new();
        for mount_point in self.0.range(folder.to_owned()..) {
            let Ok(relative) = mount_point.strip_prefix(folder) else {
                break;
            };
            if mount_point != folder {
                found.push(relative);
            }
        }
        found
    }
}

/// Decodes the kernel's escapes, each of which is a backslash and three octal digits.
fn unescape(mut field: &[u8]) -> PathBuf {
    let mut bytes = Vec::new();
    loop {
        match field {
            [
                b'\\',
                high @ b'0'..=b'3',
                middle @ b'0'..=b'7',
                low @ b'0'..=b'7',
                rest @ ..,
            ] => {
                bytes.push((high - b'0') * 64 + (middle - b'0') * 8 + (low - b'0'));
                field = rest;
            }
            [byte, rest @ ..] => {
                bytes.push(*byte);
                field = rest;
            }
            [] => return OsString::from_vec(bytes).into(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_mounts_inside_the_folder_are_below_it() {
        let table = MountTable::parse(
            b"x /a/b/c t rw 0 0\nx /a t rw 0 0\nx /a-b t rw 0 0\nx /\xff t rw 0 0\n\
              x /a/d\\040e t rw 0 0\nx /a/b t rw 0 0\nx /a/b t rw 0 0\n",
        );
        assert_eq!(
            table.below(Path::new("/a")),
            ["b", "b/c", "d e"].map(Path::new)
        );
    }
}
