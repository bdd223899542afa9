//! The Landlock rules, which refuse what mounts cannot: writing through `/proc/self/fd` or to a
//! FIFO, connecting to a socket, and inspecting the processes above the command.

use std::error::Error;
use std::io;
use std::os::fd::{AsFd, BorrowedFd, OwnedFd};

use boundary_sys::error::{Step, StepError};
use boundary_sys::sandbox as sys;
use landlock::{
    ABI, Access, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetError, Scope,
};
use rustix::fs::{self, FileType, OFlags};
use rustix::io::Errno;

use crate::layout::{Layout, View};

/// The first version that can keep signals and abstract sockets inside the sandbox.
pub(crate) const ABI_WITH_SCOPES: u32 = 6;
/// The first version that can refuse a Unix socket by its path.
pub(crate) const ABI_WITH_UNIX_SOCKETS: u32 = 9;

const CREATE_STEP: &str = "make the Landlock rules";

/// The paths below which a command may write.
///
/// They are opened before any command has run. A command could otherwise put a link on the way to
/// one of them, and so widen the rules of the next command.
#[derive(Default)]
pub(crate) struct WritablePaths {
    paths: Vec<PathFd>,
    /// If this is set, a program runs only from below it. That rules out `/proc/self/exe`, whose
    /// file on the host a command could reach through the process that runs it.
    own_root: Option<PathFd>,
}

impl WritablePaths {
    /// Opens the writable entries of a layout that has been mounted.
    pub(crate) fn open(layout: &Layout) -> Self {
        if layout.image.is_some() {
            return Self {
                paths: Vec::from_iter(PathFd::new("/")),
                own_root: None,
            };
        }
        Self::open_matching(layout, |view| {
            is_writable_on_host(view) || matches!(view, View::Overlay(_) | View::PrivateTmpfs)
        })
    }

    /// Opens the writable entries of a layout that could not be mounted. This leaves out the homes
    /// and the overlays, whose paths then lead to the real folders.
    pub(crate) fn open_without_mounts(layout: &Layout) -> Self {
        Self::open_matching(layout, is_writable_on_host)
    }

    /// Lets no program run from outside the present root, which must not be the host's.
    pub(crate) fn keep_programs_in_root(&mut self) -> Result<(), StepError> {
        let root = PathFd::new("/")
            .map_err(|error| StepError::because("keep programs inside the root", error))?;
        self.own_root = Some(root);
        Ok(())
    }

    /// Adds `/proc`, in which mounts guard all but the processes' own folders.
    pub(crate) fn add_proc(&mut self) {
        self.paths.extend(PathFd::new("/proc"));
    }

    fn open_matching(layout: &Layout, is_writable: fn(&View) -> bool) -> Self {
        let paths = layout
            .entries()
            .iter()
            .filter(|entry| is_writable(&entry.view))
            .filter_map(|entry| PathFd::new(&entry.path).ok())
            .collect();
        Self {
            paths,
            own_root: None,
        }
    }
}

/// Returns whether a command may write to such an entry even if its path leads to the host's file.
fn is_writable_on_host(view: &View) -> bool {
    matches!(
        view,
        View::Writable | View::Device | View::SharedTmpfs | View::Devpts
    )
}

/// Returns the rights that a command has only in the writable paths. The kernel enforces as many
/// of them as it knows.
fn write_access() -> BitFlags<AccessFs> {
    (AccessFs::from_write(ABI::V3) | AccessFs::ResolveUnix) & !AccessFs::IoctlDev
}

/// Keeps the signals and abstract sockets of this process and its descendants among themselves.
///
/// The boundary calls this, so that all its commands share one scope and can reach each other.
pub(crate) fn scope_self() -> Result<(), StepError> {
    rustix::thread::set_no_new_privs(true).step("give up new privileges")?;
    let ruleset = into_descriptor(scope_rules())?;
    restrict_self(ruleset.as_fd())
}

fn scope_rules() -> Result<RulesetCreated, RulesetError> {
    let mut ruleset = Ruleset::default()
        .scope(Scope::from_all(ABI::V6))?
        .handle_access(AccessFs::Refer)?
        .create()?;
    // Once any ruleset of a process handles files, each of its rulesets forbids moving a file
    // between folders unless it allows that explicitly.
    if let Ok(root) = PathFd::new("/") {
        ruleset = ruleset.add_rule(PathBeneath::new(root, AccessFs::Refer))?;
    }
    Ok(ruleset)
}

/// Creates the ruleset for one command, which inherits `descriptors`.
///
/// The command may reopen the files that it inherits for writing, as `/dev/stdout` does.
pub(crate) fn command_ruleset<'a>(
    writable: &WritablePaths,
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
) -> Result<OwnedFd, StepError> {
    into_descriptor(command_rules(writable, descriptors))
}

fn command_rules<'a>(
    writable: &WritablePaths,
    descriptors: impl Iterator<Item = BorrowedFd<'a>>,
) -> Result<RulesetCreated, RulesetError> {
    let mut handled = write_access();
    if writable.own_root.is_some() {
        handled |= AccessFs::Execute;
    }
    let mut ruleset = Ruleset::default().handle_access(handled)?.create()?;
    if let Some(root) = &writable.own_root {
        ruleset = ruleset.add_rule(PathBeneath::new(root, AccessFs::Execute))?;
    }
    for path in &writable.paths {
        ruleset = ruleset.add_rule(PathBeneath::new(path, write_access()))?;
    }
    for fd in descriptors {
        if is_file_open_for_writing(fd) {
            let rule = PathBeneath::new(fd, AccessFs::WriteFile | AccessFs::Truncate);
            // A file without a path, such as a memory file, takes no rule and needs none.
            let _ = (&mut ruleset).add_rule(rule);
        }
    }
    Ok(ruleset)
}

fn is_file_open_for_writing(fd: BorrowedFd<'_>) -> bool {
    let file_type = fs::fstat(fd).map(|stat| FileType::from_raw_mode(stat.st_mode));
    matches!(
        file_type,
        Ok(FileType::RegularFile | FileType::CharacterDevice)
    ) && fs::fcntl_getfl(fd).is_ok_and(|flags| flags & OFlags::RWMODE != OFlags::RDONLY)
}

fn into_descriptor(ruleset: Result<RulesetCreated, RulesetError>) -> Result<OwnedFd, StepError> {
    match Option::from(ruleset.map_err(to_step_error)?) {
        Some(descriptor) => Ok(descriptor),
        None => Err(StepError::because(
            CREATE_STEP,
            "this kernel can enforce none of them",
        )),
    }
}

/// Keeps the errno if a system call failed, and the library's own words otherwise.
fn to_step_error(error: RulesetError) -> StepError {
    if let Some(source) = error.source()
        && let Some(source) = source.downcast_ref::<io::Error>()
        && let Some(errno) = Errno::from_io_error(source)
    {
        return StepError::new(CREATE_STEP, errno);
    }
    StepError::because(CREATE_STEP, error)
}

/// Applies a ruleset to this process. It allocates nothing, so it can run after `vfork`.
pub(crate) fn restrict_self(ruleset: BorrowedFd<'_>) -> Result<(), StepError> {
    sys::landlock_restrict_self(ruleset).step("apply the Landlock rules")
}
