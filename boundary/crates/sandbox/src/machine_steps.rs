//! Names the steps of the set-up whose success depends on the machine alone, and on no option.

use boundary_sys::error::StepError;

pub(crate) const CREATE_NETWORK: &str = "create a network namespace";
pub(crate) const BRING_UP_LOOPBACK: &str = "bring up the loopback";
pub(crate) const CREATE_IPC: &str = "create an IPC namespace";
pub(crate) const CREATE_UTS: &str = "create a UTS namespace";
pub(crate) const MAKE_READ_ONLY: &str = "make the files read-only (it takes Linux 5.12)";
pub(crate) const USE_SECCOMP: &str = "use seccomp";
pub(crate) const USE_LANDLOCK: &str =
    "use Landlock (it takes Linux 5.13, with landlock among its lsm=)";
pub(crate) const BLOCK_UNIX_SOCKETS: &str = "block every host Unix socket";

/// Returns whether every sandbox on this machine would fail at the same step.
pub fn fails_every_sandbox(error: &StepError) -> bool {
    let steps = [
        CREATE_NETWORK,
        BRING_UP_LOOPBACK,
        CREATE_IPC,
        CREATE_UTS,
        MAKE_READ_ONLY,
        USE_SECCOMP,
        USE_LANDLOCK,
        BLOCK_UNIX_SOCKETS,
    ];
    steps.contains(&&*error.step)
}
