//! Finds out whether `RLIMIT_NPROC` would bind a command, by trying it in a child process.
//!
//! The kernel exempts the machine's root, under whatever number a user namespace shows it, and
//! holders of two capabilities in the machine's namespace. Neither can be told from inside.

use boundary_sys::error::{Step, StepError};
use boundary_sys::process::{self, Forked};
use rustix::io::{self, retry_on_intr};
use rustix::process::{Resource, Rlimit, Uid, WaitOptions, geteuid, setrlimit, waitpid};
use rustix::thread::{self, CapabilitySet, CapabilitySets};

const STEP: &str = "test the limit on processes";
const BOUND: u8 = 0;
const EXEMPT: u8 = 1;

/// Returns whether the rlimit binds a command that runs as `uid`.
pub(super) fn binds(uid: u32, is_sandboxed: bool) -> Result<bool, StepError> {
    match process::fork().step(STEP)? {
        Forked::Parent(child) => {
            let ended = retry_on_intr(|| waitpid(Some(child), WaitOptions::empty())).step(STEP)?;
            let status = ended.and_then(|(_, status)| status.exit_status());
            Ok(status == Some(BOUND.into()))
        }
        Forked::Child => {
            // If the user cannot be changed, the command will fail at that step and say so.
            let is_exempt = become_like_command(uid, is_sandboxed).is_ok() && can_fork();
            process::exit(if is_exempt { EXEMPT } else { BOUND })
        }
    }
}

/// Takes on the command's user and capabilities, and a limit that allows no further process.
fn become_like_command(uid: u32, is_sandboxed: bool) -> io::Result<()> {
    if uid != geteuid().as_raw() {
        let uid = Uid::from_raw(uid);
        thread::set_thread_res_uid(uid, uid, uid)?;
    }
    // Only ambient capabilities outlast `exec`, and a sandbox drops those too.
    let mut kept = CapabilitySet::empty();
    for capability in [CapabilitySet::SYS_ADMIN, CapabilitySet::SYS_RESOURCE] {
        if !is_sandboxed && thread::capability_is_in_ambient_set(capability) == Ok(true) {
            kept |= capability;
        }
    }
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: kept,
    };
    // If this is refused we keep too much, and so err towards reporting an exemption.
    let _ = thread::set_capabilities(None, sets);
    let none = Rlimit {
        current: Some(0),
        maximum: Some(0),
    };
    setrlimit(Resource::Nproc, none)
}

fn can_fork() -> bool {
    match process::fork() {
        Ok(Forked::Parent(child)) => {
            let _ = waitpid(Some(child), WaitOptions::empty());
            true
        }
        Ok(Forked::Child) => process::exit(0),
        Err(_) => false,
    }
}
