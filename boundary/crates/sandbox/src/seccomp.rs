//! The system-call filter. It refuses calls that reach past the namespaces or that no build needs.

use std::collections::BTreeMap;

use boundary_sys::error::{Step, StepError};
use boundary_sys::sandbox as sys;
use boundary_sys::seccomp_listener::Listener;
use seccompiler::SeccompCmpArgLen::{Dword, Qword};
use seccompiler::{
    BackendError, BpfProgram, SeccompAction, SeccompCmpOp, SeccompCondition, SeccompFilter,
    SeccompRule, sock_filter,
};

use crate::renames;

/// The calls that are refused whatever their arguments.
///
/// Calls that need a capability are not listed: the command has none, and it cannot create a user
/// namespace to get any.
const REFUSED_CALLS: &[libc::c_long] = &[
    // The keyrings are shared with the caller.
    libc::SYS_add_key,
    libc::SYS_keyctl,
    libc::SYS_request_key,
    // These large parts of the kernel need no privilege, and have a history of vulnerabilities.
    libc::SYS_bpf,
    libc::SYS_perf_event_open,
    libc::SYS_userfaultfd,
    // An io_uring performs operations that no filter sees.
    libc::SYS_io_uring_setup,
    // These reach other namespaces and the kernel's log.
    libc::SYS_setns,
    libc::SYS_syslog,
];

const NUMBER_OFFSET: u32 = 0;
const LOAD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
const JUMP_IF_AT_LEAST: u32 = libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K;
const JUMP_IF_EQUAL: u32 = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
const RETURN: u32 = libc::BPF_RET | libc::BPF_K;

pub(crate) struct Filter {
    plain: BpfProgram,
    /// This one also passes each rename to a listener.
    with_renames: Vec<libc::sock_filter>,
}

impl Filter {
    /// Compiles the filter, after checking that the kernel has seccomp.
    pub(crate) fn compile() -> Result<Self, StepError> {
        sys::has_seccomp().step("use seccomp")?;
        let rules = compile_rules().map_err(|error| {
            StepError::because("make a seccomp filter for this architecture", error)
        })?;
        let mut program = unimplemented_calls().to_vec();
        program.extend(rules);
        Ok(Self {
            with_renames: pass_renames_on(&program),
            plain: program,
        })
    }

    /// Installs the filter that passes renames on. No-new-privileges must be set.
    pub(crate) fn apply_with_listener(&self) -> rustix::io::Result<Listener> {
        Listener::install(&self.with_renames)
    }

    /// Installs the filter in this process, and sets no-new-privileges.
    pub(crate) fn apply(&self) -> Result<(), StepError> {
        const STEP: &str = "install the seccomp filter";
        match seccompiler::apply_filter(&self.plain) {
            Ok(()) => Ok(()),
            Err(seccompiler::Error::Prctl(error) | seccompiler::Error::Seccomp(error)) => {
                Err(error).step(STEP)
            }
            // This arm allocates, which is not allowed after `vfork`, but only an empty program or
            // a request to filter other threads leads here.
            Err(error) => Err(StepError::because(STEP, error)),
        }
    }
}

/// Compiles the rules that fail a call with `EPERM`.
///
/// The program also kills a process that calls through a foreign ABI, whose numbers mean other
/// calls.
fn compile_rules() -> Result<BpfProgram, BackendError> {
    // A call is refused if any of its rules matches, or if it is listed with no rule.
    let mut rules = BTreeMap::new();
    for &call in REFUSED_CALLS {
        rules.insert(call, Vec::new());
    }

    let new_user = libc::CLONE_NEWUSER as u64;
    for call in [libc::SYS_clone, libc::SYS_unshare] {
        let creates_user_namespace = argument_rule(0, SeccompCmpOp::MaskedEq(new_user), new_user)?;
        rules.insert(call, vec![creates_user_namespace]);
    }

    // These requests can inject input into the caller's terminal, or change how it is handled.
    let mut terminal_requests = Vec::new();
    for request in [libc::TIOCSTI, libc::TIOCLINUX, libc::TIOCSETD] {
        terminal_requests.push(argument_rule(1, SeccompCmpOp::Eq, request as _)?);
    }
    rules.insert(libc::SYS_ioctl, terminal_requests);

    // A virtual machine's link to its host belongs to no network namespace.
    let is_vsock = argument_rule(0, SeccompCmpOp::Eq, libc::AF_VSOCK as u64)?;
    rules.insert(libc::SYS_socket, vec![is_vsock]);

    // A command could lower its supervisor's limit on descriptors, and the supervisor could then
    // not find its tree.
    let names_a_pid = SeccompCondition::new(0, Dword, SeccompCmpOp::Ne, 0)?;
    let sets_a_limit = SeccompCondition::new(2, Qword, SeccompCmpOp::Ne, 0)?;
    let limits_another_process = SeccompRule::new(vec![names_a_pid, sets_a_limit])?;
    rules.insert(libc::SYS_prlimit64, vec![limits_another_process]);

    let on_match = SeccompAction::Errno(libc::EPERM as u32);
    let architecture = std::env::consts::ARCH.try_into()?;
    SeccompFilter::new(rules, SeccompAction::Allow, on_match, architecture)?.try_into()
}

/// Returns a rule that compares the low 32 bits of one argument with `value`.
fn argument_rule(
    index: u8,
    comparison: SeccompCmpOp,
    value: u64,
) -> Result<SeccompRule, BackendError> {
    let condition = SeccompCondition::new(index, Dword, comparison, value)?;
    SeccompRule::new(vec![condition])
}

/// Returns instructions that fail two kinds of call with `ENOSYS`, and pass the others on.
///
/// One is `clone3`, whose flags a filter cannot read; libraries then fall back to `clone`. The
/// other is every call of the x32 ABI, which reports the same architecture as x86-64 and differs
/// by one bit of the call's number.
fn unimplemented_calls() -> [sock_filter; 4] {
    const X32_BIT: u32 = 0x4000_0000;
    [
        instruction(LOAD, NUMBER_OFFSET, 0, 0),
        instruction(JUMP_IF_AT_LEAST, X32_BIT, 1, 0),
        instruction(JUMP_IF_EQUAL, libc::SYS_clone3 as u32, 0, 1),
        instruction(RETURN, libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32, 0, 0),
    ]
}

/// Returns the program with a check for renames in place of its last instruction, which allows a
/// call that no rule names.
fn pass_renames_on(program: &[sock_filter]) -> Vec<libc::sock_filter> {
    let mut extended = program[..program.len() - 1].to_vec();
    extended.push(instruction(LOAD, NUMBER_OFFSET, 0, 0));
    for call in renames::calls() {
        extended.push(instruction(JUMP_IF_EQUAL, call as u32, 0, 1));
        extended.push(instruction(RETURN, libc::SECCOMP_RET_USER_NOTIF, 0, 0));
    }
    extended.push(instruction(RETURN, libc::SECCOMP_RET_ALLOW, 0, 0));
    let convert = |sock_filter { code, jt, jf, k }| libc::sock_filter { code, jt, jf, k };
    extended.into_iter().map(convert).collect()
}

fn instruction(code: u32, operand: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        k: operand,
        jt: skip_if_true,
        jf: skip_if_false,
    }
}
