//! The system-call filter: it refuses what reaches past the namespaces, and what a build has no use for.

use boundary_sys::error::{Step, StepError};
use rustix::io::Errno;
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpArgLen, SeccompCmpOp, SeccompCondition,
    SeccompFilter, SeccompRule, sock_filter,
};

/// Calls that take a capability are not here: the command has none, and cannot make a user namespace to get any.
const REFUSED: &[libc::c_long] = &[
    // The keyrings are shared with the caller.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // Large parts of the kernel that need no privilege, and have a history.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // It makes system calls that no filter sees.
    libc::SYS_io_uring_setup,
    libc::SYS_setns,
    libc::SYS_syslog,
];

pub struct Filter(BpfProgram);

impl Filter {
    pub fn compile() -> Result<Self, StepError> {
        let program = rules()
            .map_err(|_| Errno::NOSYS)
            .step("make a seccomp filter for this architecture")?;
        Ok(Self(unknown_calls().into_iter().chain(program).collect()))
    }

    /// Sets no-new-privileges too.
    pub fn apply(&self) -> Result<(), StepError> {
        let applied =
            seccompiler::apply_filter(&self.0).map_err(|_| std::io::Error::last_os_error());
        applied.step("install the seccomp filter")
    }
}

/// The program kills a process that calls through a foreign ABI, whose numbers mean other things.
fn rules() -> Result<BpfProgram, BackendError> {
    use SeccompCmpArgLen::{Dword, Qword};
    let when = |argument, test, value| {
        SeccompRule::new(vec![SeccompCondition::new(argument, Dword, test, value)?])
    };
    let new_user = || {
        when(
            0,
            SeccompCmpOp::MaskedEq(libc::CLONE_NEWUSER as u64),
            libc::CLONE_NEWUSER as u64,
        )
    };
    let typing = [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD]
        .map(|request| when(1, SeccompCmpOp::Eq, request as _));
    let sets_anothers = vec![
        SeccompCondition::new(0, Dword, SeccompCmpOp::Ne, 0)?,
        SeccompCondition::new(2, Qword, SeccompCmpOp::Ne, 0)?,
    ];
    let by_argument = [
        (libc::SYS_clone, vec![new_user()?]),
        (libc::SYS_unshare, vec![new_user()?]),
        (
            libc::SYS_ioctl,
            typing.into_iter().collect::<Result<_, _>>()?,
        ),
        // A virtual machine's link to its host belongs to no network namespace.
        (
            libc::SYS_socket,
            vec![when(0, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?],
        ),
        // A supervisor without descriptors could not find its tree.
        (libc::SYS_prlimit64, vec![SeccompRule::new(sets_anothers)?]),
    ];
    let rules = REFUSED
        .iter()
        .map(|&call| (call, Vec::new()))
        .chain(by_argument)
        .collect();
    let refusal = SeccompAction::Errno(libc::EPERM as u32);
    SeccompFilter::new(
        rules,
        SeccompAction::Allow,
        refusal,
        std::env::consts::ARCH.try_into()?,
    )?
    .try_into()
}

/// Denies that two kinds of call exist: `clone3`, whose flags a filter cannot read, so that libraries use `clone`; and
/// those of the x32 ABI, which shares its architecture's mark and differs by one bit of the number.
fn unknown_calls() -> [sock_filter; 4] {
    const X32_BIT: u32 = 0x4000_0000;
    let instruction = |code: u32, k, jt, jf| sock_filter {
        code: code as u16,
        jt,
        jf,
        k,
    };
    [
        instruction(libc::BPF_LD | libc::BPF_W | libc::BPF_ABS, 0, 0, 0),
        instruction(libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K, X32_BIT, 1, 0),
        instruction(
            libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K,
            libc::SYS_clone3 as u32,
            0,
            1,
        ),
        instruction(
            libc::BPF_RET | libc::BPF_K,
            libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32,
            0,
            0,
        ),
    ]
}
