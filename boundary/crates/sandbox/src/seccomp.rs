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

use crate::denials::OBSERVED_CALLS;
use crate::helper::set_id::{Condition, FIRST_UNKNOWN_CALL, GUARDED_CALLS, OPAQUE_CALLS};
use crate::helper::{self, ID_CALLS};
use crate::machine_steps::USE_SECCOMP;
use crate::refused_calls;

const NUMBER_OFFSET: u32 = 0;
/// The low half of the first argument is here, on a machine that stores it first.
const ARGUMENTS_OFFSET: u32 = 16;
const LOAD: u32 = libc::BPF_LD | libc::BPF_W | libc::BPF_ABS;
const JUMP_IF_AT_LEAST: u32 = libc::BPF_JMP | libc::BPF_JGE | libc::BPF_K;
const JUMP_IF_EQUAL: u32 = libc::BPF_JMP | libc::BPF_JEQ | libc::BPF_K;
const JUMP_IF_ANY_BIT: u32 = libc::BPF_JMP | libc::BPF_JSET | libc::BPF_K;
const RETURN: u32 = libc::BPF_RET | libc::BPF_K;
const REFUSAL: u32 = libc::SECCOMP_RET_ERRNO | libc::EPERM as u32;
const UNIMPLEMENTED: u32 = libc::SECCOMP_RET_ERRNO | libc::ENOSYS as u32;

pub(crate) struct Filter {
    plain: BpfProgram,
    /// This one also passes some calls to a listener. It is empty if none needs to be.
    with_listener: Vec<libc::sock_filter>,
    /// This one passes on only the calls that can make a set-id file. It is empty if it has no use.
    with_set_id_listener: Vec<libc::sock_filter>,
}

/// What the filter does besides refusing calls.
#[derive(Clone, Copy)]
pub(crate) struct Extras {
    pub(crate) passes_renames_on: bool,
    pub(crate) id_changes: IdChanges,
    /// A listener does each call that can make a set-id file. Without one, they are all refused.
    pub(crate) guards_set_id: bool,
    /// A listener hears of each call that names a path, and of each that is refused.
    pub(crate) is_observed: bool,
}

/// What becomes of a call that changes a file's owner or a process's user.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum IdChanges {
    Unfiltered,
    /// The call succeeds, and does nothing.
    Pretended,
    /// A listener hears of each call that names another id than 0.
    PassedOn,
}

impl Filter {
    /// Compiles the filter, after checking that the kernel has seccomp.
    pub(crate) fn compile(extras: Extras) -> Result<Self, StepError> {
        sys::has_seccomp().step(USE_SECCOMP)?;
        let rules = compile_rules().map_err(|error| {
            StepError::because("make a seccomp filter for this architecture", error)
        })?;
        let mut program = unimplemented_calls().to_vec();
        program.extend(rules);
        if extras.id_changes == IdChanges::Pretended {
            program = extended(&program, pretend_id_changes());
        }
        let mut passed_on = Vec::new();
        let mut with_set_id_listener = Vec::new();
        if extras.guards_set_id {
            passed_on.extend(answer_set_id_calls(libc::SECCOMP_RET_USER_NOTIF));
        }
        if extras.guards_set_id || extras.is_observed {
            passed_on.extend(refuse_other_listeners());
        }
        // An observed command must not seem to have been denied nothing.
        if extras.guards_set_id && !extras.is_observed {
            with_set_id_listener = for_listener(&extended(&program, passed_on.clone()), false);
        }
        if extras.passes_renames_on {
            passed_on.extend(answer_calls(
                helper::rename_calls(),
                libc::SECCOMP_RET_USER_NOTIF,
            ));
        }
        if extras.id_changes == IdChanges::PassedOn {
            passed_on.extend(pass_id_changes_on());
        }
        if extras.is_observed {
            passed_on.extend(pass_observed_calls_on());
        }
        let mut with_listener = Vec::new();
        if !passed_on.is_empty() {
            with_listener = for_listener(&extended(&program, passed_on), extras.is_observed);
        }
        if extras.guards_set_id {
            program = extended(&program, answer_set_id_calls(REFUSAL));
        }
        Ok(Self {
            plain: program,
            with_listener,
            with_set_id_listener,
        })
    }

    /// Installs the filter that passes calls on. No-new-privileges must be set.
    pub(crate) fn apply_with_listener(&self) -> rustix::io::Result<Listener> {
        Listener::install(&self.with_listener)
    }

    /// Installs a filter that keeps packages installable where [`Self::apply_with_listener`] fails
    /// because the kernel is older than 5.19.
    pub(crate) fn apply_with_set_id_listener(&self) -> Option<Listener> {
        if self.with_set_id_listener.is_empty() {
            return None;
        }
        Listener::install_interruptible(&self.with_set_id_listener).ok()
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
    for &(call, _) in refused_calls::ALWAYS {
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
        instruction(RETURN, UNIMPLEMENTED, 0, 0),
    ]
}

/// Returns the program with more checks before its last instruction, which allows a call that no
/// rule names.
fn extended(program: &[sock_filter], checks: Vec<sock_filter>) -> BpfProgram {
    let (rules, allow) = program.split_at(program.len() - 1);
    [rules, &checks, allow].concat()
}

/// Returns the program in the form that a listener is installed with.
///
/// If it `hears_refusals`, the listener refuses those calls itself. They fail all the same if it dies.
fn for_listener(program: &[sock_filter], hears_refusals: bool) -> Vec<libc::sock_filter> {
    let mut converted = Vec::new();
    for &sock_filter {
        code,
        jt,
        jf,
        mut k,
    } in program
    {
        if hears_refusals && u32::from(code) == RETURN && k == REFUSAL {
            k = libc::SECCOMP_RET_USER_NOTIF;
        }
        converted.push(libc::sock_filter { code, jt, jf, k });
    }
    converted
}

/// Returns instructions that end each of these calls with `action`.
fn answer_calls(calls: impl IntoIterator<Item = libc::c_long>, action: u32) -> Vec<sock_filter> {
    let mut checks = vec![instruction(LOAD, NUMBER_OFFSET, 0, 0)];
    for call in calls {
        checks.push(instruction(JUMP_IF_EQUAL, call as u32, 0, 1));
        checks.push(instruction(RETURN, action, 0, 0));
    }
    checks
}

fn pretend_id_changes() -> Vec<sock_filter> {
    let calls = ID_CALLS.iter().map(|(call, _)| *call);
    // The error number 0 means success.
    answer_calls(calls.chain([libc::SYS_setgroups]), libc::SECCOMP_RET_ERRNO)
}

fn pass_id_changes_on() -> Vec<sock_filter> {
    const UNCHANGED: u32 = u32::MAX;
    let mut checks = Vec::new();
    for (call, positions) in ID_CALLS {
        checks.push(instruction(LOAD, NUMBER_OFFSET, 0, 0));
        checks.push(instruction(
            JUMP_IF_EQUAL,
            *call as u32,
            0,
            4 * positions.len() as u8,
        ));
        for position in *positions {
            checks.extend([
                instruction(LOAD, ARGUMENTS_OFFSET + 8 * position, 0, 0),
                instruction(JUMP_IF_EQUAL, 0, 2, 0),
                instruction(JUMP_IF_EQUAL, UNCHANGED, 1, 0),
                instruction(RETURN, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
            ]);
        }
    }
    checks
}

/// Returns instructions that end with `action` each call that can make a set-id file.
fn answer_set_id_calls(action: u32) -> Vec<sock_filter> {
    let mut checks = answer_calls(OPAQUE_CALLS, UNIMPLEMENTED);
    checks.push(instruction(JUMP_IF_AT_LEAST, FIRST_UNKNOWN_CALL, 0, 1));
    checks.push(instruction(RETURN, UNIMPLEMENTED, 0, 0));
    for call in GUARDED_CALLS {
        // This is built from its end, because a test that fails skips all that follows it.
        let mut rest = vec![instruction(RETURN, action, 0, 0)];
        for condition in call.conditions() {
            rest = [test_argument(condition, rest.len() as u8), rest].concat();
        }
        let (number, skipped) = (call.number as u32, rest.len() as u8);
        checks.push(instruction(LOAD, NUMBER_OFFSET, 0, 0));
        checks.push(instruction(JUMP_IF_EQUAL, number, 0, skipped));
        checks.extend(rest);
    }
    checks
}

/// Returns instructions that skip this many further ones unless the condition holds.
fn test_argument(condition: Condition, skipped: u8) -> Vec<sock_filter> {
    let load = |position: usize| instruction(LOAD, ARGUMENTS_OFFSET + 8 * position as u32, 0, 0);
    match condition {
        Condition::HasAnyBit(position, bits) => vec![
            load(position),
            instruction(JUMP_IF_ANY_BIT, bits, 0, skipped),
        ],
        Condition::IsEither(position, [first, second]) => vec![
            load(position),
            instruction(JUMP_IF_EQUAL, first, 1, 0),
            instruction(JUMP_IF_EQUAL, second, 0, skipped),
        ],
    }
}

/// If our listener died, a listener of the command's own could let a refused call through.
fn refuse_other_listeners() -> [sock_filter; 5] {
    let is_busy = libc::SECCOMP_RET_ERRNO | libc::EBUSY as u32;
    let new_listener = libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as u32;
    answer_flag(libc::SYS_seccomp, 1, new_listener, is_busy)
}

fn pass_observed_calls_on() -> Vec<sock_filter> {
    let mut checks = Vec::new();
    // With this flag, these two calls ask about a file that is open already.
    let (empty_path, allow) = (libc::AT_EMPTY_PATH as u32, libc::SECCOMP_RET_ALLOW);
    checks.extend(answer_flag(libc::SYS_newfstatat, 3, empty_path, allow));
    checks.extend(answer_flag(libc::SYS_statx, 2, empty_path, allow));
    // Of the calls of `sigaction`, only those for CHLD are wanted.
    checks.extend([
        instruction(LOAD, NUMBER_OFFSET, 0, 0),
        instruction(JUMP_IF_EQUAL, libc::SYS_rt_sigaction as u32, 0, 3),
        instruction(LOAD, ARGUMENTS_OFFSET, 0, 0),
        instruction(JUMP_IF_EQUAL, libc::SIGCHLD as u32, 0, 1),
        instruction(RETURN, libc::SECCOMP_RET_USER_NOTIF, 0, 0),
    ]);
    let calls = OBSERVED_CALLS.iter().map(|(call, _)| *call);
    checks.extend(answer_calls(calls, libc::SECCOMP_RET_USER_NOTIF));
    checks
}

/// Returns instructions that end a call with `action` if its argument at `position` has the flag.
fn answer_flag(call: libc::c_long, position: u32, flag: u32, action: u32) -> [sock_filter; 5] {
    [
        instruction(LOAD, NUMBER_OFFSET, 0, 0),
        instruction(JUMP_IF_EQUAL, call as u32, 0, 3),
        instruction(LOAD, ARGUMENTS_OFFSET + 8 * position, 0, 0),
        instruction(JUMP_IF_ANY_BIT, flag, 0, 1),
        instruction(RETURN, action, 0, 0),
    ]
}

fn instruction(code: u32, operand: u32, skip_if_true: u8, skip_if_false: u8) -> sock_filter {
    sock_filter {
        code: code as u16,
        k: operand,
        jt: skip_if_true,
        jf: skip_if_false,
    }
}
