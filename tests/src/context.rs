//! What a test has to hand: a working folder, ways to start programs, and what they left in writing.

use std::cell::{Cell, RefCell};
use std::ffi::OsString;
use std::fs::{self, File};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::{env, thread};

use rustix::fs::{Access, CWD, Mode, OFlags, access, mkfifoat};
use rustix::mount::mount_bind_recursive;

use crate::waiting::is_emulated;
use crate::{
    Containment, Ending, Event, Jitter, Launch, Report, Setting, await_that, await_value, processes,
};

/// Under emulation, one round of a race is played in place of this many.
const EMULATED_SHARE: usize = 100;

const REPORT: &str = "report.json";
const EVENTS: &str = "events.jsonl";

/// One test's surroundings in one setting. File names are relative to its working folder.
pub struct TestContext {
    pub setting: Setting,
    scratch: PathBuf,
    search_path: OsString,
    /// How many users the test runs as in each containment.
    users: usize,
    round: Cell<Option<usize>>,
    /// The latest command and what it has said, to be shown on a failure.
    pub(crate) transcript: RefCell<String>,
}

impl TestContext {
    pub(crate) fn new(scratch: PathBuf, setting: Setting, users: usize) -> Self {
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
            users,
            round: Cell::default(),
            transcript: RefCell::default(),
        }
    }

    /// `boundary run` in this setting's containment, with a report and an event log unless `words` asks for its own.
    pub fn run(&self, words: &str) -> Launch<'_> {
        let defaults = [
            ("--containment", self.setting.containment.name()),
            ("--report", REPORT),
            ("--events", EVENTS),
        ];
        let options = defaults
            .into_iter()
            .filter(|(flag, _)| !words.contains(flag))
            .flat_map(<[&str; 2]>::from);
        self.boundary("run")
            .args(options)
            .args(words.split_whitespace())
    }

    /// Like [`TestContext::run`], with a shell script as the command.
    pub fn run_sh(&self, options: &str, script: &str) -> Launch<'_> {
        self.run(options).args(["--", "sh", "-c", script])
    }

    /// `boundary` with these arguments and no others.
    pub fn boundary(&self, words: &str) -> Launch<'_> {
        Launch::new(self, self.is_init())
            .args(["boundary"])
            .args(words.split_whitespace())
    }

    /// A command without `boundary`, as a control.
    pub fn unwrapped(&self, words: &str) -> Launch<'_> {
        Launch::new(self, false).args(words.split_whitespace())
    }

    pub fn is_init(&self) -> bool {
        self.setting.containment == Containment::Init
    }

    /// How `boundary` ends when its command dies of the signal. A PID 1 cannot die of its own signal.
    pub fn death_by(&self, signal: i32) -> Ending {
        if self.is_init() {
            Ending::Exited(128 + signal)
        } else {
            Ending::Killed(signal)
        }
    }

    /// Plays a race this many times in each containment, shared among the users, each time in an empty folder.
    pub fn repeat(&self, times: usize, mut play: impl FnMut(&mut Jitter)) {
        let first = self.setting.user as usize % self.users;
        let rounds = if is_emulated() {
            (0..times.div_ceil(EMULATED_SHARE)).step_by(1)
        } else {
            (first..times).step_by(self.users)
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
            fs::remove_file(&path)
                .or_else(|_| fs::remove_dir_all(&path))
                .expect("remove a file or a folder");
        }
    }

    pub fn files(&self) -> Vec<String> {
        let entries = fs::read_dir(self.folder()).expect("list the working folder");
        let mut names: Vec<_> = entries
            .flatten()
            .map(|entry| entry.file_name().to_string_lossy().into())
            .collect();
        names.sort();
        names
    }

    pub fn folder(&self) -> PathBuf {
        self.scratch.join("work")
    }

    pub fn path(&self, name: &str) -> PathBuf {
        self.folder().join(name)
    }

    pub fn exists(&self, name: &str) -> bool {
        self.path(name).exists()
    }

    /// The file's text; empty if there is no such file.
    pub fn read(&self, name: &str) -> String {
        fs::read_to_string(self.path(name)).unwrap_or_default()
    }

    pub fn write(&self, name: &str, text: &str) {
        let path = self.path(name);
        fs::create_dir_all(path.parent().expect("a parent folder")).expect("make the folder");
        fs::write(path, text).expect("write the file");
    }

    pub fn touch(&self, name: &str) {
        self.write(name, "");
    }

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

    /// Shows a folder of the machine in the working folder, whoever may reach the original.
    pub fn import(&self, original: &Path, name: &str) -> PathBuf {
        fs::create_dir(self.path(name)).expect("make a mount point");
        mount_bind_recursive(original, self.path(name)).expect("mount the folder");
        self.path(name)
    }

    /// The `PATH` of the programs that the test starts. It has `boundary` and `fixture` first.
    pub fn search_path(&self) -> &OsString {
        &self.search_path
    }

    pub fn has_program(&self, name: &str) -> bool {
        env::split_paths(&self.search_path).any(|folder| folder.join(name).is_file())
    }

    #[track_caller]
    pub fn await_file(&self, name: &str) {
        await_that(name, || self.exists(name));
    }

    /// Waits for the readiness marker of the workload with this name.
    #[track_caller]
    pub fn await_ready(&self, workload: &str) {
        self.await_file(&format!("{workload}.ready"));
    }

    /// The lines that the workload has logged.
    pub fn log(&self, workload: &str) -> Vec<String> {
        self.read(&format!("{workload}.log"))
            .lines()
            .map(String::from)
            .collect()
    }

    /// The signals that the workload has logged, less CHLD and the CONT that comes with every stop.
    pub fn signals(&self, workload: &str) -> Vec<i32> {
        let log = self.log(workload);
        let signals = log
            .iter()
            .filter_map(|line| line.strip_prefix("signal ")?.parse().ok());
        signals
            .filter(|signal| ![libc::SIGCHLD, libc::SIGCONT].contains(signal))
            .collect()
    }

    #[track_caller]
    pub fn await_signal(&self, workload: &str, signal: i32) {
        await_that(&format!("signal {signal} to reach {workload}"), || {
            self.signals(workload).contains(&signal)
        });
    }

    /// Whether the workload got to the end of its clean-up.
    pub fn finished(&self, workload: &str) -> bool {
        self.log(workload)
            .last()
            .is_some_and(|line| line == "finished")
    }

    pub fn has_report(&self) -> bool {
        self.exists(REPORT)
    }

    #[track_caller]
    pub fn report(&self) -> Report {
        Report::parse(&self.read(REPORT))
    }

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
