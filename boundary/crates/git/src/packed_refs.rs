//! Reads the file `packed-refs`, which holds the refs that have no file of their own.

use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

/// The name of an object, by the name of the ref. Each key is safe to use as a relative path.
pub type PackedRefs = BTreeMap<PathBuf, Vec<u8>>;

pub fn parse(text: &[u8]) -> PackedRefs {
    let mut refs = PackedRefs::new();
    for line in text.split(|&byte| byte == b'\n') {
        let Some(space) = line.iter().position(|&byte| byte == b' ') else {
            continue;
        };
        let name = Path::new(OsStr::from_bytes(&line[space + 1..]));
        // Git refuses any other name.
        if name.starts_with("refs") && name.iter().all(|part| part != "..") {
            refs.insert(name.into(), line[..space].into());
        }
    }
    refs
}

/// Writes the file. Its header does not promise that tags are peeled, so git peels them itself.
pub fn to_text(refs: &PackedRefs) -> Vec<u8> {
    let mut sorted = Vec::from_iter(refs);
    sorted.sort_by_key(|(name, _)| name.as_os_str().as_bytes());
    let mut text = b"# pack-refs with: sorted \n".to_vec();
    for (name, object) in sorted {
        text.extend([object, &b" "[..], name.as_os_str().as_bytes(), b"\n"].concat());
    }
    text
}
