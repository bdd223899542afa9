//! Finds the host's Unix sockets. Hiding them helps where Landlock is too old to refuse them.

use std::collections::BTreeSet;
use std::ffi::OsStr;
use std::fs::File;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileTypeExt;
use std::path::{Path, PathBuf};

/// Returns the real paths of the sockets that are bound at this moment.
pub(super) fn bound_sockets() -> Vec<PathBuf> {
    // The file reports no size, and a small buffer would take many reads.
    let mut table = Vec::with_capacity(16 * 1024);
    if let Ok(mut file) = File::open("/proc/net/unix") {
        let _ = file.read_to_end(&mut table);
    }
    absolute_paths_in(&table)
        .into_iter()
        .filter(|path| is_socket(path))
        .filter_map(|path| path.canonicalize().ok())
        .collect()
}

/// Returns the absolute paths in the text of `/proc/net/unix`.
///
/// The `procfs` crate would leave sockets exposed: it cuts a path at its first space, and it fails
/// on the whole table if one path is not UTF-8.
fn absolute_paths_in(table: &[u8]) -> BTreeSet<&Path> {
    let mut paths = BTreeSet::new();
    for line in table.split(|&byte| byte == b'\n') {
        // The path is the last column, and no earlier column holds a slash.
        if let Some(space) = line.windows(2).position(|pair| pair == b" /") {
            paths.insert(Path::new(OsStr::from_bytes(&line[space + 1..])));
        }
    }
    paths
}

fn is_socket(path: &Path) -> bool {
    path.metadata()
        .is_ok_and(|metadata| metadata.file_type().is_socket())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_with_spaces_or_invalid_utf8_are_read_whole() {
        let table = b"Num RefCount Protocol Flags Type St Inode Path\n\
            00: 02 00 00 0001 01 11 /run/a b\n\
            00: 02 00 00 0001 01 12 /run/\xff\n\
            00: 02 00 00 0001 01 13 @/abstract\n\
            00: 02 00 00 0001 03 14\n";
        let paths: Vec<_> = absolute_paths_in(table)
            .into_iter()
            .map(|path| path.as_os_str().as_bytes())
            .collect();
        assert_eq!(paths, [b"/run/a b".as_slice(), b"/run/\xff"]);
    }
}
