//! Drives Docker and Podman, which share a command line.

use std::fs;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};
use rustix::process::{getegid, geteuid};

use super::{Driver, LABEL, PLATFORM_GRACE_SECONDS, RunInfo, Sandbox};
use crate::client::{Client, call};
use crate::deadline::Deadline;

const CGROUPS: &str = "/sys/fs/cgroup";

/// A container engine with this run's image imported.
pub struct Engine {
    program: &'static str,
    global_options: Vec<String>,
    run_options: Vec<String>,
    /// The run's id, which also names its image and any cgroup of its own.
    id: String,
}

impl Engine {
    pub fn docker(run: &RunInfo) -> Result<Self> {
        // The container runs as our user, so that we own the evidence and can remove it.
        let run_options = vec![format!(
            "--user={}:{}",
            geteuid().as_raw(),
            getegid().as_raw()
        )];
        Self {
            program: "docker",
            global_options: Vec::new(),
            run_options,
            id: run.id.into(),
        }
        .with_image(run)
    }

    /// Opens a Podman with storage of its own, which needs neither systemd nor overlayfs. It uses
    /// runc, because crun needs cgroup v2.
    pub fn podman(run: &RunInfo) -> Result<Self> {
        let words = |text: &str| text.split(' ').map(String::from).collect::<Vec<_>>();
        let mut global_options =
            words("--runtime=runc --storage-driver=vfs --cgroup-manager=cgroupfs");
        global_options.push("--events-backend=none".into());
        for folder in ["root", "runroot", "tmpdir", "network-config-dir"] {
            global_options.push(format!("--{folder}={}", run.scratch.join(folder).display()));
        }
        // Podman's default limits may be above our own, which it may not be able to raise.
        let mut run_options =
            words("--ulimit=nofile=1024:1024 --ulimit=nproc=1024:1024 --cgroups=no-conmon");
        if geteuid().is_root() {
            run_options.push(format!("--cgroup-parent=/{}", run.id));
        }
        Self {
            program: "podman",
            global_options,
            run_options,
            id: run.id.into(),
        }
        .with_image(run)
    }

    /// Checks that the engine answers, and imports the image.
    fn with_image(self, run: &RunInfo) -> Result<Self> {
        call(&mut self.client("version"), Deadline::generous()).with_context(|| {
            format!(
                "this driver needs a working {} on this machine",
                self.program
            )
        })?;
        let archive = run.scratch.join("image.tar");
        run.programs.image.write_archive(&archive);
        call(
            self.client("import").arg(archive).arg(self.image()),
            Deadline::uninterruptible(),
        )?;
        Ok(self)
    }

    fn image(&self) -> String {
        format!("localhost/{}", self.id)
    }

    fn client(&self, words: &str) -> Command {
        let mut command = Command::new(self.program);
        command.args(&self.global_options).args(words.split(' '));
        command
    }

    /// Returns one field of the container's state.
    fn inspect(&self, sandbox: &Sandbox, field: &str, deadline: Deadline) -> Result<String> {
        let format = format!("{{{{.State.{field}}}}}");
        let mut inspect = self.client("container inspect --format");
        let value = call(inspect.args([&format, &sandbox.name]), deadline)?;
        Ok(value.trim().into())
    }
}

impl Driver for Engine {
    fn create(&self, sandbox: &Sandbox) -> Result<()> {
        let Sandbox {
            name,
            folder,
            command,
            ..
        } = sandbox;
        let mut run = self.client("run --detach --pull=never --network=none");
        run.args(&self.run_options).args([
            format!("--name={name}"),
            format!("--label={LABEL}={}", self.id),
        ]);
        run.arg(format!("--volume={folder}:{folder}"))
            .arg(self.image())
            .args(command);
        call(&mut run, Deadline::uninterruptible()).map(drop)
    }

    fn exec(&self, sandbox: &Sandbox, command: &[String]) -> Command {
        let mut exec = self.client("exec");
        exec.arg(&sandbox.name).args(command);
        exec
    }

    fn delete(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<i32> {
        call(
            self.client(&format!("stop -t {PLATFORM_GRACE_SECONDS}"))
                .arg(&sandbox.name),
            deadline,
        )?;
        let status = self
            .inspect(sandbox, "ExitCode", deadline)?
            .parse()
            .context("the exit status is no number")?;
        call(self.client("rm").arg(&sandbox.name), deadline)?;
        Ok(status)
    }

    fn force_delete(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<()> {
        // Without `--time=0`, Podman grants a grace even to a forced removal.
        let words = if self.program == "podman" {
            "rm --force --time=0"
        } else {
            "rm --force"
        };
        let Err(error) = call(self.client(words).arg(&sandbox.name), deadline) else {
            return Ok(());
        };
        // The removal may have failed only because the container was gone already.
        if self.get(sandbox, deadline)? {
            Err(error)
        } else {
            Ok(())
        }
    }

    fn get(&self, sandbox: &Sandbox, deadline: Deadline) -> Result<bool> {
        let Err(error) = self.inspect(sandbox, "Status", deadline) else {
            return Ok(true);
        };
        // An engine that fails in any other way has not said that the container is gone.
        let message = error.to_string().to_lowercase();
        if message.contains("no such container") {
            Ok(false)
        } else {
            Err(error)
        }
    }

    fn list(&self, deadline: Deadline) -> Result<Vec<String>> {
        let mut list = self.client("ps --all --format={{.Names}}");
        list.arg(format!("--filter=label={LABEL}={}", self.id));
        let names = call(&mut list, deadline)?;
        Ok(names.lines().map(String::from).collect())
    }

    fn exit_details(&self, sandbox: &Sandbox) -> Result<Option<String>> {
        let deadline = Deadline::generous();
        if self.inspect(sandbox, "Running", deadline)? == "true" {
            return Ok(None);
        }
        let mut logs = Client::start(self.client("logs").arg(&sandbox.name))?;
        logs.finish(deadline)?;
        let status = self.inspect(sandbox, "ExitCode", deadline)?;
        Ok(Some(format!(
            "exit status {status}: {}{}",
            logs.stdout(),
            logs.stderr()
        )))
    }

    fn remove(&self, sandbox: &Sandbox) -> Result<()> {
        let deadline = Deadline::uninterruptible();
        if !self.get(sandbox, deadline)? {
            return Ok(());
        }
        // After a `stop` that was cut short, Podman 4.3's `rm --force` forgets the container and
        // leaves it running. The kill fails if the container has exited, which is just as good.
        let _ = call(self.client("kill").arg(&sandbox.name), deadline);
        self.force_delete(sandbox, deadline)
    }

    fn close(&self) -> Result<()> {
        let image = call(
            self.client("image rm").arg(self.image()),
            Deadline::uninterruptible(),
        );
        // Cgroup v1 has a hierarchy for each controller, and v2 has a single one.
        if let Ok(controllers) = fs::read_dir(CGROUPS) {
            for controller in controllers.flatten() {
                remove_cgroup(&controller.path().join(&self.id))?;
            }
        }
        remove_cgroup(&Path::new(CGROUPS).join(&self.id))?;
        image.map(drop)
    }
}

/// Removes a cgroup and those below it. A path that is not a folder is ignored.
fn remove_cgroup(group: &Path) -> Result<()> {
    let Ok(entries) = fs::read_dir(group) else {
        return Ok(());
    };
    for entry in entries.flatten() {
        remove_cgroup(&entry.path())?;
    }
    fs::remove_dir(group).with_context(|| format!("cannot remove the cgroup {}", group.display()))
}
