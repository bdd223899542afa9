//! Builds root file systems for containers from static programs, so that nothing has to be pulled.

use std::env::consts::ARCH;
use std::fs::{self, Permissions};
use std::io;
use std::os::unix::fs::{PermissionsExt, symlink};
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::json;

use crate::binaries::BINARIES;

const BUSYBOX: &str = "/bin/busybox";
const TINI: &str = "/usr/bin/tini-static";

/// The contents of an image. Any engine can take them as a folder or as an archive.
#[derive(Clone)]
#[must_use]
pub struct Image {
    /// Each entry, with its path below the root.
    entries: Vec<(PathBuf, Entry)>,
}

#[derive(Clone)]
enum Entry {
    Program(PathBuf),
    Link(&'static str),
    Text(String),
}

impl Entry {
    fn write(&self, target: &Path) -> io::Result<()> {
        match self {
            Self::Program(source) => {
                fs::copy(source, target)?;
                set_mode(target, 0o755);
            }
            Self::Text(text) => {
                fs::write(target, text)?;
                set_mode(target, 0o644);
            }
            Self::Link(original) => symlink(original, target)?,
        }
        Ok(())
    }
}

impl Image {
    /// Returns an image with no files.
    pub fn empty() -> Self {
        Self {
            entries: Vec::new(),
        }
    }

    /// Returns an image with only `boundary` and `fixture` in `/bin`. It has no shell, libc, `/etc`
    /// or `/tmp`.
    pub fn bare() -> Self {
        let entries = BINARIES
            .iter()
            .map(|binary| (in_bin(binary.name), Entry::Program(binary.path())));
        Self {
            entries: entries.collect(),
        }
    }

    /// Adds a shell and the usual tools.
    pub fn with_busybox(mut self) -> Self {
        let busybox = installed(BUSYBOX, "busybox-static");
        let applets = Command::new(&busybox)
            .arg("--list")
            .output()
            .expect("list busybox's applets")
            .stdout;
        let applets = String::from_utf8_lossy(&applets);
        for applet in applets.lines() {
            if applet != "busybox" {
                self.entries.push((in_bin(applet), Entry::Link("busybox")));
            }
        }
        self.entries
            .push((in_bin("busybox"), Entry::Program(busybox)));
        self
    }

    /// Adds the real `tini`, so that a test can compare `boundary` with it.
    pub fn with_tini(mut self) -> Self {
        self.entries
            .push((in_bin("tini"), Entry::Program(installed(TINI, "tini"))));
        self
    }

    /// Adds a static program of this machine, in place of any that has its name.
    pub fn with_program(mut self, program: &Path) -> Self {
        let path = Path::new("bin").join(program.file_name().expect("a program has a name"));
        self.entries.retain(|(other, _)| *other != path);
        self.entries.push((path, Entry::Program(program.into())));
        self
    }

    /// Returns the file on this machine from which a program in `/bin` is copied.
    pub fn source_of(&self, program: &str) -> Option<&Path> {
        self.entries.iter().find_map(|(path, entry)| match entry {
            Entry::Program(source) if *path == in_bin(program) => Some(source.as_path()),
            _ => None,
        })
    }

    /// Adds a text file.
    pub fn with_file(mut self, path: &str, text: &str) -> Self {
        self.entries.push((
            path.trim_start_matches('/').into(),
            Entry::Text(text.into()),
        ));
        self
    }

    /// Writes the root file system into a folder. Every user can read it, whatever the umask is.
    pub fn write_folder(&self, root: &Path) {
        for (path, entry) in &self.entries {
            let target = root.join(path);
            fs::create_dir_all(target.parent().expect("below the root"))
                .expect("make a folder of the image");
            for folder in path.ancestors().skip(1) {
                set_mode(&root.join(folder), 0o755);
            }
            if let Err(error) = entry.write(&target) {
                panic!("cannot write {}: {error}", target.display());
            }
        }
    }

    /// Writes the root file system as a tar archive in which root owns everything.
    pub fn write_archive(&self, archive: &Path) {
        let root = tempfile::tempdir().expect("make a folder for the image");
        self.write_folder(root.path());
        pack(root.path(), &["."], archive);
    }

    /// Writes a whole image in the format of `docker save`, which `ctr images import` takes too.
    /// Its default command is `boundary hold`, so it can also serve as a cluster's pause image.
    pub fn write_loadable(&self, archive: &Path, name: &str) {
        let parts = tempfile::tempdir().expect("make a folder for the image");
        let layer = parts.path().join("layer.tar");
        self.write_archive(&layer);
        let digest = Command::new("sha256sum")
            .arg(&layer)
            .output()
            .expect("run sha256sum")
            .stdout;
        let digest = String::from_utf8_lossy(digest.get(..64).expect("a digest"));
        let architecture = match ARCH {
            "x86_64" => "amd64",
            "aarch64" => "arm64",
            other => other,
        };
        let config = json!({
            "architecture": architecture,
            "os": "linux",
            "config": {"Env": ["PATH=/bin"], "Cmd": ["/bin/boundary", "hold"]},
            "rootfs": {"type": "layers", "diff_ids": [format!("sha256:{digest}")]},
        });
        let manifest =
            json!([{"Config": "config.json", "RepoTags": [name], "Layers": ["layer.tar"]}]);
        for (file, content) in [("config.json", config), ("manifest.json", manifest)] {
            fs::write(parts.path().join(file), content.to_string()).expect("describe the image");
        }
        pack(
            parts.path(),
            &["manifest.json", "config.json", "layer.tar"],
            archive,
        );
    }
}

fn pack(folder: &Path, members: &[&str], archive: &Path) {
    let status = Command::new("tar")
        .args(["--create", "--owner=0", "--group=0", "--numeric-owner"])
        .arg("--file")
        .arg(archive)
        .arg("--directory")
        .arg(folder)
        .args(members)
        .status()
        .expect("run tar");
    assert!(status.success(), "tar failed: {status}");
}

fn in_bin(name: &str) -> PathBuf {
    Path::new("bin").join(name)
}

fn installed(program: &str, package: &str) -> PathBuf {
    assert!(
        Path::new(program).is_file(),
        "{program} is missing; install Debian's {package}"
    );
    program.into()
}

fn set_mode(path: &Path, mode: u32) {
    fs::set_permissions(path, Permissions::from_mode(mode)).expect("set a mode in the image");
}
