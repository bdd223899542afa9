//! The builder.

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;

use boundary_report::{Containment, Report};
use boundary_sys::signal::Signal;

use super::session::Session;
use super::{Child, Output};

/// A command to be run in a boundary, built like a [`std::process::Command`].
///
/// A command that fails, times out or cannot be started still gives `Ok`, with a [`Report`] that says so. `Err` means
/// that the `boundary` program was not found, or refused an option. If this process dies, the tree is stopped.
#[derive(Debug)]
pub struct Command {
    argv: Vec<OsString>,
    options: Vec<OsString>,
    /// `None` removes a variable.
    variables: Vec<(OsString, Option<OsString>)>,
    clears_variables: bool,
    directory: Option<PathBuf>,
    streams: [Option<Stdio>; 3],
    state: Option<PathBuf>,
    runtime: Option<PathBuf>,
}

/// Like the standard library's.
impl Command {
    /// A command that runs this program, which is looked for in `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        Self {
            argv: vec![program.as_ref().into()],
            options: Vec::new(),
            variables: Vec::new(),
            clears_variables: false,
            directory: None,
            streams: [None, None, None],
            state: None,
            runtime: None,
        }
    }

    /// Adds an argument.
    pub fn arg(&mut self, argument: impl AsRef<OsStr>) -> &mut Self {
        self.args([argument])
    }

    /// Adds arguments.
    pub fn args(&mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> &mut Self {
        self.argv.extend(
            arguments
                .into_iter()
                .map(|argument| argument.as_ref().into()),
        );
        self
    }

    /// Sets a variable. For a sandbox or a live boundary it travels on a command line, which other users can read.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables
            .push((name.as_ref().into(), Some(value.as_ref().into())));
        self
    }

    /// Removes a variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.variables.push((name.as_ref().into(), None));
        self
    }

    /// Removes every variable, the inherited ones included.
    pub fn env_clear(&mut self) -> &mut Self {
        (self.variables, self.clears_variables) = (Vec::new(), true);
        self
    }

    /// Sets the working directory.
    pub fn current_dir(&mut self, directory: impl AsRef<Path>) -> &mut Self {
        self.directory = Some(directory.as_ref().into());
        self
    }

    /// Sets stdin, for the next start.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[0] = Some(stream.into());
        self
    }

    /// Sets stdout, for the next start.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[1] = Some(stream.into());
        self
    }

    /// Sets stderr, for the next start.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.streams[2] = Some(stream.into());
        self
    }
}

/// Each of these is the flag of the same name.
impl Command {
    /// Stops the tree after this long. Zero is refused.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.duration("--timeout", timeout)
    }

    /// Stops the tree after this long without output.
    pub fn idle_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.duration("--idle-timeout", timeout)
    }

    /// The time from the stop signal to KILL; 5 seconds by default.
    pub fn grace(&mut self, grace: Duration) -> &mut Self {
        self.duration("--grace", grace)
    }

    /// The stop signal; TERM by default.
    pub fn signal(&mut self, signal: Signal) -> &mut Self {
        self.option("--signal", signal.to_string())
    }

    /// Keeps only the head and the tail of each stream, this many bytes together.
    pub fn max_output(&mut self, bytes: usize) -> &mut Self {
        self.option("--max-output", bytes.to_string())
    }

    /// Insists on this containment.
    pub fn containment(&mut self, containment: Containment) -> &mut Self {
        self.option("--containment", containment.to_string())
    }

    /// Limits the memory of the whole tree.
    pub fn memory(&mut self, bytes: u64) -> &mut Self {
        self.option("--memory", bytes.to_string())
    }

    /// Runs it in the sandbox. What that could not enforce is in [`Report::sandbox`], and not on stderr.
    pub fn sandbox(&mut self) -> &mut Self {
        self.flag("--sandbox")
    }

    /// Any other flag that takes a value, such as `option("--write", "/var/cache/app")`.
    pub fn option(&mut self, flag: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.options.push(OsString::from_iter([
            flag.as_ref(),
            "=".as_ref(),
            value.as_ref(),
        ]));
        self
    }

    /// Any other flag that takes none, such as `flag("--tty")`.
    pub fn flag(&mut self, flag: &str) -> &mut Self {
        self.options.push(flag.into());
        self
    }

    fn duration(&mut self, flag: &str, duration: Duration) -> &mut Self {
        self.option(
            flag,
            format!("{}.{:09}", duration.as_secs(), duration.subsec_nanos()),
        )
    }
}

/// Starting it.
impl Command {
    /// Runs it with `boundary exec`, in the live boundary that has this state folder.
    pub fn in_boundary(&mut self, state: impl AsRef<Path>) -> &mut Self {
        self.state = Some(state.as_ref().into());
        self
    }

    /// The `boundary` program to use. By default it is `BOUNDARY_BIN`, or the one beside this program or in `PATH`.
    pub fn runtime(&mut self, program: impl AsRef<Path>) -> &mut Self {
        self.runtime = Some(program.as_ref().into());
        self
    }

    /// Runs it to the end. Streams that were not set are inherited.
    pub fn run(&mut self) -> io::Result<Report> {
        self.spawn()?.wait()
    }

    /// Runs it to the end. Where they were not set, stdout and stderr are captured and stdin is empty.
    pub fn output(&mut self) -> io::Result<Output> {
        self.capture().spawn()?.wait_with_output()
    }

    pub(super) fn capture(&mut self) -> &mut Self {
        let defaults = [Stdio::null(), Stdio::piped(), Stdio::piped()];
        self.streams
            .iter_mut()
            .zip(defaults)
            .for_each(|(stream, default)| _ = stream.get_or_insert(default));
        self
    }

    /// Starts it. Streams that were not set are inherited.
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.start().map(Child::new)
    }

    pub(super) fn start(&mut self) -> io::Result<Session> {
        let has_flag = |flag: &str| {
            self.options
                .iter()
                .any(|option| option.as_encoded_bytes().starts_with(flag.as_bytes()))
        };
        if let Some(flag) = ["--report", "--stop-file"]
            .into_iter()
            .find(|flag| has_flag(flag))
        {
            let cure = format!(
                "{flag} is the library's own; use the report that is returned, and `Child::stop`"
            );
            return Err(io::Error::new(io::ErrorKind::InvalidInput, cure));
        }
        let mut launcher = process::Command::new(self.find_runtime()?);
        match &self.state {
            Some(state) => launcher.args(["exec", "--quiet", "--state"]).arg(state),
            None => launcher.args(["run", "--quiet"]),
        };
        launcher.args(
            self.directory
                .iter()
                .flat_map(|directory| ["--cwd".as_ref(), directory.as_os_str()]),
        );
        // The launcher plans a sandbox from its own environment and runs outside it, so that must stay the caller's.
        let is_confined = self.state.is_some() || has_flag("--sandbox") || has_flag("--policy");
        if self.clears_variables {
            launcher.env_clear();
        }
        for (name, value) in &self.variables {
            match value {
                None => launcher.env_remove(name),
                Some(value) if is_confined => launcher.arg(OsString::from_iter([
                    "--env=".as_ref(),
                    &**name,
                    "=".as_ref(),
                    value,
                ])),
                Some(value) => launcher.env(name, value),
            };
        }
        launcher.envs(
            std::env::var_os("HOME")
                .filter(|_| is_confined)
                .map(|home| ("HOME", home)),
        );
        let [stdin, stdout, stderr] =
            std::mem::take(&mut self.streams).map(|stream| stream.unwrap_or_else(Stdio::inherit));
        launcher
            .args(&self.options)
            .stdin(stdin)
            .stdout(stdout)
            .stderr(stderr);
        Session::start(launcher, &self.argv)
    }

    /// In our own `PATH`, whatever the command's is to be.
    fn find_runtime(&self) -> io::Result<PathBuf> {
        let beside = std::env::current_exe()
            .ok()
            .and_then(|program| Some(program.parent()?.to_owned()));
        let path = std::env::var_os("PATH").unwrap_or_default();
        let mut found = beside
            .into_iter()
            .chain(std::env::split_paths(&path))
            .map(|folder| folder.join("boundary"));
        let named = self
            .runtime
            .clone()
            .or_else(|| std::env::var_os("BOUNDARY_BIN").map(PathBuf::from));
        named
            .or_else(|| found.find(|program| program.is_file()))
            .ok_or_else(|| {
                let cure =
                    "the `boundary` program is not in PATH; install it, or name it in BOUNDARY_BIN";
                io::Error::new(io::ErrorKind::NotFound, cure)
            })
    }
}
