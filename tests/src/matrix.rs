//! Runs one test in many settings, by running the test binary again for each.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::Path;
use std::{env, fmt, thread};

use rustix::process::geteuid;

use crate::binaries::BINARIES;
use crate::waiting::is_emulated;
use crate::{TestContext, isolation};

const SETTING_VARIABLE: &str = "BOUNDARY_TEST_SETTING";
const SCRATCH_VARIABLE: &str = "BOUNDARY_TEST_SCRATCH";
const SKIPPED: &str = "SKIPPED";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Containment {
    Namespace,
    Subreaper,
    /// Started as PID 1 of a fresh namespace, like a container's entrypoint.
    Init,
}

impl Containment {
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Subreaper => "subreaper",
            Self::Init => "init",
        }
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    Root,
    /// Whoever runs the suite, or `nobody` in place of root.
    Ordinary,
}

#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub containment: Containment,
    pub user: User,
}

impl Setting {
    fn all(users: &[User]) -> impl Iterator<Item = Self> {
        [
            Containment::Namespace,
            Containment::Subreaper,
            Containment::Init,
        ]
        .into_iter()
        .flat_map(|containment| users.iter().map(move |&user| Self { containment, user }))
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}/{:?}", self.containment, self.user)
    }
}

/// Runs the test in every containment, as an ordinary user and, if the suite has the right, as root.
///
/// It must be all that the calling `#[test]` does, because that function is entered again for each setting.
pub fn everywhere(test: impl FnOnce(&TestContext)) {
    only_where(|_| true, test);
}

/// Like [`everywhere`], for a test that makes sense only in some settings.
pub fn only_where(applies: impl Fn(Setting) -> bool, test: impl FnOnce(&TestContext)) {
    let users: &[User] = if geteuid().is_root() {
        &[User::Root, User::Ordinary]
    } else {
        &[User::Ordinary]
    };
    let mut settings = Setting::all(users)
        .filter(|&setting| applies(setting))
        .peekable();
    if let (Ok(chosen), Some(scratch)) = (env::var(SETTING_VARIABLE), env::var_os(SCRATCH_VARIABLE))
    {
        let setting = settings
            .find(|setting| setting.to_string() == chosen)
            .expect("a known setting");
        isolation::enter_scratch_folder(Path::new(&scratch), setting.user)
            .expect("furnish the test's namespaces");
        return test(&TestContext::new(scratch.into(), setting, users.len()));
    }
    if settings.peek().is_none() {
        return skip("it needs root");
    }
    if let Some(refusal) = isolation::refusal() {
        return skip(&format!(
            "this machine gives it no PID namespace with its own /proc: {refusal}"
        ));
    }

    let name = &test_name();
    let failures: String = if is_emulated() {
        sample(settings.collect(), name)
            .into_iter()
            .filter_map(|setting| run_copy(name, setting).err())
            .collect()
    } else {
        thread::scope(|scope| {
            let copies: Vec<_> = settings
                .map(|setting| scope.spawn(move || run_copy(name, setting)))
                .collect();
            copies
                .into_iter()
                .filter_map(|copy| copy.join().expect("the harness works").err())
                .collect()
        })
    };
    assert!(failures.is_empty(), "{failures}");
}

/// For [`only_where`]: what does not depend on the containment, or needs this one.
pub fn one_containment(setting: Setting) -> bool {
    setting.containment == Containment::Namespace
}

/// Of many settings, each containment once, with the users taking turns. Who begins differs from test to test.
fn sample(mut settings: Vec<Setting>, name: &str) -> Vec<Setting> {
    if settings.len() > 3 {
        settings.retain(|it| {
            (name.len() + it.containment as usize + it.user as usize).is_multiple_of(2)
        });
    }
    settings
}

/// Says that the test cannot run on this machine. Under `CI=true` that is a failure.
pub fn skip(reason: &str) {
    assert!(
        env::var("CI").as_deref() != Ok("true"),
        "this test must run in CI, but {reason}"
    );
    announce(&format!("{SKIPPED} {}: {reason}", test_name()));
}

/// Bypasses the test runner, which would swallow the output of a test that passes.
fn announce(line: &str) {
    io::stderr()
        .write_all(format!("\n{line}\n").as_bytes())
        .expect("write to stderr");
}

fn test_name() -> String {
    thread::current()
        .name()
        .expect("the runner names a thread after its test")
        .to_owned()
}

fn run_copy(name: &str, setting: Setting) -> Result<(), String> {
    let scratch = tempfile::tempdir().expect("make a scratch folder");
    let transcript = tempfile::NamedTempFile::new().expect("make a transcript");
    let sink = || {
        File::options()
            .append(true)
            .open(&transcript)
            .expect("open the transcript")
    };
    let status = isolation::command(&env::current_exe().expect("find the test binary"))
        .args([name, "--exact", "--nocapture", "--include-ignored"])
        .envs(
            BINARIES
                .iter()
                .map(|binary| (binary.variable, binary.path())),
        )
        .env(SETTING_VARIABLE, setting.to_string())
        .env(SCRATCH_VARIABLE, scratch.path())
        // Assertions name their line, so a backtrace would only bury the transcript.
        .env_remove("RUST_BACKTRACE")
        .stdout(sink())
        .stderr(sink())
        .status()
        .expect("start a copy of the test");

    let transcript =
        String::from_utf8_lossy(&fs::read(&transcript).expect("read the transcript")).into_owned();
    transcript
        .lines()
        .filter(|line| line.starts_with(SKIPPED))
        .for_each(announce);
    if status.success() && transcript.contains(" 1 passed") {
        Ok(())
    } else {
        Err(format!(
            "\n======== {setting}: {status} ========\n{}\n",
            transcript.trim()
        ))
    }
}
