//! Landlock, for what mounts cannot refuse: writing through `/proc/self/fd` or to a FIFO, connecting to a socket, and
//! looking into the layers above.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::path::Path;

use boundary_sys::error::{Step, StepError};
use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{self, FileType, OFlags};
use rustix::io::Errno;

use boundary_sys::sandbox as sys;

/// The first version that can keep signals and abstract sockets inside.
pub const SCOPES: u32 = 6;
/// The first version that can refuse a Unix socket by its path.
pub const UNIX_SOCKETS: u32 = 9;

/// What is allowed only in the writable places. The kernel enforces as much of it as it knows.
fn governed() -> BitFlags<AccessFs> {
    (AccessFs::from_write(ABI::V3) | AccessFs::ResolveUnix) & !AccessFs::IoctlDev
}

/// For the boundary itself, so that all its commands share one scope and can still reach each other.
pub fn scope_self() -> Result<(), StepError> {
    rustix::thread::set_no_new_privs(true).step("give up new privileges")?;
    // Once any layer governs files, each layer that does not allow moving them between folders forbids it.
    let everywhere = open_places([Path::new("/")].into_iter()).into_iter();
    let rules =
        everywhere.map(|root| Ok::<_, RulesetError>(PathBeneath::new(root, AccessFs::Refer)));
    let ruleset = Ruleset::default()
        .scope(Scope::from_all(ABI::V6))
        .and_then(|it| it.handle_access(AccessFs::Refer));
    restrict(
        finish(
            ruleset
                .and_then(Ruleset::create)
                .and_then(|it| it.add_rules(rules)),
        )?
        .as_fd(),
    )
}

/// Before any command has run: one could put a link on the way to such a place, and so widen the rules of the next.
pub fn open_places<'a>(writable: impl Iterator<Item = &'a Path>) -> Vec<PathFd> {
    writable.filter_map(|path| PathFd::new(path).ok()).collect()
}

/// `descriptors` are the command's. It may open again those that it can write to, as `/dev/stdout` does.
pub fn ruleset<'a>(
    writable: &[PathFd],
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
) -> Result<OwnedFd, StepError> {
    let is_writable_file = |fd: &BorrowedFd<'_>| {
        let kind = fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
        matches!(kind, Ok(FileType::RegularFile | FileType::CharacterDevice))
            && fs::fcntl_getfl(fd).is_ok_and(|flags| flags & OFlags::RWMODE != OFlags::RDONLY)
    };
    let mut ruleset = Ruleset::default()
        .handle_access(governed())
        .and_then(Ruleset::create);
    for place in writable {
        ruleset = ruleset.and_then(|ruleset| ruleset.add_rule(PathBeneath::new(place, governed())));
    }
    if let Ok(ruleset) = &mut ruleset {
        // One that has no path, such as a memory file, takes no rule and needs none.
        let allow = |fd| {
            _ = (&mut *ruleset).add_rule(PathBeneath::new(
                fd,
                AccessFs::WriteFile | AccessFs::Truncate,
            ))
        };
        descriptors.filter(is_writable_file).for_each(allow);
    }
    finish(ruleset)
}

fn finish(ruleset: Result<RulesetCreated, RulesetError>) -> Result<OwnedFd, StepError> {
    let ruleset = ruleset.map_err(|error| Errno::from_raw_os_error(*landlock::Errno::from(error)));
    ruleset
        .and_then(|ruleset| Option::from(ruleset).ok_or(Errno::NOSYS))
        .step("make the Landlock rules")
}

pub fn restrict(ruleset: BorrowedFd<'_>) -> Result<(), StepError> {
    sys::landlock_restrict_self(ruleset).step("apply the Landlock rules")
}
