//! Starts and stops the programs that are measured.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::mount::{MountFlags, UnmountFlags};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// The closest equivalent of `boundary run` that can be assembled from the peers.
pub const STACK: &str = "timeout -k 5 60 unshare -pf --mount-proc --kill-child tini -g --";
/// A script that prints a line to say that it is ready, and then waits.
pub const SLEEPER: &str = "echo; exec sleep 600";

/// The benchmark's temporary folder, and its copy of `boundary`.
pub struct Bench {
    pub program: PathBuf,
    pub folder: TempDir,
}

/// A wrapper whose script has said that it is ready.
pub struct Running(Child);

impl Bench {
    /// Sets up the folder. The caller must have its own mount namespace.
    pub fn new(program: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        for name in ["work", "memory", "home/.cargo", "home/.rustup"] {
            std::fs::create_dir_all(folder.path().join(name)).unwrap();
        }
        // A sandbox also exposes the toolchains in the account's home, which bubblewrap is not
        // asked to do, so root's home is pointed at ours. The mount stays in the benchmark's
        // namespace.
        let passwd = folder.path().join("passwd");
        std::fs::write(
            &passwd,
            format!("root:x:0:0::{}/home:/bin/sh\n", folder.path().display()),
        )
        .unwrap();
        rustix::mount::mount_bind(passwd, "/etc/passwd").unwrap();
        rustix::mount::mount(
            "tmpfs",
            folder.path().join("memory"),
            "tmpfs",
            MountFlags::empty(),
            None,
        )
        .unwrap();
        // A copy behaves like an installed program, and is safe from a build that runs meanwhile.
        let copy = folder.path().join("boundary");
        std::fs::copy(program, &copy).unwrap();
        Self {
            program: copy,
            folder,
        }
    }

    /// Builds a command from words that are split at spaces. In them, `boundary` stands for our
    /// program and `@` for the benchmark's folder.
    pub fn command(&self, words: &str) -> Command {
        let folder = self.folder.path();
        let words = words.replace('@', folder.to_str().unwrap());
        let mut words = words.split_whitespace().map(|word| {
            if word == "boundary" {
                self.program.clone()
            } else {
                word.into()
            }
        });
        let first = words.next().unwrap();
        let found = ["/usr/bin", "/usr/local/bin"]
            .map(|folder| Path::new(folder).join(&first))
            .into_iter()
            .find(|path| path.exists());
        let mut command =
            Command::new(found.unwrap_or_else(|| panic!("{first:?} is not installed")));
        // The environment names no locale, which would slow the peers down.
        command
            .args(words)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", folder.join("home"));
        command
            .current_dir(folder.join("work"))
            .stdin(Stdio::null())
            .stdout(Stdio::null());
        command
    }

    /// Returns a function that times the command from its spawn until it is reaped.
    pub fn timed(&self, words: &str) -> Box<dyn FnMut() -> Duration> {
        timed(self.command(words))
    }

    /// Starts the script under the wrapper, and waits until the script has written a line.
    pub fn start(&self, wrapper: &str, script: &str) -> Running {
        let mut command = self.command(wrapper);
        let mut child = command
            .args(["sh", "-c", script])
            .stdout(Stdio::piped())
            .process_group(0)
            .spawn()
            .unwrap();
        child.stdout.as_mut().unwrap().read_exact(&mut [0]).unwrap();
        Running(child)
    }
}

impl Drop for Bench {
    fn drop(&mut self) {
        let _ = rustix::mount::unmount(self.folder.path().join("memory"), UnmountFlags::DETACH);
    }
}

/// Does what [`Bench::timed`] does, for a command that is already built.
pub fn timed(mut command: Command) -> Box<dyn FnMut() -> Duration> {
    Box::new(move || {
        let began = Instant::now();
        assert!(command.status().unwrap().success(), "{command:?} failed");
        began.elapsed()
    })
}

/// Sends TERM to every wrapper, and then waits until all are gone.
pub fn stop_all(instances: Vec<Running>) {
    for instance in &instances {
        instance.terminate();
    }
    for instance in instances {
        instance.await_gone();
    }
}

impl Running {
    /// Sends TERM to the wrapper.
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
    }

    /// Waits until nothing holds the output pipe and the wrapper is reaped.
    fn await_gone(mut self) {
        let mut stdout = self.0.stdout.take().unwrap();
        stdout.read_to_end(&mut Vec::new()).unwrap();
        self.0.wait().unwrap();
    }

    /// Lets the tree settle for `settle_time`, and then returns the time from the stop request
    /// until everything is gone.
    pub fn time_stop(self, settle_time: Duration, request: impl FnOnce(&Self)) -> Duration {
        std::thread::sleep(settle_time);
        let began = Instant::now();
        request(&self);
        self.await_gone();
        began.elapsed()
    }
}
