//! The Docker client, and images that remove themselves.

use std::path::Path;
use std::process::{Command, Output};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use boundary_tests::image::Image;

pub const LABEL: &str = "--label=boundary-test";

pub const PASSWD: &str = "root:x:0:0::/root:/bin/sh\nweb:x:1234:2345::/srv/web:/bin/sh\n";
const GROUP: &str = "root:x:0:\nweb:x:2345:\nlogs:x:3001:other,web\ncache:x:3002:web\nwebmasters:x:3003:webmaster\n";

pub fn docker(words: &str) -> Command {
    let mut command = Command::new("docker");
    command.args(words.split_whitespace());
    command
}

#[track_caller]
pub fn output_of(command: &mut Command) -> Output {
    command
        .output()
        .expect("run docker; this suite needs its client and a running engine")
}

/// The standard output of a command that must succeed.
#[track_caller]
pub fn succeed(command: &mut Command) -> String {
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

pub fn unique_name() -> String {
    format!("boundary-test-{:016x}", fastrand::u64(..))
}

/// An image that the engine has for as long as this lives.
pub struct Loaded {
    pub name: String,
}

/// Tests that overlap share an image, and the last of them removes it.
type Shared = Mutex<Weak<Loaded>>;

/// No shell, no libc and no `/etc/passwd`.
pub fn bare() -> Arc<Loaded> {
    static IMAGE: Shared = Mutex::new(Weak::new());
    share(&IMAGE, Image::bare)
}

/// With a shell, tini, and a user `web` of its own.
pub fn furnished() -> Arc<Loaded> {
    static IMAGE: Shared = Mutex::new(Weak::new());
    share(&IMAGE, || {
        Image::bare()
            .with_busybox()
            .with_tini()
            .with_file("/etc/passwd", PASSWD)
            .with_file("/etc/group", GROUP)
    })
}

fn share(shared: &Shared, image: impl FnOnce() -> Image) -> Arc<Loaded> {
    let mut shared = shared.lock().unwrap_or_else(PoisonError::into_inner);
    let loaded = shared
        .upgrade()
        .unwrap_or_else(|| Arc::new(Loaded::import(&image())));
    *shared = Arc::downgrade(&loaded);
    loaded
}

impl Loaded {
    pub fn import(image: &Image) -> Self {
        let archive = tempfile::NamedTempFile::new().expect("make an archive");
        image.write_archive(archive.path());
        let name = unique_name();
        succeed(
            docker("import --change")
                .arg("LABEL boundary-test=")
                .arg(archive.path())
                .arg(&name),
        );
        Self { name }
    }

    pub fn build(dockerfile: &Path, context: &Path) -> Self {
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
            // The classic builder keeps the layers of a failed build. The last one takes the others with it.
            let log = String::from_utf8_lossy(&stdout);
            let mut layers = log.lines().filter_map(|line| line.strip_prefix(" ---> "));
            drop(
                layers
                    .rfind(|id| id.len() == 12)
                    .map(|id| Self { name: id.into() }),
            );
            panic!(
                "{} does not build:\n{log}{}",
                dockerfile.display(),
                String::from_utf8_lossy(&stderr)
            );
        }
        Self { name }
    }
}

impl Drop for Loaded {
    fn drop(&mut self) {
        remove(&format!("image rm {}", self.name));
    }
}

/// A failure to clean up fails the test, unless it has failed already.
pub fn remove(words: &str) {
    let outcome = docker(words).output();
    let is_removed = outcome.as_ref().is_ok_and(|output| output.status.success());
    assert!(
        is_removed || std::thread::panicking(),
        "docker {words}: {outcome:?}"
    );
}
