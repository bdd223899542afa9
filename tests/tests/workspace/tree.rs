//! Reads a whole folder into memory, so that two can be compared.

use std::collections::BTreeMap;
use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Entry {
    Folder { mode: u32 },
    File { mode: u32, text: String },
    Link(PathBuf),
}

pub(crate) type Tree = BTreeMap<PathBuf, Entry>;

/// This opens up what its owner may not read, and closes it again.
pub(crate) fn read_tree(top: &Path) -> Tree {
    let mut tree = Tree::new();
    read_folder(top, Path::new(""), &mut tree);
    tree
}

fn read_folder(top: &Path, folder: &Path, tree: &mut Tree) {
    for entry in fs::read_dir(top.join(folder)).unwrap() {
        let name = folder.join(entry.unwrap().file_name());
        let path = top.join(&name);
        let metadata = path.symlink_metadata().unwrap();
        if metadata.is_symlink() {
            tree.insert(name, Entry::Link(path.read_link().unwrap()));
            continue;
        }
        let mode = metadata.permissions().mode() & 0o7777;
        let needed = if metadata.is_dir() { 0o500 } else { 0o400 };
        let set_mode = |new_mode| {
            if mode & needed != needed {
                fs::set_permissions(&path, Permissions::from_mode(new_mode)).unwrap();
            }
        };
        set_mode(mode | needed);
        if metadata.is_dir() {
            read_folder(top, &name, tree);
            tree.insert(name, Entry::Folder { mode });
        } else {
            let text = fs::read(&path).unwrap().escape_ascii().to_string();
            tree.insert(name, Entry::File { mode, text });
        }
        set_mode(mode);
    }
}
