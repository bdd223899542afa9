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

/// How `boundary` keeps hold of the process tree.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Containment {
    /// `boundary` creates a PID namespace.
    Namespace,
    /// `boundary` adopts orphans as a child subreaper.
    Subreaper,
    /// `boundary` starts as PID 1 of a new namespace, like a container's entrypoint.
    Init,
}

impl Containment {
    /// Returns the value for `--containment`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Namespace => "namespace",
            Self::Subreaper => "subreaper",
            Self::Init => "init",
        }
    }
}

/// The user that a test runs as.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum User {
    /// Root, which is available only if root runs the suite.
    Root,
    /// Whoever runs the suite, or `nobody` in place of root.
    Ordinary,
}

/// One combination of containment and user.
#[derive(Clone, Copy, Debug)]
pub struct Setting {
    pub containment: Containment,
    pub user: User,
}

impl Setting {
    fn all(users: &[User]) -> Vec<Self> {
        let mut settings = Vec::new();
        for containment in [
            Containment::Namespace,
            Containment::Subreaper,
            Containment::Init,
        ] {
            for &user in users {
                settings.push(Self { containment, user });
            }
        }
        settings
    }
}

impl fmt::Display for Setting {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "{:?}/{:?}", self.containment, self.user)
    }
}

/// Runs the test in every containment, as an ordinary user and, if root runs the suite, as root.
///
/// It must be all that the calling `#[test]` does, because that function is entered again for each
/// setting.
pub fn everywhere(test: impl FnOnce(&TestContext)) {
    only_where(|_| true, test);
}

/// Runs the test as [`everywhere`] does, but only in the settings where it applies.
pub fn only_where(applies: impl Fn(Setting) -> bool, test: impl FnOnce(&TestContext)) {
    let users: &[User] = if geteuid().is_root() {
        &[User::Root, User::Ordinary]
    } else {
        &[User::Ordinary]
    };
    let mut settings = Setting::all(users);
    settings.retain(|&setting| applies(setting));

    // These variables are set only in a copy that `run_copy` started.
    if let (Ok(chosen), Some(scratch)) = (env::var(SETTING_VARIABLE), env::var_os(SCRATCH_VARIABLE))
    {
        let setting = settings
            .into_iter()
            .find(|setting| setting.to_string() == chosen)
            .expect("a known setting");
        isolation::set_up_inside_namespace(Path::new(&scratch), setting.user)
            .expect("set up the test's namespaces");
        return test(&TestContext::new(scratch.into(), setting, users.len()));
    }
    if settings.is_empty() {
        return skip("it needs root");
    }
    if let Some(reason) = isolation::unavailable_reason() {
        return skip(&format!(
            "this machine gives it no PID namespace with its own /proc: {reason}"
        ));
    }

    let name = test_name();
    let results = if is_emulated() {
        run_in_turn(&name, sample(settings, &name))
    } else {
        run_in_parallel(&name, settings)
    };
    let failures: String = results.into_iter().filter_map(Result::err).collect();
    assert!(failures.is_empty(), "{failures}");
}

fn run_in_turn(name: &str, settings: Vec<Setting>) -> Vec<Result<(), String>> {
    let mut results = Vec::new();
    for setting in settings {
        results.push(run_copy(name, setting));
    }
    results
}

fn run_in_parallel(name: &str, settings: Vec<Setting>) -> Vec<Result<(), String>> {
    thread::scope(|scope| {
        let mut threads = Vec::new();
        for setting in settings {
            threads.push(scope.spawn(move || run_copy(name, setting)));
        }
        threads
            .into_iter()
            .map(|thread| thread.join().expect("the harness works"))
            .collect()
    })
}

/// Selects the namespace containment for [`only_where`]. It suits a test that needs that
/// containment or does not depend on any.
pub fn one_containment(setting: Setting) -> bool {
    setting.containment == Containment::Namespace
}

/// Thins out a long list of settings so that each containment appears once and the users alternate.
/// The test's name decides which user comes first, so the suite covers both.
fn sample(mut settings: Vec<Setting>, name: &str) -> Vec<Setting> {
    if settings.len() > 3 {
        settings.retain(|setting| {
            (name.len() + setting.containment as usize + setting.user as usize).is_multiple_of(2)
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
    print_uncaptured(&format!("{SKIPPED} {}: {reason}", test_name()));
}

/// Prints a line past the test runner, which would swallow the output of a test that passes.
fn print_uncaptured(line: &str) {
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

/// Runs the named test in one setting, in an isolated copy of this binary. The error is the copy's
/// transcript.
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
    for line in transcript.lines() {
        if line.starts_with(SKIPPED) {
            print_uncaptured(line);
        }
    }
    // The runner also succeeds when the name matches no test, so its count is checked too.
    if status.success() && transcript.contains(" 1 passed") {
        Ok(())
    } else {
        Err(format!(
            "\n======== {setting}: {status} ========\n{}\n",
            transcript.trim()
        ))
    }
}
