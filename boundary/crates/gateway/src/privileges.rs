//! Gives up every right that the gateway does not need, because it parses what the sandbox sends.

use std::collections::BTreeMap;
use std::path::Path;

use boundary_sys::error::{Step, StepError};
use landlock::{
    ABI, Access, AccessFs, Ruleset, RulesetAttr, RulesetCreatedAttr, RulesetError,
    path_beneath_rules,
};
use rustix::process::{DumpableBehavior, set_dumpable_behavior};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule,
};

use crate::resolver::HOST_FILES;

/// The gateway can start no process, send no signal and change no file by its name.
const ALLOWED_CALLS: &[libc::c_long] = &[
    // Sockets, pipes and files that are open.
    libc::SYS_accept4,
    libc::SYS_bind,
    libc::SYS_close,
    libc::SYS_connect,
    libc::SYS_fcntl,
    libc::SYS_fstat,
    libc::SYS_ftruncate,
    libc::SYS_getpeername,
    libc::SYS_getsockname,
    libc::SYS_getsockopt,
    libc::SYS_listen,
    libc::SYS_lseek,
    libc::SYS_pwrite64,
    libc::SYS_pwritev2,
    libc::SYS_read,
    libc::SYS_recvfrom,
    libc::SYS_recvmsg,
    libc::SYS_sendmsg,
    libc::SYS_sendto,
    libc::SYS_setsockopt,
    libc::SYS_shutdown,
    libc::SYS_splice,
    libc::SYS_statx,
    libc::SYS_write,
    libc::SYS_writev,
    // Waiting.
    libc::SYS_clock_gettime,
    libc::SYS_epoll_ctl,
    libc::SYS_epoll_pwait,
    #[cfg(target_arch = "x86_64")]
    libc::SYS_epoll_wait,
    libc::SYS_futex,
    libc::SYS_ppoll,
    libc::SYS_restart_syscall,
    libc::SYS_sched_yield,
    // Memory, signals and ending.
    libc::SYS_brk,
    libc::SYS_exit,
    libc::SYS_exit_group,
    libc::SYS_getpid,
    libc::SYS_getrandom,
    libc::SYS_madvise,
    libc::SYS_mmap,
    libc::SYS_mprotect,
    libc::SYS_mremap,
    libc::SYS_munmap,
    libc::SYS_rt_sigprocmask,
    libc::SYS_rt_sigreturn,
];

/// Lets this thread, and those that it starts, read only the folders of the resolver's files. It
/// takes whole folders, because a host replaces those files when its network changes.
pub(crate) fn restrict_files() -> Result<(), StepError> {
    apply_landlock().map_err(|error| StepError::because("restrict the gateway's files", error))
}

fn apply_landlock() -> Result<(), RulesetError> {
    let mut folders = Vec::new();
    for file in HOST_FILES {
        let real_path = Path::new(file).canonicalize().unwrap_or(file.into());
        folders.extend(real_path.parent().map(Path::to_owned));
    }
    Ruleset::default()
        .handle_access(AccessFs::from_all(ABI::V3))?
        .create()?
        .add_rules(path_beneath_rules(folders, AccessFs::ReadFile))?
        .restrict_self()?;
    Ok(())
}

/// Drops this thread's capabilities. Root needs one to publish a port below 1024.
pub(crate) fn drop_capabilities(keeps_low_ports: bool) -> Result<(), StepError> {
    const STEP: &str = "drop the gateway's capabilities";
    let mut kept = CapabilitySet::empty();
    if keeps_low_ports {
        kept = capabilities(None).step(STEP)?.permitted & CapabilitySet::NET_BIND_SERVICE;
    }
    let sets = CapabilitySets {
        effective: kept,
        permitted: kept,
        inheritable: CapabilitySet::empty(),
    };
    set_capabilities(None, sets).step(STEP)
}

/// Restricts the system calls of every thread, and keeps other processes out of our memory.
pub(crate) fn restrict_calls() -> Result<(), StepError> {
    const STEP: &str = "restrict the gateway's system calls";
    set_dumpable_behavior(DumpableBehavior::NotDumpable).step(STEP)?;
    // The sandbox itself refuses such a kernel, or reports that it has no seccomp.
    if boundary_sys::sandbox::has_seccomp().is_err() {
        return Ok(());
    }
    let program = compile_filter().map_err(|error| StepError::because(STEP, error))?;
    seccompiler::apply_filter_all_threads(&program).map_err(|error| StepError::because(STEP, error))
}

fn compile_filter() -> Result<BpfProgram, BackendError> {
    let argument_is = |index, comparison, value: i32| {
        let condition =
            SeccompCondition::new(index, SeccompCmpArgLen::Dword, comparison, value as u64)?;
        SeccompRule::new(vec![condition])
    };
    let mut rules: BTreeMap<_, _> = ALLOWED_CALLS.iter().map(|&call| (call, vec![])).collect();
    // A Unix socket could reach a container engine or the session's bus.
    let ip_sockets = vec![
        argument_is(0, SeccompCmpOp::Eq, libc::AF_INET)?,
        argument_is(0, SeccompCmpOp::Eq, libc::AF_INET6)?,
    ];
    rules.insert(libc::SYS_socket, ip_sockets);
    let writing = (libc::O_ACCMODE | libc::O_CREAT | libc::O_TRUNC) as u64;
    let only_reading = argument_is(2, SeccompCmpOp::MaskedEq(writing), libc::O_RDONLY)?;
    rules.insert(libc::SYS_openat, vec![only_reading]);
    let interface_index = argument_is(1, SeccompCmpOp::Eq, libc::SIOCGIFINDEX as i32)?;
    rules.insert(libc::SYS_ioctl, vec![interface_index]);

    let otherwise = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, otherwise, SeccompAction::Allow, architecture)?.try_into()
}
