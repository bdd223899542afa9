//! Finds the programs under test.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

/// A program that the suites run.
pub(crate) struct Binary {
    pub name: &'static str,
    /// The environment variable that names a ready-made copy.
    pub variable: &'static str,
}

pub(crate) const BOUNDARY: Binary = Binary {
    name: "boundary",
    variable: "BOUNDARY_BIN",
};
const FIXTURE: Binary = Binary {
    name: "fixture",
    variable: "FIXTURE_BIN",
};
pub(crate) const BINARIES: [Binary; 2] = [BOUNDARY, FIXTURE];

impl Binary {
    /// Returns the copy that the environment names, or else builds one in the caller's profile.
    pub(crate) fn path(&self) -> PathBuf {
        static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(|| {
            if cfg!(debug_assertions) {
                // With the examples, Cargo picks the features of `cargo test` and reuses its work.
                build(&["--workspace", "--examples"])
            } else {
                build(&["--workspace", "--release"])
            }
        });
        match env::var_os(self.variable) {
            Some(path) => path.into(),
            None => self.find_in(&BUILT),
        }
    }

    fn find_in(&self, programs: &[PathBuf]) -> PathBuf {
        let found = programs.iter().find(|path| path.ends_with(self.name));
        found.expect("Cargo built it").clone()
    }
}

/// Builds `boundary` as it is released and returns its path, unless `BOUNDARY_BIN` names another.
///
/// Its package is built alone, so that it gains no features from the rest of the workspace.
pub fn release_boundary() -> PathBuf {
    match env::var_os(BOUNDARY.variable) {
        Some(path) => path.into(),
        None => BOUNDARY.find_in(&build(&["--release", "--package", "boundary-runtime"])),
    }
}

/// Builds programs and returns their paths. The harness has to ask for them, because Cargo builds a
/// package's programs only for that package's own tests.
fn build(options: &[&str]) -> Vec<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args(["build", "--quiet", "--bins"])
        .arg("--message-format=json-render-diagnostics")
        .args(options)
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .expect("run Cargo; without it, set BOUNDARY_BIN and FIXTURE_BIN");
    assert!(
        output.status.success(),
        "the programs under test do not build"
    );

    let mut programs = Vec::new();
    for message in serde_json::Deserializer::from_slice(&output.stdout).into_iter::<Value>() {
        let message = message.expect("Cargo prints JSON");
        if let Some(path) = message["executable"].as_str() {
            programs.push(path.into());
        }
    }
    programs
}
