//! Starting the programs that are measured.

use std::io::Read;
use std::os::unix::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rustix::mount::{MountFlags, UnmountFlags};
use rustix::process::{Pid, Signal, kill_process};
use tempfile::TempDir;

/// The best that can be assembled from the peers.
pub const STACK: &str = "timeout -k 5 60 unshare -pf --mount-proc --kill-child tini -g --";
/// Says that it is ready, and waits.
pub const SLEEPER: &str = "echo; exec sleep 600";

pub struct Bench {
    pub program: PathBuf,
    pub folder: TempDir,
}

pub struct Running(Child);

impl Bench {
    pub fn new(program: &Path) -> Self {
        let folder = tempfile::tempdir().unwrap();
        ["work", "memory", "home/.cargo", "home/.rustup"]
            .iter()
            .for_each(|name| std::fs::create_dir_all(folder.path().join(name)).unwrap());
        // A sandbox also shows the toolchains in the account's home, which the peer is not asked to. The mount is in
        // the benchmark's own namespace.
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
        // A copy, like an installed program, and safe from a build that runs meanwhile.
        let copy = folder.path().join("boundary");
        std::fs::copy(program, &copy).unwrap();
        Self {
            program: copy,
            folder,
        }
    }

    /// The words are split at spaces. In them `boundary` is our program, and `@` the benchmark's folder.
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
        // With no locale to load, the peers are at their best.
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

    /// From the spawn to the reaped exit.
    pub fn timed(&self, words: &str) -> Box<dyn FnMut() -> Duration> {
        let mut command = self.command(words);
        Box::new(move || {
            let began = Instant::now();
            assert!(command.status().unwrap().success(), "{command:?} failed");
            began.elapsed()
        })
    }

    /// Returns once the script has written a line.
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

impl Running {
    pub fn terminate(&self) {
        kill_process(Pid::from_child(&self.0), Signal::TERM).unwrap();
    }

    /// Until nothing holds the pipe, and the wrapper is reaped.
    pub fn await_gone(mut self) {
        self.0
            .stdout
            .take()
            .unwrap()
            .read_to_end(&mut Vec::new())
            .unwrap();
        self.0.wait().unwrap();
    }

    /// From the request to all gone, once the tree has come to rest.
    pub fn time_stop(self, rest: Duration, request: impl FnOnce(&Self)) -> Duration {
        std::thread::sleep(rest);
        let began = Instant::now();
        request(&self);
        self.await_gone();
        began.elapsed()
    }
}
