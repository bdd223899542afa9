//! Starts a live boundary or finds one, and gives its commands, files, network and workspace.

use std::ffi::{OsStr, OsString};
use std::io::{self, Read, Write};
use std::path::{Path, PathBuf};
use std::process::{self, Stdio};

use boundary_report::{FAILED, Report};
use tempfile::TempDir;

use super::call::failure;
use super::command::assignment;
use super::program::{find_program, spawn_program};
use super::state_path::StatePath;
use super::{Command, Network, Workspace};
use crate::state::folder::StateFolder;
use crate::state::names;
use crate::transfer::HIGHEST_ERRNO;

/// The options of a new [`LiveBoundary`], which are the flags of `boundary hold`.
#[derive(Clone, Debug, Default)]
pub struct HoldOptions {
    flags: Vec<OsString>,
    name: Option<String>,
    is_detached: bool,
    runtime: Option<PathBuf>,
}

impl HoldOptions {
    /// Returns the options of a boundary that has no sandbox and no limits.
    pub fn new() -> Self {
        Self::default()
    }

    /// Gives it a name, under which `boundary list` shows it and [`LiveBoundary::attach`] finds it.
    pub fn name(&mut self, name: &str) -> &mut Self {
        self.name = Some(name.into());
        self
    }

    /// Lets it outlive its handle and this process. That takes a [name](Self::name).
    pub fn detach(&mut self) -> &mut Self {
        self.is_detached = true;
        self
    }

    /// Runs its commands in the sandbox.
    pub fn sandbox(&mut self) -> &mut Self {
        self.flags.push("--sandbox".into());
        self
    }

    /// Runs them in an image, as [`Command::image`] does.
    pub fn image(&mut self, image: impl AsRef<OsStr>) -> &mut Self {
        self.option("--image", image)
    }

    /// Keeps their writes in a workspace, as [`Command::workspace`] does.
    pub fn workspace(&mut self, name: impl AsRef<OsStr>) -> &mut Self {
        self.option("--workspace", name)
    }

    /// Lets them reach `HOST[:PORTS]`, as [`Command::allow_host`] does.
    pub fn allow_host(&mut self, rule: &str) -> &mut Self {
        self.option("--allow-host", rule)
    }

    /// Adds any other flag that takes a value, such as `option("--memory", "2G")`.
    pub fn option(&mut self, flag: &str, value: impl AsRef<OsStr>) -> &mut Self {
        self.flags.push(assignment(flag, value));
        self
    }

    /// Adds any other flag that takes none, such as `flag("--explain")`.
    pub fn flag(&mut self, flag: &str) -> &mut Self {
        self.flags.push(flag.into());
        self
    }

    /// Sets the `boundary` program to use, as [`Command::runtime`] does.
    pub fn runtime(&mut self, program: impl AsRef<Path>) -> &mut Self {
        self.runtime = Some(program.as_ref().into());
        self
    }

    /// Starts the boundary, and returns once it takes commands.
    pub fn hold(&self) -> io::Result<LiveBoundary> {
        let (state, temporary) = match &self.name {
            Some(name) => (state_of(name, true)?, None),
            None if self.is_detached => {
                let message = "nothing could reach a detached boundary without a name; give it one";
                return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
            }
            None => {
                let folder = TempDir::with_prefix("boundary-")?;
                (folder.path().to_owned(), Some(folder))
            }
        };
        let mut boundary = LiveBoundary {
            state: StatePath::of_any(&state),
            runtime: self.runtime.clone(),
            stops_when_dropped: false,
            _temporary: temporary,
        };
        let mut hold = boundary.command_for("hold")?;
        hold.args(["--detach", "--quiet"]).args(&self.flags);
        if !self.is_detached {
            hold.arg(format!("--stop-with-parent={}", process::id()));
        }
        finish(spawn_program(&mut hold)?)?;
        boundary.state = StatePath::of_current(&state);
        boundary.stops_when_dropped = !self.is_detached;
        Ok(boundary)
    }
}

/// A boundary that runs many commands, which share one sandbox and one set of limits.
///
/// Dropping the handle stops the boundary, unless it is detached or was attached to. Every method
/// blocks. Files are opened inside, with the rights of its commands.
///
/// ```no_run
/// let sandbox = boundary::HoldOptions::new().image("task").hold()?;
/// sandbox.write_file("/work/hello.sh", &b"echo hello"[..])?;
/// let output = sandbox.command("sh").arg("/work/hello.sh").output()?;
/// sandbox.download("/work", "results")?;
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Debug)]
pub struct LiveBoundary {
    state: StatePath,
    runtime: Option<PathBuf>,
    stops_when_dropped: bool,
    _temporary: Option<TempDir>,
}

impl LiveBoundary {
    /// Finds the boundary of this name, whoever started it. It fails unless that is live.
    pub fn attach(name: &str) -> io::Result<Self> {
        let state = state_of(name, false)?;
        let folder = StateFolder::open(&state).map_err(io::Error::other)?;
        if !folder.is_some_and(|folder| matches!(folder.connect(), Ok(Some(_)))) {
            let reason = crate::state::client::not_live(&state);
            return Err(io::Error::new(io::ErrorKind::NotFound, reason));
        }
        Ok(Self {
            state: StatePath::of_current(&state),
            runtime: None,
            stops_when_dropped: false,
            _temporary: None,
        })
    }

    /// Sets the `boundary` program to use, as [`Command::runtime`] does.
    pub fn runtime(&mut self, program: impl AsRef<Path>) -> &mut Self {
        self.runtime = Some(program.as_ref().into());
        self
    }

    /// Returns its state folder.
    pub fn state(&self) -> &Path {
        &self.state.path
    }

    /// Makes a command that will run in it.
    pub fn command(&self, program: impl AsRef<OsStr>) -> Command {
        let mut command = Command::new(program);
        command.state = Some(self.state.clone());
        if let Some(runtime) = &self.runtime {
            command.runtime(runtime);
        }
        command
    }

    /// Returns its filtered network.
    pub fn network(&self) -> Network {
        let state = self.state.clone();
        Network { state }
    }

    /// Returns its workspace, or fails if it has none.
    pub fn workspace(&self) -> io::Result<Workspace> {
        let folder = StateFolder::open(self.state.checked()?).map_err(io::Error::other)?;
        let Some(name) = folder.and_then(|folder| folder.workspace()) else {
            return Err(io::Error::new(
                io::ErrorKind::NotFound,
                "this boundary has no workspace",
            ));
        };
        let mut workspace = Workspace::new(name)?;
        if let Some(runtime) = &self.runtime {
            workspace = workspace.with_runtime(runtime);
        }
        Ok(workspace)
    }

    /// Writes the content of a file inside to `sink`, and returns its length.
    pub fn read_file(&self, path: impl AsRef<Path>, mut sink: impl Write) -> io::Result<u64> {
        let mut copy = self.command_for_copy(&["--raw"], &inside(path), "-".as_ref())?;
        let mut child = spawn_program(&mut copy)?;
        let copied = child
            .stdout
            .take()
            .map_or(Ok(0), |mut content| io::copy(&mut content, &mut sink));
        let finished = finish(child);
        copied.and_then(|length| finished.map(|()| length))
    }

    /// Makes all that `content` gives the content of a file inside. Missing folders are created.
    pub fn write_file(&self, path: impl AsRef<Path>, mut content: impl Read) -> io::Result<()> {
        let mut copy = self.command_for_copy(&["--raw"], "-".as_ref(), &inside(path))?;
        let mut child = spawn_program(copy.stdin(Stdio::piped()))?;
        let copied = child
            .stdin
            .take()
            .map_or(Ok(0), |mut file| io::copy(&mut content, &mut file));
        finish(child)?;
        copied.map(drop)
    }

    /// Copies a file or a folder of the host to a new path inside, or into a folder there.
    pub fn upload(&self, source: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
        let mut copy = self.command_for_copy(&[], &on_host(source), &inside(target))?;
        finish(spawn_program(&mut copy)?)
    }

    /// Does the same the other way. It writes nothing outside `target`, and at most 10 GiB.
    pub fn download(&self, source: impl AsRef<Path>, target: impl AsRef<Path>) -> io::Result<()> {
        let mut copy = self.command_for_copy(&[], &inside(source), &on_host(target))?;
        finish(spawn_program(&mut copy)?)
    }

    /// Does as [`download`](Self::download) does, with another limit in bytes.
    pub fn download_at_most(
        &self,
        source: impl AsRef<Path>,
        target: impl AsRef<Path>,
        max_size: u64,
    ) -> io::Result<()> {
        let limit = format!("--max-size={max_size}");
        let mut copy = self.command_for_copy(&[&limit], &inside(source), &on_host(target))?;
        finish(spawn_program(&mut copy)?)
    }

    /// Stops everything in it, and returns its report once it is gone.
    pub fn stop(mut self) -> io::Result<Report> {
        self.stops_when_dropped = false;
        self.request_stop()?;
        let output = spawn_program(self.command_for("wait")?.arg("--json"))?.wait_with_output()?;
        serde_json::from_slice(&output.stdout).map_err(|_| failure(&output))
    }

    fn request_stop(&self) -> io::Result<()> {
        finish(spawn_program(&mut self.command_for("stop")?)?)
    }

    fn command_for_copy(
        &self,
        flags: &[&str],
        source: &OsStr,
        target: &OsStr,
    ) -> io::Result<process::Command> {
        let mut copy = self.command_for("cp")?;
        copy.args(flags)
            .args(["--errno", "--"])
            .args([source, target]);
        Ok(copy)
    }

    fn command_for(&self, subcommand: &str) -> io::Result<process::Command> {
        let mut call = process::Command::new(find_program(self.runtime.as_deref())?);
        call.args([subcommand, "--state"])
            .arg(self.state.checked()?);
        call.stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Ok(call)
    }
}

impl Drop for LiveBoundary {
    fn drop(&mut self) {
        if self.stops_when_dropped {
            let _ = self.request_stop();
        }
    }
}

fn state_of(name: &str, creates_parent: bool) -> io::Result<PathBuf> {
    let invalid = |cure| {
        io::Error::new(
            io::ErrorKind::InvalidInput,
            format!("{name:?} is no name; {cure}"),
        )
    };
    let name = names::parse_name(name).map_err(invalid)?;
    Ok(names::private_names_folder(creates_parent)
        .map_err(io::Error::other)?
        .join(name))
}

fn inside(path: impl AsRef<Path>) -> OsString {
    OsString::from_iter([":".as_ref(), path.as_ref().as_os_str()])
}

/// A host's path must not read as `-`, or as a path inside.
fn on_host(path: impl AsRef<Path>) -> OsString {
    Path::new(".").join(path).into()
}

/// Waits for the program. An error of a file gets the kind that `std::fs` would give it.
fn finish(child: process::Child) -> io::Result<()> {
    let output = child.wait_with_output()?;
    match output.status.code().unwrap_or(FAILED.into()) {
        0 => Ok(()),
        number @ 1..=HIGHEST_ERRNO => Err(io::Error::new(
            io::Error::from_raw_os_error(number).kind(),
            failure(&output),
        )),
        _ => Err(failure(&output)),
    }
}
