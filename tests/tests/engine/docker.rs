//! Runs the Docker client, and loads images that are removed when they are dropped.

use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use boundary_tests::image::Image;

pub(crate) const LABEL: &str = "--label=boundary-test";

pub(crate) const PASSWD: &str = "root:x:0:0::/root:/bin/sh\nweb:x:1234:2345::/srv/web:/bin/sh\n";
const GROUP: &str = "root:x:0:\nweb:x:2345:\nlogs:x:3001:other,web\n\
                     cache:x:3002:web\nwebmasters:x:3003:webmaster\n";

pub(crate) fn docker(words: &str) -> Command {
    let mut command = Command::new("docker");
    command.args(words.split_whitespace());
    command
}

#[track_caller]
pub(crate) fn output_of(command: &mut Command) -> Output {
    command
        .output()
        .expect("run docker; this suite needs its client and a running engine")
}

/// Asserts that the command succeeds, and returns its standard output.
#[track_caller]
pub(crate) fn checked_stdout(command: &mut Command) -> String {
    let Output {
        status,
        stdout,
        stderr,
    } = output_of(command);
    assert!(
        status.success(),
        "{command:?}: {status}: {}",
        String::from_utf8_lossy(&stderr)
    );
    String::from_utf8_lossy(&stdout).into_owned()
}

pub(crate) fn unique_name() -> String {
    format!("boundary-test-{:016x}", fastrand::u64(..))
}

/// An image that stays in the engine until this value is dropped.
pub(crate) struct LoadedImage {
    pub(crate) name: String,
}

/// Tests that overlap share an image, and the last of them removes it.
type SharedImage = Mutex<Weak<LoadedImage>>;

/// Returns an image that has no shell, no libc and no `/etc/passwd`.
pub(crate) fn bare_image() -> Arc<LoadedImage> {
    static IMAGE: SharedImage = Mutex::new(Weak::new());
    share(&IMAGE, Image::bare)
}

/// Returns an image that has a shell, tini, and a user `web` of its own.
pub(crate) fn busybox_image() -> Arc<LoadedImage> {
    static IMAGE: SharedImage = Mutex::new(Weak::new());
    share(&IMAGE, || {
        Image::bare()
            .with_busybox()
            .with_tini()
            .with_file("/etc/passwd", PASSWD)
            .with_file("/etc/group", GROUP)
    })
}

/// Returns the image that another test is using, or else imports it.
fn share(shared: &SharedImage, image: impl FnOnce() -> Image) -> Arc<LoadedImage> {
    let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(loaded) = shared.upgrade() {
        return loaded;
    }
    let loaded = Arc::new(LoadedImage::import(&image()));
    *shared = Arc::downgrade(&loaded);
    loaded
}

impl LoadedImage {
    pub(crate) fn import(image: &Image) -> Self {
        let archive = tempfile::NamedTempFile::new().expect("make an archive");
        image.write_archive(archive.path());
        let name = unique_name();
        checked_stdout(
            docker("import --change")
                .arg("LABEL boundary-test=")
                .arg(archive.path())
                .arg(&name),
        );
        Self { name }
    }

    pub(crate) fn build(dockerfile: &Path, context: &Path) -> Self {
        let name = unique_name();
        let mut build = docker(&format!(
            "build --network none --no-cache --force-rm {LABEL} --tag {name} --file"
        ));
        let Output {
            status,
            stdout,
            stderr,
        } = output_of(build.arg(dockerfile).arg(context));
        if !status.success() {
            // The classic builder keeps the layers of a failed build. Removing the last one removes
            // the others too.
            let log = String::from_utf8_lossy(&stdout);
            let mut layers = log.lines().filter_map(|line| line.strip_prefix(" ---> "));
            if let Some(last_layer) = layers.rfind(|id| id.len() == 12) {
                remove(&format!("image rm {last_layer}"));
            }
            panic!(
                "{} does not build:\n{log}{}",
                dockerfile.display(),
                String::from_utf8_lossy(&stderr)
            );
        }
        Self { name }
    }
}

impl Drop for LoadedImage {
    fn drop(&mut self) {
        remove(&format!("image rm {}", self.name));
    }
}

/// Runs a Docker command that removes something. A failure to clean up fails the test, unless the
/// test has failed already.
pub(crate) fn remove(words: &str) {
    let outcome = docker(words).output();
    let is_removed = outcome.as_ref().is_ok_and(|output| output.status.success());
    assert!(
        is_removed || std::thread::panicking(),
        "docker {words}: {outcome:?}"
    );
}
