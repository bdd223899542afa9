//! Lists the system calls that can give privileges to a file, and where each has its arguments.

use boundary_sys::seccomp_listener::Call;

use self::Action::{ChangeMode, Create, MakeNode, Open, SetAttribute};
use self::Target::{At, AtWithFlags, Descriptor, Link, Path};

const SET_ID_BITS: u32 = libc::S_ISUID | libc::S_ISGID;
/// `O_TMPFILE` includes `O_DIRECTORY`, which creates nothing.
const CREATING_FLAGS: u32 = (libc::O_CREAT | (libc::O_TMPFILE & !libc::O_DIRECTORY)) as u32;
/// The kernel takes a file's capabilities only in these sizes. A filter cannot read their name.
const CAPABILITY_SIZES: [u32; 2] = [20, 24];

/// Calls this new have the same number on every architecture, and `libc` lacks it for some.
const SYS_FCHMODAT2: libc::c_long = 452;

/// This is `setxattrat` of Linux 6.13, which keeps its size in memory. It and all later calls seem
/// to be missing, so that a new way to set a mode is closed before we know of it.
pub(crate) const FIRST_UNKNOWN_CALL: u32 = 463;

/// These also seem to be missing, because they keep a mode where no filter can read it. A command
/// cannot create a ring, but may inherit one.
pub(crate) const OPAQUE_CALLS: [libc::c_long; 2] = [libc::SYS_openat2, libc::SYS_io_uring_enter];

/// How a call names its file. The arguments for that come first.
#[derive(Clone, Copy)]
pub(super) enum Target {
    Descriptor,
    Path,
    /// A link at the end of the path is not followed.
    Link,
    /// The path starts from a descriptor.
    At,
    /// The fourth argument also has `AT_` flags.
    AtWithFlags,
}

/// What a call does. Each names the arguments that follow the target's.
#[derive(Clone, Copy)]
pub(super) enum Action {
    /// The mode.
    ChangeMode,
    /// The flags and the mode.
    Open,
    /// The mode. Only x86-64 has such a call.
    #[cfg_attr(not(target_arch = "x86_64"), allow(dead_code))]
    Create,
    /// The mode and the device.
    MakeNode,
    /// The name, the value, its size and the flags.
    SetAttribute,
}

pub(crate) struct GuardedCall {
    pub(crate) number: libc::c_long,
    pub(super) target: Target,
    pub(super) action: Action,
}

pub(crate) const GUARDED_CALLS: &[GuardedCall] = &[
    guarded(libc::SYS_fchmod, Descriptor, ChangeMode),
    guarded(libc::SYS_fchmodat, At, ChangeMode),
    guarded(SYS_FCHMODAT2, AtWithFlags, ChangeMode),
    guarded(libc::SYS_openat, At, Open),
    guarded(libc::SYS_mknodat, At, MakeNode),
    guarded(libc::SYS_setxattr, Path, SetAttribute),
    guarded(libc::SYS_lsetxattr, Link, SetAttribute),
    guarded(libc::SYS_fsetxattr, Descriptor, SetAttribute),
    #[cfg(target_arch = "x86_64")]
    guarded(libc::SYS_chmod, Path, ChangeMode),
    #[cfg(target_arch = "x86_64")]
    guarded(libc::SYS_open, Path, Open),
    #[cfg(target_arch = "x86_64")]
    guarded(libc::SYS_creat, Path, Create),
    #[cfg(target_arch = "x86_64")]
    guarded(libc::SYS_mknod, Path, MakeNode),
];

const fn guarded(number: libc::c_long, target: Target, action: Action) -> GuardedCall {
    GuardedCall {
        number,
        target,
        action,
    }
}

/// A test of the low 32 bits of the argument at a position.
#[derive(Clone, Copy)]
pub(crate) enum Condition {
    HasAnyBit(usize, u32),
    IsEither(usize, [u32; 2]),
}

impl GuardedCall {
    pub(super) fn of(call: &Call) -> Option<&'static Self> {
        GUARDED_CALLS.iter().find(|it| it.number == call.number)
    }

    /// Returns the position of the action's first argument.
    pub(super) fn first_position(&self) -> usize {
        match self.target {
            Descriptor | Path | Link => 1,
            At | AtWithFlags => 2,
        }
    }

    /// The call can give privileges only if all of these hold. The filter and the helper both go by
    /// them, so they cannot disagree.
    pub(crate) fn conditions(&self) -> impl Iterator<Item = Condition> + use<> {
        let first = self.first_position();
        let (condition, second) = match self.action {
            ChangeMode | Create | MakeNode => (Condition::HasAnyBit(first, SET_ID_BITS), None),
            Open => (
                Condition::HasAnyBit(first, CREATING_FLAGS),
                Some(Condition::HasAnyBit(first + 1, SET_ID_BITS)),
            ),
            SetAttribute => (Condition::IsEither(first + 2, CAPABILITY_SIZES), None),
        };
        std::iter::once(condition).chain(second)
    }
}

pub(crate) fn is_guarded(call: &Call) -> bool {
    let argument = |position: usize| call.arguments[position] as u32;
    let holds = |condition| match condition {
        Condition::HasAnyBit(position, bits) => argument(position) & bits != 0,
        Condition::IsEither(position, values) => values.contains(&argument(position)),
    };
    GuardedCall::of(call).is_some_and(|guarded| guarded.conditions().all(holds))
}
