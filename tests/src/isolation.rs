//! Sets up the namespaces in which a test runs.
//!
//! The test keeps the capabilities to mount, trace, and make namespaces and networks; the programs
//! it starts inherit none that their user would not have.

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

/// Returns a command that runs `program` as PID 1 of a new PID namespace.
pub(crate) fn command(program: &Path) -> Command {
    // Only a child enters the namespace, so a shell stays outside to fork it.
    let mut command = Command::new("/bin/sh");
    command
        .args(["-c", r#""$@"; exit"#, "sh"])
        .arg(program)
        .stdin(Stdio::null());
    let id_maps = if geteuid().is_root() {
        None
    } else {
        Some(IdMaps::current())
    };
    sys::before_exec(&mut command, move || {
        if let Some(id_maps) = &id_maps {
            id_maps.enter_user_namespace()?;
        }
        sys::unshare(UnshareFlags::NEWPID)?;
        Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
    });
    command
}

/// Returns the error that keeps this machine from isolating tests, if there is one. The probe does
/// not mount `/proc`, so a refusal of that fails the tests instead of skipping them.
pub(crate) fn unavailable_reason() -> Option<&'static io::Error> {
    // `:` is the shell's command that does nothing, so only the namespaces can fail.
    static PROBE: LazyLock<io::Result<()>> =
        LazyLock::new(|| command(Path::new(":")).status().map(drop));
    PROBE.as_ref().err()
}

/// Mounts `/proc` and the scratch folder, and switches to the user. A test calls this first inside
/// its PID namespace.
pub(crate) fn set_up_inside_namespace(scratch: &Path, user: User) -> io::Result<()> {
    assert!(
        getpid().is_init(),
        "a test signals freely, so it must be PID 1 of its own namespace"
    );
    set_parent_process_death_signal(Some(Signal::KILL))?;
    // `kill 0` would reach a process group that extends outside the PID namespace.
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
pub(crate) fn spawn_as_init(command: &mut Command) -> io::Result<Child> {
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

/// Switches this thread to `nobody`, and with it every program that the test starts.
fn become_nobody() -> io::Result<()> {
    let (uid, gid) = (Uid::from_raw(NOBODY), Gid::from_raw(NOBODY));
    thread::set_keep_capabilities(true)?;
    thread::set_thread_groups(&[])?;
    thread::set_thread_res_gid(gid, gid, gid)?;
    thread::set_thread_res_uid(uid, uid, uid)?;
    // A change of user clears the parent-death signal.
    Ok(set_parent_process_death_signal(Some(Signal::KILL))?)
}

/// Id maps that keep a user's own ids. They are formatted before the fork, because a forked child
/// must not allocate.
struct IdMaps {
    uid_map: String,
    gid_map: String,
}

impl IdMaps {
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
            let file = rustix::fs::open(path, OFlags::WRONLY, Mode::empty())?;
            rustix::io::write(file, text.as_bytes())?;
        }

        // Only ambient capabilities outlast the `exec` of a user other than root.
        let mut sets = thread::capabilities(None)?;
        sets.inheritable = CapabilitySet::SYS_ADMIN
            | CapabilitySet::SYS_PTRACE
            | CapabilitySet::NET_ADMIN
            | CapabilitySet::NET_BIND_SERVICE;
        thread::set_capabilities(None, sets)?;
        for capability in sets.inheritable {
            thread::configure_capability_in_ambient_set(capability, true)?;
        }
        Ok(())
    }
}
