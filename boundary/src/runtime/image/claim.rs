//! Lets boundaries that share a folder of the host agree on who gives its files back to the caller.
//!
//! A live boundary's users must keep their files, so the last one to end does it for all. Each
//! keeps a locked record of its folders in the image store, and renames it if it leaves work behind.

use std::ffi::OsString;
use std::fs::{self, File};
use std::io::{self, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};

use boundary_image::Store;
use boundary_sys::file_clock::Timestamp;
use rustix::fs::{FlockOperation, flock};
use serde::{Deserialize, Serialize};

const FOLDER: &str = "claims";
const LIVE: &str = "live";
/// A record with this extension is of a boundary that has ended, and whose files are yet to be given back.
const OWED: &str = "owed";

/// The host's paths that a boundary can change, and when it started.
#[derive(Serialize, Deserialize)]
pub(super) struct ClaimedPaths {
    pub(super) since: Timestamp,
    paths: Vec<OsString>,
}

impl ClaimedPaths {
    pub(super) fn new(since: Timestamp, paths: Vec<PathBuf>) -> Self {
        let paths = paths.into_iter().map(PathBuf::into_os_string).collect();
        Self { since, paths }
    }

    pub(super) fn paths(&self) -> impl Iterator<Item = &Path> {
        self.paths.iter().map(Path::new)
    }
}

/// A live boundary's record.
pub(super) struct Claim {
    path: PathBuf,
    _lock: File,
}

impl Claim {
    pub(super) fn take(writable: &ClaimedPaths) -> io::Result<Self> {
        let folder = Store::location()
            .ok_or(io::ErrorKind::NotFound)?
            .join(FOLDER);
        fs::DirBuilder::new()
            .recursive(true)
            .mode(0o700)
            .create(&folder)?;
        let (seconds, nanos) = writable.since;
        let path = folder.join(format!("{}-{seconds}-{nanos}.{LIVE}", std::process::id()));
        let mut file = create_locked(&path)?;
        if let Err(error) = file.write_all(&serde_json::to_vec(writable)?) {
            let _ = fs::remove_file(path);
            return Err(error);
        }
        Ok(Self { path, _lock: file })
    }

    /// Ends the claim, and passes to `reclaim` each boundary's paths that are owed, with the paths
    /// that live boundaries still use. `is_owed` says whether this boundary's own are among them.
    pub(super) fn end(
        &self,
        is_owed: bool,
        reclaim: impl Fn(&ClaimedPaths, &[PathBuf]),
    ) -> io::Result<()> {
        // This comes first, so that of two boundaries that end together, the later sees both.
        if is_owed {
            fs::rename(&self.path, self.path.with_extension(OWED))?;
        } else {
            fs::remove_file(&self.path)?;
        }
        let (mut owed, mut in_use) = (Vec::new(), Vec::new());
        for entry in self.path.with_file_name("").read_dir()? {
            let path = entry?.path();
            let Ok(file) = File::open(&path) else {
                continue;
            };
            let is_unlocked = || flock(&file, FlockOperation::NonBlockingLockShared).is_ok();
            let extension = path.extension().and_then(|extension| extension.to_str());
            match (extension, read(&file)) {
                (Some(OWED), Some(writable)) => owed.push((path, writable)),
                // Its boundary was killed, and an engine may have used the same ids there since.
                (Some(LIVE), _) if is_unlocked() => _ = fs::remove_file(path),
                (Some(LIVE), Some(writable)) => in_use.extend(writable.paths().map(Path::to_owned)),
                _ => {}
            }
        }
        for (record, writable) in owed {
            reclaim(&writable, &in_use);
            let overlaps = |path: &Path| {
                in_use
                    .iter()
                    .any(|it| it.starts_with(path) || path.starts_with(it))
            };
            if !writable.paths().any(overlaps) {
                let _ = fs::remove_file(record);
            }
        }
        Ok(())
    }
}

fn create_locked(path: &Path) -> io::Result<File> {
    loop {
        let file = File::create_new(path)?;
        flock(&file, FlockOperation::LockExclusive)?;
        // Until it was locked, another boundary could take it for that of a killed one.
        if file.metadata()?.nlink() > 0 {
            return Ok(file);
        }
    }
}

fn read(file: &File) -> Option<ClaimedPaths> {
    serde_json::from_reader(io::BufReader::new(file)).ok()
}
