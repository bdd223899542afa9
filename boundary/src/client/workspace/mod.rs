//! Reviews, applies, snapshots and forks a workspace.

mod apply;
mod selection;

use std::ffi::{OsStr, OsString};
use std::io;
use std::path::{Path, PathBuf};

use boundary_workspace::{ListedWorkspace, Summary, check_label};

pub use self::apply::{ApplyError, ApplyOptions};
pub use self::selection::Selection;
use super::call::{Call, anchored};

/// What sandboxes have written under [`Command::workspace`](crate::Command::workspace).
///
/// Each method spawns `boundary workspace` and blocks until it has ended. The work cannot be done
/// in this process, because it forks and enters a user namespace.
///
/// ```no_run
/// use boundary::{ApplyError, ApplyOptions, Command, Selection, Workspace};
///
/// let workspace = Workspace::new("try")?;
/// Command::new("./agent").workspace(&workspace).run()?;
/// for changed in workspace.changes(&Selection::new())?.changes {
///     println!("{:?} {}", changed.change, changed.path);
/// }
/// match workspace.apply(&Selection::new(), ApplyOptions::new()) {
///     Ok(_) => workspace.remove()?,
///     Err(ApplyError::Conflicts(summary)) => println!("{:?} changed twice", summary.conflicts),
///     Err(ApplyError::Failed(error)) => return Err(error),
/// }
/// # Ok::<(), std::io::Error>(())
/// ```
#[derive(Clone, Debug)]
pub struct Workspace {
    name: OsString,
    runtime: Option<PathBuf>,
}

impl Workspace {
    /// Names a workspace, which need not exist yet. A name with a slash is a folder. A relative
    /// folder is made absolute now, so a later change of directory does not affect it.
    pub fn new(name: impl AsRef<OsStr>) -> io::Result<Self> {
        let name = name.as_ref();
        let bytes = name.as_encoded_bytes();
        // The program would take such a name for a snapshot of another workspace.
        if bytes.contains(&b'@') && !bytes.contains(&b'/') {
            let message =
                format!("{name:?} cannot name a workspace; only a folder may have an `@`");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        Ok(Self {
            name: anchored(name)?,
            runtime: None,
        })
    }

    /// Sets the `boundary` program to use, as [`Command::runtime`](crate::Command::runtime) does.
    #[must_use]
    pub fn with_runtime(mut self, program: impl AsRef<Path>) -> Self {
        self.runtime = Some(program.as_ref().into());
        self
    }

    /// Returns the name, or the absolute path of the folder.
    pub fn name(&self) -> &OsStr {
        &self.name
    }

    /// Describes this user's named workspaces. Those that were given as folders are not listed.
    pub fn list() -> io::Result<Vec<ListedWorkspace>> {
        Call::new(None, "workspace", "list")?.json()
    }

    /// Does what [`Workspace::list`] does, with this `boundary` program.
    pub fn list_with_runtime(program: impl AsRef<Path>) -> io::Result<Vec<ListedWorkspace>> {
        Call::new(Some(program.as_ref()), "workspace", "list")?.json()
    }

    /// Returns its folders, its size and its snapshots, and whether a boundary is using it.
    pub fn describe(&self) -> io::Result<ListedWorkspace> {
        let mut listed: Vec<_> = self.call("list")?.operand(&self.name).json()?;
        listed
            .pop()
            .ok_or_else(|| io::Error::other("boundary described no workspace"))
    }

    /// Returns what differs from the host's folders, as a patch that `git apply` takes. A file that
    /// is too large for a patch is left out, but [`Workspace::changes`] lists it.
    pub fn diff(&self, selection: &Selection) -> io::Result<Vec<u8>> {
        self.review("diff", selection)?.stdout()
    }

    /// Lists what differs from the host's folders, and which of those paths are in conflict.
    pub fn changes(&self, selection: &Selection) -> io::Result<Summary> {
        self.review("diff", selection)?.json()
    }

    /// Makes the selected changes on the host, and lists them. A conflict changes nothing.
    pub fn apply(
        &self,
        selection: &Selection,
        options: ApplyOptions,
    ) -> Result<Summary, ApplyError> {
        options.run(self.review("apply", selection)?)
    }

    /// Saves the present files under a label.
    pub fn snapshot(&self, label: &str) -> io::Result<()> {
        let call = self.call("snapshot")?;
        call.operand(&self.name).operand(label).run()
    }

    /// Goes back to a snapshot, and throws the later changes away.
    pub fn restore(&self, label: &str) -> io::Result<()> {
        let call = self.call("restore")?;
        call.operand(&self.name).operand(label).run()
    }

    /// Makes an independent workspace from the present files. `new` is a name or a folder.
    pub fn fork(&self, new: impl AsRef<OsStr>) -> io::Result<Self> {
        self.fork_from(self.without_label(), new.as_ref())
    }

    /// Makes an independent workspace from a snapshot. `new` is a name or a folder.
    pub fn fork_snapshot(&self, label: &str, new: impl AsRef<OsStr>) -> io::Result<Self> {
        self.fork_from(self.with_label(label)?, new.as_ref())
    }

    /// Removes it with its snapshots. Its forks are not harmed.
    pub fn remove(&self) -> io::Result<()> {
        self.call("remove")?.operand(self.without_label()).run()
    }

    /// Removes one snapshot.
    pub fn remove_snapshot(&self, label: &str) -> io::Result<()> {
        self.call("remove")?.operand(self.with_label(label)?).run()
    }

    fn call(&self, operation: &str) -> io::Result<Call> {
        Call::new(self.runtime.as_deref(), "workspace", operation)
    }

    fn review(&self, operation: &str, selection: &Selection) -> io::Result<Call> {
        selection.add_to(self.call(operation)?.operand(&self.name))
    }

    fn fork_from(&self, source: OsString, new: &OsStr) -> io::Result<Self> {
        let mut fork = Self::new(new)?;
        fork.runtime = self.runtime.clone();
        let call = self.call("fork")?;
        call.operand(source).operand(&fork.name).run()?;
        Ok(fork)
    }

    /// Returns `NAME@LABEL`. The label is checked here, because with a slash or an `@` in it the
    /// whole would name another workspace.
    fn with_label(&self, label: &str) -> io::Result<OsString> {
        if let Err(error) = check_label(label) {
            let message = error.to_string();
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        let mut text = self.name.clone();
        text.push(format!("@{label}"));
        Ok(text)
    }

    /// Returns the name in a form that the program cannot take for `NAME@LABEL`.
    fn without_label(&self) -> OsString {
        let mut text = self.name.clone();
        if text.as_encoded_bytes().contains(&b'@') {
            text.push("/");
        }
        text
    }
}

/// This lets [`Command::workspace`](crate::Command::workspace) take a `&Workspace`.
impl AsRef<OsStr> for Workspace {
    fn as_ref(&self) -> &OsStr {
        &self.name
    }
}
