//! The namespaces in which a test runs.
//!
//! The test keeps the capabilities to mount, trace and make namespaces; the programs it starts inherit none
//! that their user would not have.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsFd;
use std::os::unix::fs::chown;
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::sync::LazyLock;

use rustix::fs::{Mode, OFlags};
use rustix::mount::{MountFlags, MountPropagationFlags, mount, mount_bind_recursive, mount_change};
use rustix::process::{
    Gid, Signal, Uid, getegid, geteuid, getpid, set_parent_process_death_signal, setsid,
};
use rustix::thread::{self, CapabilitySet, LinkNameSpaceType, UnshareFlags};

use crate::binaries::BINARIES;
use crate::{User, sys};

const NOBODY: u32 = 65534;

/// A command that runs `program` as PID 1 of a new PID namespace.
pub fn command(program: &Path) -> Command {
    // Only a child enters the namespace, so a shell stays outside to fork it.
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#""$@"; exit"#, "sh"])
        .arg(program)
        .stdin(Stdio::null());
    let identity = (!geteuid().is_root()).then(Identity::current);
    sys::before_exec(&mut command, move || {
        if let Some(identity) = &identity {
            identity.enter_user_namespace()?;
        }
        sys::unshare(UnshareFlags::NEWPID)?;
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    });
    command
}

/// Why tests cannot be isolated here, if they cannot. A late refusal to mount `/proc` fails them instead.
pub fn refusal() -> Option<&'static io::Error> {
    static TRIAL: LazyLock<io::Result<()>> =
        LazyLock::new(|| command(Path::new(":")).status().map(drop));
    TRIAL.as_ref().err()
}

/// The first steps of a test inside its namespace: a `/proc`, a scratch folder and the right user.
pub fn enter_scratch_folder(scratch: &Path, user: User) -> io::Result<()> {
    assert!(
        getpid().is_init(),
        "a test signals freely, so it must be PID 1 of its own namespace"
    );
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // A PID namespace does not contain `kill 0`.
    setsid()?;
    sys::stop_ignoring_signals();
    mount_own_proc()?;

    mount(
        "scratch",
        scratch,
        "tmpfs",
        MountFlags::empty(),
        c"mode=755",
    )?;
    fs::create_dir(scratch.join("bin"))?;
    fs::create_dir(scratch.join("work"))?;
    for binary in BINARIES {
        // The build folder may be out of an ordinary user's reach.
        let mount_point = scratch.join("bin").join(binary.name);
        File::create(&mount_point)?;
        mount_bind_recursive(binary.path(), mount_point)?;
    }
    if user == User::Ordinary && geteuid().is_root() {
        chown(scratch.join("work"), Some(NOBODY), Some(NOBODY))?;
        become_nobody()?;
    }

    let mut sets = thread::capabilities(None)?;
    sets.effective = sets.permitted;
    sets.inheritable = CapabilitySet::empty();
    Ok(thread::set_capabilities(None, sets)?)
}

/// Spawns the command as PID 1 of a further namespace, as a container runtime would.
pub fn spawn_as_init(command: &mut Command) -> io::Result<Child> {
    sys::before_exec(command, mount_own_proc);
    let own = File::open("/proc/self/ns/pid")?;
    sys::unshare(UnshareFlags::NEWPID)?;
    let child = command.spawn();
    thread::move_into_link_name_space(own.as_fd(), Some(LinkNameSpaceType::ProcessID))?;
    child
}

fn mount_own_proc() -> io::Result<()> {
    sys::unshare(UnshareFlags::NEWNS)?;
    mount_change(
        c"/",
        MountPropagationFlags::PRIVATE | MountPropagationFlags::REC,
    )?;
    Ok(mount(
        c"proc",
        c"/proc",
        c"proc",
        MountFlags::NOSUID | MountFlags::NODEV | MountFlags::NOEXEC,
        None,
    )?)
}

/// Changes this thread only, and with it all that the test starts.
fn become_nobody() -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    // A change of user clears it.
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Maps that keep a user's own ids, formatted early because a forked child must not allocate.
struct Identity {
    uid_map: String,
    gid_map: String,
}

impl Identity {
    fn current() -> Self {
        let map = |id| format!("{id} {id} 1");
        Self {
            uid_map: map(geteuid().as_raw()),
            gid_map: map(getegid().as_raw()),
        }
    }

    fn enter_user_namespace(&self) -> io::Result<()> {
        sys::unshare(UnshareFlags::NEWUSER)?;
        for (path, text) in [
            (c"/proc/self/setgroups", "deny"),
            (c"/proc/self/uid_map", &self.uid_map),
            (c"/proc/self/gid_map", &self.gid_map),
        ] {
            rustix::io::write(
                rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?,
                text.as_bytes(),
            )?;
        }

        // Only ambient capabilities outlast the `exec` of a user other than root.
        let mut sets = thread::capabilities(None)?;
        sets.inheritable = CapabilitySet::SYS_ADMIN | CapabilitySet::SYS_PTRACE;
        thread::set_capabilities(None, sets)?;
        for capability in sets.inheritable {
            thread::configure_capability_in_ambient_set(capability, true)?;
        }
        Ok(())
    }
}
