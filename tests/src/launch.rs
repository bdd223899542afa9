//! Builds a command line and starts it.

use std::ffi::{OsStr, OsString};
use std::path::PathBuf;
use std::process::{Command, Stdio};

use crate::{Outcome, Run, TestContext, isolation};

/// Where a command starts.
pub(crate) enum Placement {
    /// The command is an ordinary child of the test.
    Child,
    /// The command is PID 1 of a further PID namespace.
    Init,
}

/// A command that has not started yet. It starts in the test's working folder, with only `PATH` in
/// its environment and with its output captured.
#[must_use]
pub struct Launch<'ctx> {
    ctx: &'ctx TestContext,
    placement: Placement,
    folder: PathBuf,
    argv: Vec<OsString>,
    environment: Vec<(OsString, OsString)>,
}

impl<'ctx> Launch<'ctx> {
    pub(crate) fn new(ctx: &'ctx TestContext, placement: Placement) -> Self {
        Self {
            ctx,
            placement,
            folder: ctx.folder(),
            argv: Vec::new(),
            environment: vec![("PATH".into(), ctx.search_path().clone())],
        }
    }

    /// Appends arguments without splitting them.
    pub fn args(mut self, arguments: impl IntoIterator<Item: AsRef<OsStr>>) -> Self {
        for argument in arguments {
            self.argv.push(argument.as_ref().into());
        }
        self
    }

    /// Sets an environment variable.
    pub fn env(mut self, key: impl AsRef<OsStr>, value: impl AsRef<OsStr>) -> Self {
        self.environment
            .push((key.as_ref().into(), value.as_ref().into()));
        self
    }

    /// Starts the command in this subfolder of the working folder.
    pub fn in_folder(mut self, name: &str) -> Self {
        self.folder = self.ctx.path(name);
        self
    }

    /// Puts a caller in front, which gets the command line so far as its last arguments.
    pub fn called_by(self, words: &str) -> Self {
        self.prepend(words.split_whitespace())
    }

    /// Has a shell run the script, in which `"$@"` is the command line so far.
    pub fn called_by_sh(self, script: &str) -> Self {
        self.prepend(["/bin/sh", "-c", script, "sh"])
    }

    /// Applies a shell's redirections, such as `2>log 0<&-`.
    pub fn redirect(self, redirections: &str) -> Self {
        self.called_by_sh(&format!(r#"exec "$@" {redirections}"#))
    }

    fn prepend<'a>(mut self, words: impl IntoIterator<Item = &'a str>) -> Self {
        self.argv.splice(..0, words.into_iter().map(OsString::from));
        self
    }

    /// Starts the command without waiting for it.
    pub fn start(self) -> Run<'ctx> {
        self.ctx
            .transcript
            .replace(format!("command: {:?}\n", self.argv));
        let mut command = Command::new(&self.argv[0]);
        command
            .args(&self.argv[1..])
            .env_clear()
            .envs(self.environment)
            .current_dir(self.folder);
        command
            .stdin(Stdio::null())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped());
        Run::start(self.ctx, || match self.placement {
            Placement::Child => command.spawn(),
            Placement::Init => isolation::spawn_as_init(&mut command),
        })
    }

    /// Starts the command and waits until each of these workloads is ready.
    #[track_caller]
    pub fn start_until_ready(self, workloads: &[&str]) -> Run<'ctx> {
        let ctx = self.ctx;
        let run = self.start();
        for workload in workloads {
            ctx.await_ready(workload);
        }
        run
    }

    /// Starts the command and lets it [finish](Run::finish).
    #[track_caller]
    pub fn finish(self) -> Outcome {
        self.start().finish()
    }
}
