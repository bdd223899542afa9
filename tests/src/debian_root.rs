//! Provides a real Debian root, and a mirror of some packages for it.

use std::path::PathBuf;
use std::process::{Command, Stdio};

/// The programs that [`prepare`] needs.
pub const PROGRAMS: [&str; 4] = ["debootstrap", "dpkg-scanpackages", "gpg", "gpg-agent"];

/// Returns a folder that has `root.tar` and `mirror`. Only root can call this. The first call
/// fetches the packages from this machine's own mirror, and takes about a minute.
pub fn prepare() -> PathBuf {
    let script = concat!(env!("CARGO_MANIFEST_DIR"), "/debian/prepare");
    let output = Command::new(script)
        .stdin(Stdio::null())
        .output()
        .expect("run tests/debian/prepare");
    let log = String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success(), "{script} failed:\n{log}");
    String::from_utf8_lossy(&output.stdout).trim_end().into()
}
