//! Runs a container whose working folder the test can see, and removes it when it is dropped.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::process::{Command, Output};
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use boundary_tests::{LIVENESS_LIMIT, Report, await_that, await_value};
use tempfile::TempDir;

use crate::docker::{LABEL, LoadedImage, checked_stdout, docker, output_of, remove, unique_name};

pub(crate) struct Container {
    name: String,
    image: Arc<LoadedImage>,
    /// This folder is `/work` in the container. File names are relative to it.
    folder: TempDir,
}

impl Container {
    /// Starts a container with these options of `docker run`.
    pub(crate) fn start(image: Arc<LoadedImage>, options: &str, command: &str) -> Self {
        let container = Self::prepare(image);
        checked_stdout(&mut container.run(&format!("--detach {options}"), command));
        container
    }

    /// Starts a container whose command is the wrapper followed by `sh -c SCRIPT`.
    pub(crate) fn start_sh(
        image: Arc<LoadedImage>,
        options: &str,
        wrapper: &str,
        script: &str,
    ) -> Self {
        let container = Self::prepare(image);
        checked_stdout(
            container
                .run(&format!("--detach {options}"), wrapper)
                .args(["sh", "-c", script]),
        );
        container
    }

    /// Chooses a name and a working folder. The container exists only once the command from
    /// [`Container::run`] has run.
    pub(crate) fn prepare(image: Arc<LoadedImage>) -> Self {
        let folder = tempfile::tempdir().expect("make a working folder");
        fs::set_permissions(&folder, Permissions::from_mode(0o777)).expect("open it to every user");
        Self {
            name: unique_name(),
            image,
            folder,
        }
    }

    /// Prepares the `docker run` that creates this container.
    pub(crate) fn run(&self, options: &str, command: &str) -> Command {
        let mut run = docker(&format!(
            "run --pull never --network none {LABEL} --name {} {options}",
            self.name
        ));
        run.args(["--workdir", "/work", "--volume"])
            .arg(format!("{}:/work", self.folder.path().display()));
        run.arg(&self.image.name).args(command.split_whitespace());
        run
    }

    /// Prepares a `docker exec` in this container.
    pub(crate) fn exec(&self, options: &str, command: &str) -> Command {
        docker(&format!("exec {options} {} {command}", self.name))
    }

    /// Has the engine start `fixture app` beside the entrypoint, and waits until it is ready.
    #[track_caller]
    pub(crate) fn exec_app(&self, name: &str, options: &str) {
        checked_stdout(&mut self.exec("--detach", &format!("fixture app --name {name} {options}")));
        self.await_ready(name);
    }

    /// Returns the name of each process, zombies included, other than the `ps` that lists them.
    pub(crate) fn processes(&self) -> Vec<String> {
        let listing = checked_stdout(&mut self.exec("", "ps -o comm"));
        listing
            .lines()
            .skip(1)
            .map(str::trim)
            .filter(|&name| name != "ps")
            .map(String::from)
            .collect()
    }

    pub(crate) fn signal(&self, signal: &str) {
        checked_stdout(&mut docker(&format!(
            "kill --signal {signal} {}",
            self.name
        )));
    }

    /// Runs `docker stop`, and returns how long that took.
    pub(crate) fn time_stop(&self, engine_grace: Duration) -> Duration {
        let start = Instant::now();
        checked_stdout(&mut docker(&format!(
            "stop --time {} {}",
            engine_grace.as_secs(),
            self.name
        )));
        start.elapsed()
    }

    /// Runs `docker stop --time 30`, checks that the engine needed no KILL, and returns the exit
    /// status.
    #[track_caller]
    pub(crate) fn stop(&self) -> i32 {
        assert_eq!(self.exit_status(), None, "it ended before it was stopped");
        let elapsed = self.time_stop(LIVENESS_LIMIT);
        assert!(elapsed < LIVENESS_LIMIT, "the engine had to KILL it");
        self.await_exit()
    }

    #[track_caller]
    pub(crate) fn await_exit(&self) -> i32 {
        await_value("the container to exit", || self.exit_status())
    }

    fn exit_status(&self) -> Option<i32> {
        let state = checked_stdout(
            docker("inspect --format").args(["{{.State.Status}} {{.State.ExitCode}}", &self.name]),
        );
        let status = state.trim().strip_prefix("exited ")?;
        Some(status.parse().expect("an exit status"))
    }

    /// Returns the container's standard output and standard error so far.
    pub(crate) fn output(&self) -> (String, String) {
        let Output { stdout, stderr, .. } = output_of(docker("logs").arg(&self.name));
        (
            String::from_utf8_lossy(&stdout).into(),
            String::from_utf8_lossy(&stderr).into(),
        )
    }

    /// Returns the file's text, or an empty string if there is no such file.
    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.path().join(name)).unwrap_or_default()
    }

    #[track_caller]
    pub(crate) fn await_ready(&self, workload: &str) {
        let marker = self.folder.path().join(format!("{workload}.ready"));
        await_that(&format!("{workload} to be ready"), || marker.exists());
    }

    /// Returns what the workload has logged, less the CONT that comes with every stop.
    pub(crate) fn log(&self, workload: &str) -> Vec<String> {
        let cont = format!("signal {}", libc::SIGCONT);
        self.read(&format!("{workload}.log"))
            .lines()
            .filter(|&line| line != cont)
            .map(String::from)
            .collect()
    }

    /// Checks that the workload got one TERM, and the time to finish its clean-up.
    #[track_caller]
    pub(crate) fn assert_stopped_gracefully(&self, workload: &str) {
        assert_eq!(self.log(workload), ["signal 15", "finished"]);
    }

    /// Returns what `--report report.json` wrote.
    #[track_caller]
    pub(crate) fn report(&self) -> Report {
        Report::parse(&self.read("report.json"))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        if thread::panicking() {
            eprintln!(
                "the container's output: {:?}",
                docker("logs").arg(&self.name).output()
            );
        }
        remove(&format!("container rm --force {}", self.name));
    }
}
