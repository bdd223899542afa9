//! Defines the builder, which turns its settings into a command line for the `boundary` program.

use std::collections::BTreeMap;
use std::ffi::{OsStr, OsString};
use std::io;
use std::net::SocketAddr;
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};
use std::time::Duration;

use boundary_report::{Containment, Report};
use boundary_sys::signal::Signal;

use super::launcher_process::LauncherProcess;
use super::program::find_program;
use super::state_path::StatePath;
use super::{Child, Output};

/// The launcher's variables with this prefix are the command's.
const VARIABLE_PREFIX: &str = "BOUNDARY_COMMAND_ENV_";

/// What a command may do with a [mount](Command::mount).
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum MountAccess {
    /// Its changes reach the host.
    Write,
    /// It can only read.
    Read,
    /// Its changes are thrown away, or kept by a workspace.
    Overlay,
}

/// A command to be run in a boundary, built like a [`std::process::Command`].
///
/// A command that fails, times out or cannot be started still gives `Ok`, with a [`Report`] that
/// says so. `Err` means that the `boundary` program was not found, or refused an option. If this
/// process dies, the tree is stopped.
#[derive(Debug)]
pub struct Command {
    argv: Vec<OsString>,
    options: Vec<OsString>,
    /// `None` removes a variable.
    variables: BTreeMap<OsString, Option<OsString>>,
    clears_variables: bool,
    directory: Option<PathBuf>,
    stdin: Option<Stdio>,
    stdout: Option<Stdio>,
    stderr: Option<Stdio>,
    pub(super) state: Option<StatePath>,
    runtime: Option<PathBuf>,
}

/// These methods work like those of [`std::process::Command`].
impl Command {
    /// Makes a command that runs this program, which is looked for in `PATH`.
    pub fn new(program: impl AsRef<OsStr>) -> Self {
        let mut command = Self::without_program();
        command.arg(program);
        command
    }

    /// Makes a command that runs an [image](Self::image)'s own entrypoint and command.
    pub fn of_image(image: impl AsRef<OsStr>) -> Self {
        let mut command = Self::without_program();
        command.image(image);
        command
    }

    fn without_program() -> Self {
        Self {
            argv: Vec::new(),
            options: Vec::new(),
            variables: BTreeMap::new(),
            clears_variables: false,
            directory: None,
            stdin: None,
            stdout: None,
            stderr: None,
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

    /// Sets a variable for the command alone.
    pub fn env(&mut self, name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> &mut Self {
        self.variables
            .insert(name.as_ref().into(), Some(value.as_ref().into()));
        self
    }

    /// Removes a variable.
    pub fn env_remove(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.variables.insert(name.as_ref().into(), None);
        self
    }

    /// Removes every variable, the inherited ones included.
    pub fn env_clear(&mut self) -> &mut Self {
        self.variables.clear();
        self.clears_variables = true;
        self
    }

    /// Sets the working directory.
    pub fn current_dir(&mut self, directory: impl AsRef<Path>) -> &mut Self {
        self.directory = Some(directory.as_ref().into());
        self
    }

    /// Sets stdin, for the next start.
    pub fn stdin(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stdin = Some(stream.into());
        self
    }

    /// Sets stdout, for the next start.
    pub fn stdout(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stdout = Some(stream.into());
        self
    }

    /// Sets stderr, for the next start.
    pub fn stderr(&mut self, stream: impl Into<Stdio>) -> &mut Self {
        self.stderr = Some(stream.into());
        self
    }
}

/// Each of these methods sets the flag of the same name.
impl Command {
    /// Stops the tree after this long. Zero is refused.
    pub fn timeout(&mut self, timeout: Duration) -> &mut Self {
        self.duration("--timeout", timeout)
    }

    /// Stops the tree after this long without output.
    pub fn idle_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.duration("--idle-timeout", timeout)
    }

    /// Stops the tree once it has done nothing for this long but wait for its input or terminal.
    pub fn input_timeout(&mut self, timeout: Duration) -> &mut Self {
        self.duration("--input-timeout", timeout)
    }

    /// Records in [`Report::denied`] what the sandbox or a limit refuses. Nothing is printed.
    pub fn explain(&mut self) -> &mut Self {
        self.flag("--explain")
    }

    /// Sets the time from the stop signal to KILL; 5 seconds by default.
    pub fn grace(&mut self, grace: Duration) -> &mut Self {
        self.duration("--grace", grace)
    }

    /// Sets the stop signal; TERM by default.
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

    /// Runs it in the sandbox. What that could not enforce is in [`Report::sandbox`], and not on
    /// stderr.
    pub fn sandbox(&mut self) -> &mut Self {
        self.flag("--sandbox")
    }

    /// Runs it in the sandbox, and keeps its writes from the host in the
    /// [`Workspace`](crate::Workspace) of this name. A name with a slash is a folder.
    pub fn workspace(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.option("--workspace", name)
    }

    /// Runs it in the sandbox, with the files, variables and user of an [imported](crate::Images)
    /// image, or of the archive or folder at a path.
    pub fn image(&mut self, image: impl AsRef<OsStr>) -> &mut Self {
        self.option("--image", image)
    }

    /// Shows a folder or file of the host at another path in the sandbox.
    pub fn mount(
        &mut self,
        host: impl AsRef<Path>,
        inside: impl AsRef<Path>,
        access: MountAccess,
    ) -> &mut Self {
        let access = match access {
            MountAccess::Write => "rw",
            MountAccess::Read => "ro",
            MountAccess::Overlay => "overlay",
        };
        let parts = [
            host.as_ref().as_os_str(),
            inside.as_ref().as_os_str(),
            access.as_ref(),
        ];
        self.option("--mount", parts.join(OsStr::new(":")))
    }

    /// Gives the sandbox the filtered network, which the next four methods imply. What it carried
    /// is in [`Report::network`].
    pub fn filtered_network(&mut self) -> &mut Self {
        self.option("--net", "filtered")
    }

    /// Lets the sandbox reach `HOST[:PORTS]`, by default on ports 80 and 443.
    pub fn allow_host(&mut self, rule: &str) -> &mut Self {
        self.option("--allow-host", rule)
    }

    /// Denies `HOST[:PORTS]` whatever is allowed, by default on all ports.
    pub fn deny_host(&mut self, rule: &str) -> &mut Self {
        self.option("--deny-host", rule)
    }

    /// Makes the sandbox's `port` reachable at this address of the host.
    pub fn publish(&mut self, address: SocketAddr, port: u16) -> &mut Self {
        self.option("--publish", format!("{address}:{port}"))
    }

    /// Makes `host_port` of the host's loopback appear as `port` on the sandbox's.
    pub fn host_port(&mut self, port: u16, host_port: u16) -> &mut Self {
        self.option("--host-port", format!("{port}:{host_port}"))
    }

    /// Adds any other flag that takes a value, such as `option("--write", "/var/cache/app")`.
    pub fn option(&mut self, flag: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.options.push(assignment(flag, value));
        self
    }

    /// Adds any other flag that takes none, such as `flag("--tty")`.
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

/// These methods start the command, or say where it starts.
impl Command {
    /// Runs it with `boundary exec`, in the live boundary that has this state folder.
    pub fn in_boundary(&mut self, state: impl AsRef<Path>) -> &mut Self {
        self.state = Some(StatePath::of_any(state.as_ref()));
        self
    }

    /// Sets the `boundary` program to use. By default it is `BOUNDARY_BIN`, or the one beside this
    /// program or in `PATH`.
    pub fn runtime(&mut self, program: impl AsRef<Path>) -> &mut Self {
        self.runtime = Some(program.as_ref().into());
        self
    }

    /// Runs it to the end. Streams that were not set are inherited.
    pub fn run(&mut self) -> io::Result<Report> {
        self.spawn()?.wait()
    }

    /// Runs it to the end. Where they were not set, stdout and stderr are captured and stdin is
    /// empty.
    pub fn output(&mut self) -> io::Result<Output> {
        self.capture_output().spawn()?.wait_with_output()
    }

    pub(super) fn capture_output(&mut self) -> &mut Self {
        self.stdin.get_or_insert_with(Stdio::null);
        self.stdout.get_or_insert_with(Stdio::piped);
        self.stderr.get_or_insert_with(Stdio::piped);
        self
    }

    /// Starts it. Streams that were not set are inherited.
    pub fn spawn(&mut self) -> io::Result<Child> {
        self.start().map(Child::new)
    }

    pub(super) fn start(&mut self) -> io::Result<LauncherProcess> {
        for flag in ["--report", "--stop-file"] {
            if self.has_flag(flag) {
                let message = format!(
                    "{flag} is the library's own; use the report that is returned, and \
                     `Child::stop`"
                );
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
        }
        let mut launcher = process::Command::new(find_program(self.runtime.as_deref())?);
        match &self.state {
            Some(state) => launcher
                .args(["exec", "--quiet", "--state"])
                .arg(state.checked()?),
            None => launcher.args(["run", "--quiet"]),
        };
        if let Some(directory) = &self.directory {
            launcher.arg("--cwd").arg(directory);
        }
        self.pass_variables(&mut launcher);
        launcher
            .args(&self.options)
            .stdin(self.stdin.take().unwrap_or_else(Stdio::inherit))
            .stdout(self.stdout.take().unwrap_or_else(Stdio::inherit))
            .stderr(self.stderr.take().unwrap_or_else(Stdio::inherit));
        LauncherProcess::start(launcher, &self.argv)
    }

    fn has_flag(&self, flag: &str) -> bool {
        self.options
            .iter()
            .any(|option| option.as_encoded_bytes().starts_with(flag.as_bytes()))
    }

    /// Passes the command's variables under a prefix. On the command line other users could read
    /// them, and under their own names they would configure the launcher and shape the sandbox.
    fn pass_variables(&self, launcher: &mut process::Command) {
        if self.clears_variables {
            launcher.arg("--clear-env");
        }
        if self.variables.values().any(Option::is_some) {
            launcher.arg(assignment("--env-prefix", VARIABLE_PREFIX));
            // Inherited variables with that prefix would become the command's too.
            for (name, _) in std::env::vars_os() {
                if name
                    .as_encoded_bytes()
                    .starts_with(VARIABLE_PREFIX.as_bytes())
                {
                    launcher.env_remove(name);
                }
            }
        }
        for (name, value) in &self.variables {
            if let Some(value) = value {
                launcher.env(
                    OsString::from_iter([VARIABLE_PREFIX.as_ref(), &**name]),
                    value,
                );
            } else if !name.is_empty() && !name.as_encoded_bytes().contains(&b'=') {
                launcher.arg(assignment("--unset-env", name));
            }
        }
    }
}

/// Returns `name=value`.
pub(super) fn assignment(name: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> OsString {
    OsString::from_iter([name.as_ref(), "=".as_ref(), value.as_ref()])
}
