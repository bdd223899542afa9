//! A workload that changes files with one system call each, so that no tool can hide a failure.

use std::ffi::OsString;
use std::fs::{self, File, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::Path;
use std::time::SystemTime;

use clap::Args;
use rustix::fs::{CWD, RenameFlags, renameat_with};

/// Carry out each `VERB PATH VALUE`, and print `ok` or `failed` for it
#[derive(Args)]
pub struct Edit {
    #[arg(allow_hyphen_values = true)]
    words: Vec<OsString>,
}

impl Edit {
    pub fn run(self) -> io::Result<i32> {
        for [verb, path, value] in self.words.as_chunks().0 {
            match edit(&verb.to_string_lossy(), path.as_ref(), value) {
                Ok(()) => println!("ok"),
                Err(error) => println!("failed: {error}"),
            }
        }
        Ok(0)
    }
}

pub fn edit(verb: &str, path: &Path, value: &OsString) -> io::Result<()> {
    // An argument cannot hold a NUL, so `~` stands for one.
    let unescape = |&byte| if byte == b'~' { 0 } else { byte };
    let bytes: Vec<u8> = value.as_bytes().iter().map(unescape).collect();
    match verb {
        "write" => fs::write(path, bytes),
        "append" => File::options().append(true).open(path)?.write_all(&bytes),
        "touch" => File::open(path)?.set_modified(SystemTime::now()),
        "mkdir" => fs::create_dir(path),
        "unlink" => fs::remove_file(path),
        "rmdir" => fs::remove_dir(path),
        "remove-all" => remove_all(path),
        "rename" => fs::rename(path, value),
        "exchange" => Ok(renameat_with(CWD, path, CWD, value, RenameFlags::EXCHANGE)?),
        "symlink" => symlink(value, path),
        "chmod" => {
            let mode = u32::from_str_radix(&value.to_string_lossy(), 8);
            fs::set_permissions(
                path,
                Permissions::from_mode(mode.map_err(io::Error::other)?),
            )
        }
        _ => Err(io::Error::other(format!("there is no verb {verb:?}"))),
    }
}

/// This opens up each folder first. A removal that failed midway would leave whatever came last.
fn remove_all(path: &Path) -> io::Result<()> {
    if !path.symlink_metadata()?.is_dir() {
        return fs::remove_file(path);
    }
    fs::set_permissions(path, Permissions::from_mode(0o755))?;
    for entry in fs::read_dir(path)? {
        remove_all(&entry?.path())?;
    }
    fs::remove_dir(path)
}
