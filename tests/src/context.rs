//! Gives a test its working folder, ways to start programs, and access to the files they write.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, thread};

use rustix::fs::{Access, CWD, Mode, OFlags, access, mkfifoat};
use rustix::mount::mount_bind_recursive;

use crate::launch::Placement;
use crate::waiting::is_emulated;
use crate::{
    Containment, Ending, Event, Jitter, Launch, Report, Setting, await_that, await_value, processes,
};

/// Under emulation, one round of a race is played in place of this many.
const EMULATED_ROUND_DIVISOR: usize = 100;

const REPORT: &str = "report.json";
const EVENTS: &str = "events.jsonl";

/// The environment of one test in one setting. File names are relative to its working folder.
pub struct TestContext {
    /// The containment and the user that the test runs with.
    pub setting: Setting,
    scratch: PathBuf,
    search_path: OsString,
    /// How many users the test runs as in each containment.
    user_count: usize,
    round: Cell<Option<usize>>,
    /// The latest command and its output, which are printed if the test fails.
    pub(crate) transcript: RefCell<String>,
}

impl TestContext {
    pub(crate) fn new(scratch: PathBuf, setting: Setting, user_count: usize) -> Self {
        // A folder that the user cannot search would turn "not found" into "not runnable".
        let inherited = env::var_os("PATH").unwrap_or_else(|| "/usr/bin:/bin".into());
        let searchable =
            env::split_paths(&inherited).filter(|folder| access(folder, Access::EXEC_OK).is_ok());
        let search_path = env::join_paths([scratch.join("bin")].into_iter().chain(searchable))
            .expect("a valid PATH");
        Self {
            setting,
            scratch,
            search_path,
            user_count,
            round: Cell::default(),
            transcript: RefCell::default(),
        }
    }

    /// Prepares `boundary run` in this setting's containment. It writes a report and an event log
    /// to the default files, unless `words` names others.
    pub fn run(&self, words: &str) -> Launch<'_> {
        let defaults = [
            ("--containment", self.setting.containment.name()),
            ("--report", REPORT),
            ("--events", EVENTS),
        ];
        let mut launch = self.boundary("run");
        for (flag, value) in defaults {
            if !words.contains(flag) {
                launch = launch.args([flag, value]);
            }
        }
        launch.args(words.split_whitespace())
    }

    /// Prepares [`TestContext::run`] with a shell script as the command.
    pub fn run_sh(&self, options: &str, script: &str) -> Launch<'_> {
        self.run(options).args(["--", "sh", "-c", script])
    }

    /// Prepares `boundary` with these arguments and no others.
    pub fn boundary(&self, words: &str) -> Launch<'_> {
        let placement = if self.is_init() {
            Placement::Init
        } else {
            Placement::Child
        };
        Launch::new(self, placement)
            .args(["boundary"])
            .args(words.split_whitespace())
    }

    /// Prepares a command that runs without `boundary`, such as a control or a client.
    pub fn unwrapped(&self, words: &str) -> Launch<'_> {
        Launch::new(self, Placement::Child).args(words.split_whitespace())
    }

    /// Returns whether `boundary` starts as PID 1 in this setting.
    pub fn is_init(&self) -> bool {
        self.setting.containment == Containment::Init
    }

    /// Returns how `boundary` ends when its command dies of the signal. A PID 1 cannot die of its
    /// own signal, so it exits with the status that a shell would show.
    pub fn death_by(&self, signal: i32) -> Ending {
        if self.is_init() {
            Ending::Exited(128 + signal)
        } else {
            Ending::Killed(signal)
        }
    }

    /// Repeats a race this many times in each containment. The users share the rounds, and each
    /// round starts in an empty folder.
    pub fn repeat(&self, times: usize, mut play: impl FnMut(&mut Jitter)) {
        let first = self.setting.user as usize % self.user_count;
        let rounds = if is_emulated() {
            (0..times.div_ceil(EMULATED_ROUND_DIVISOR)).step_by(1)
        } else {
            (first..times).step_by(self.user_count)
        };
        for round in rounds {
            self.round.set(Some(round));
            self.clear();
            play(&mut Jitter::new(round as u64));
        }
    }

    /// Empties the working folder.
    pub fn clear(&self) {
        for name in self.files() {
            let path = self.path(&name);
            if fs::remove_file(&path).is_err() {
                fs::remove_dir_all(&path).expect("remove a file or a folder");
            }
        }
    }

    /// Returns the sorted names in the working folder.
    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder()).expect("list the working folder");
        let mut names: Vec<_> = entries
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect();
        names.sort();
        names
    }

    /// Returns the path of the working folder.
    pub fn folder(&self) -> PathBuf {
        self.scratch.join("work")
    }

    /// Returns the full path of a file in the working folder.
    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    /// Returns whether the file exists.
    pub fn exists(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// Returns the file's text, or an empty string if the file cannot be read.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    /// Writes a file, and creates the folders above it.
    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a parent folder")).expect("make the folder");
        fs::write(path, text).expect("write the file");
    }

    /// Writes an empty file.
    pub fn touch(&self, name: &str) {
        self.write(name, "");
    }

    /// Writes a file that every user may execute.
    pub fn write_executable(&self, name: &str, text: &str) {
        self.write(name, text);
        fs::set_permissions(self.path(name), fs::Permissions::from_mode(0o755))
            .expect("make it executable");
    }

    /// Makes a FIFO, and returns its reading end, which never blocks.
    pub fn fifo(&self, name: &str) -> File {
        mkfifoat(CWD, self.path(name), Mode::RUSR | Mode::WUSR).expect("make a FIFO");
        let flags = OFlags::RDONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
        rustix::fs::open(self.path(name), flags, Mode::empty())
            .expect("open the FIFO")
            .into()
    }

    /// Bind-mounts a folder of the machine in the working folder, so that a user who cannot reach
    /// the original can still use it.
    pub fn import(&self, original: &Path, name: &str) -> PathBuf {
        fs::create_dir(self.path(name)).expect("make a mount point");
        mount_bind_recursive(original, self.path(name)).expect("mount the folder");
        self.path(name)
    }

    /// Returns the `PATH` of the programs that the test starts. Its first folder holds `boundary`
    /// and `fixture`.
    pub fn search_path(&self) -> &OsString {
        &self.search_path
    }

    /// Returns whether a program with this name is on the [search path](Self::search_path).
    pub fn has_program(&self, name: &str) -> bool {
        env::split_paths(&self.search_path).any(|folder| folder.join(name).is_file())
    }

    /// Waits until the file exists.
    #[track_caller]
    pub fn await_file(&self, name: &str) {
        await_that(name, || self.exists(name));
    }

    /// Waits for the readiness marker of the workload with this name.
    #[track_caller]
    pub fn await_ready(&self, workload: &str) {
        self.await_file(&format!("{workload}.ready"));
    }

    /// Returns the lines that the workload has logged.
    pub fn log(&self, workload: &str) -> Vec<String> {
        self.read(&format!("{workload}.log"))
            .lines()
            .map(String::from)
            .collect()
    }

    /// Returns the signals that the workload has logged, except CHLD and CONT, which job control
    /// and a stop send to a suspended process.
    pub fn signals(&self, workload: &str) -> Vec<i32> {
        let log = self.log(workload);
        let signals = log
            .iter()
            .filter_map(|line| line.strip_prefix("signal ")?.parse().ok());
        signals
            .filter(|signal| ![libc::SIGCHLD, libc::SIGCONT].contains(signal))
            .collect()
    }

    /// Waits until the workload has logged the signal.
    #[track_caller]
    pub fn await_signal(&self, workload: &str, signal: i32) {
        await_that(&format!("signal {signal} to reach {workload}"), || {
            self.signals(workload).contains(&signal)
        });
    }

    /// Returns whether the workload reached the end of its clean-up.
    pub fn finished(&self, workload: &str) -> bool {
        self.log(workload)
            .last()
            .is_some_and(|line| line == "finished")
    }

    /// Returns whether the default report file exists.
    pub fn has_report(&self) -> bool {
        self.exists(REPORT)
    }

    /// Parses the default report file, and fails the test if it is missing or malformed.
    #[track_caller]
    pub fn report(&self) -> Report {
        Report::parse(&self.read(REPORT))
    }

    /// Parses the default event log as far as it has been written.
    pub fn events(&self) -> Vec<Event> {
        Event::parse_log(&self.read(EVENTS))
    }

    /// Waits for the first event of this kind, from any layer.
    #[track_caller]
    pub fn await_event(&self, kind: &str) -> Event {
        await_value(kind, || {
            self.events().into_iter().find(|event| event.event == kind)
        })
    }
}

/// Prints what is needed to understand a failure.
impl Drop for TestContext {
    fn drop(&mut self) {
        if !thread::panicking() {
            return;
        }
        if let Some(round) = self.round.get() {
            eprintln!("round {round}");
        }
        eprintln!("{}", self.transcript.borrow());
        eprintln!(
            "report: {}\nevents:\n{}",
            self.read(REPORT).trim(),
            self.read(EVENTS).trim()
        );
        eprintln!(
            "processes: {:?}",
            processes::all().iter().take(20).collect::<Vec<_>>()
        );
    }
}
