//! Finds the programs under test.

use std::env;
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use serde_json::Value;

pub struct Binary {
    pub name: &'static str,
    /// The environment variable that names a ready-made copy.
    pub variable: &'static str,
}

pub const BINARIES: [Binary; 2] = [
    Binary {
        name: "boundary",
        variable: "BOUNDARY_BIN",
    },
    Binary {
        name: "fixture",
        variable: "FIXTURE_BIN",
    },
];

impl Binary {
    pub fn path(&self) -> PathBuf {
        static BUILT: LazyLock<Vec<PathBuf>> = LazyLock::new(build);
        match env::var_os(self.variable) {
            Some(path) => path.into(),
            None => BUILT
                .iter()
                .find(|path| path.ends_with(self.name))
                .expect("Cargo built it")
                .clone(),
        }
    }
}

/// Cargo builds a package's programs only for that package's own tests, so ask for them.
fn build() -> Vec<PathBuf> {
    let output = Command::new(env!("CARGO"))
        .args([
            "build",
            "--quiet",
            "--workspace",
            "--bins",
            "--message-format=json-render-diagnostics",
        ])
        .args(if cfg!(debug_assertions) {
            None
        } else {
            Some("--release")
        })
        .current_dir(env!("CARGO_MANIFEST_DIR"))
        .stderr(Stdio::inherit())
        .output()
        .expect("run Cargo; without it, set BOUNDARY_BIN and FIXTURE_BIN");
    assert!(
        output.status.success(),
        "the programs under test do not build"
    );
    serde_json::Deserializer::from_slice(&output.stdout)
        .into_iter::<Value>()
        .filter_map(|message| Some(message.ok()?["executable"].as_str()?.into()))
        .collect()
}
