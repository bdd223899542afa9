//! Lists the system calls that are observed, and where each has its arguments.

use boundary_sys::seccomp_listener::Call;

use self::Form::{Access, Address, At, Open, OpenHow, Privileged, Rename};

/// What a call wants of a path.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Intent {
    /// It only asks whether the file is there, or what it is.
    Look,
    Read,
    /// It only asks whether it could change the file.
    TestWriting,
    Change,
    ChangeOrCreate,
    /// It makes a new name, and fails if that exists.
    Create,
    /// It makes a name, or replaces it.
    Replace,
    Remove,
    /// It connects to a Unix socket.
    Connect,
}

/// The position of the descriptor from which a path starts, if there is one, and that of the path.
pub(super) type PathArguments = (Option<usize>, usize);
const FIRST: PathArguments = (None, 0);
pub(super) const FIRST_TWO: PathArguments = (Some(0), 1);

/// Says where a call has its arguments. A number is a position among them.
#[derive(Clone, Copy)]
pub(crate) enum Form {
    At(PathArguments, Intent),
    /// The flags of `open` are here.
    Open(PathArguments, usize),
    /// The third argument points to the flags.
    OpenHow,
    /// The mode of `access` is here.
    Access(PathArguments, usize),
    Rename(PathArguments, PathArguments),
    /// The second argument points to a socket's address.
    Address,
    /// The call of this name needs a capability that no command has.
    Privileged(&'static str),
}

pub(crate) const OBSERVED_CALLS: &[(libc::c_long, Form)] = &[
    (libc::SYS_openat, Open(FIRST_TWO, 2)),
    (libc::SYS_openat2, OpenHow),
    (libc::SYS_newfstatat, At(FIRST_TWO, Intent::Look)),
    (libc::SYS_statx, At(FIRST_TWO, Intent::Look)),
    (libc::SYS_readlinkat, At(FIRST_TWO, Intent::Look)),
    (libc::SYS_faccessat, Access(FIRST_TWO, 2)),
    (libc::SYS_faccessat2, Access(FIRST_TWO, 2)),
    (libc::SYS_chdir, At(FIRST, Intent::Read)),
    (libc::SYS_execve, At(FIRST, Intent::Read)),
    (libc::SYS_mkdirat, At(FIRST_TWO, Intent::Create)),
    (libc::SYS_mknodat, At(FIRST_TWO, Intent::Create)),
    (libc::SYS_symlinkat, At((Some(1), 2), Intent::Create)),
    (libc::SYS_linkat, At((Some(2), 3), Intent::Create)),
    (libc::SYS_unlinkat, At(FIRST_TWO, Intent::Remove)),
    (libc::SYS_fchmodat, At(FIRST_TWO, Intent::Change)),
    (libc::SYS_utimensat, At(FIRST_TWO, Intent::Change)),
    (libc::SYS_truncate, At(FIRST, Intent::Change)),
    (libc::SYS_renameat2, Rename(FIRST_TWO, (Some(2), 3))),
    #[cfg(any(target_arch = "x86_64", target_arch = "aarch64"))]
    (libc::SYS_renameat, Rename(FIRST_TWO, (Some(2), 3))),
    (libc::SYS_connect, Address),
    (libc::SYS_mount, Privileged("mount")),
    (libc::SYS_umount2, Privileged("umount2")),
    (libc::SYS_fsopen, Privileged("fsopen")),
    (libc::SYS_pivot_root, Privileged("pivot_root")),
    (libc::SYS_sethostname, Privileged("sethostname")),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_open, Open(FIRST, 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_creat, At(FIRST, Intent::ChangeOrCreate)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_stat, At(FIRST, Intent::Look)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_lstat, At(FIRST, Intent::Look)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_readlink, At(FIRST, Intent::Look)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_access, Access(FIRST, 1)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_mkdir, At(FIRST, Intent::Create)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_symlink, At((None, 1), Intent::Create)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_link, At((None, 1), Intent::Create)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_unlink, At(FIRST, Intent::Remove)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rmdir, At(FIRST, Intent::Remove)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_chmod, At(FIRST, Intent::Change)),
    #[cfg(target_arch = "x86_64")]
    (libc::SYS_rename, Rename(FIRST, (None, 1))),
];

pub(super) fn form_of(call: &Call) -> Option<Form> {
    let (_, form) = OBSERVED_CALLS
        .iter()
        .find(|(number, _)| *number == call.number)?;
    Some(*form)
}

pub(crate) fn is_observed(call: &Call) -> bool {
    form_of(call).is_some() || call.number == libc::SYS_rt_sigaction
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::refused_calls;

    /// The helper lets an observed call proceed, so one that was on both lists would get through.
    #[test]
    fn no_observed_call_is_one_that_the_filter_refuses() {
        for (number, _) in OBSERVED_CALLS {
            assert_eq!(refused_calls::name_of(*number), None);
        }
    }
}
