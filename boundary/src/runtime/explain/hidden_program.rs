//! Says that the program of an `exec` was not found only because the sandbox hides it.
//!
//! A `run` gets a warning when its sandbox is planned, but a live one was planned long before.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_report::{Cause, Report};
use boundary_supervisor::workload::{NOT_FOUND, Workload};
use boundary_supervisor::writer::print_error;
use boundary_sys::text::escape_controls;

use super::flags::{for_terminal, quote};

/// The paths at which the client's own shell would look for the program.
pub(crate) struct ProgramOnHost(Vec<PathBuf>);

impl ProgramOnHost {
    /// `cwd` is the client's working directory. This touches no file.
    pub(crate) fn new(workload: &Workload, cwd: &Path) -> Self {
        let name = workload
            .argv
            .first()
            .map_or(&[][..], |name| name.as_bytes());
        let program = Path::new(OsStr::from_bytes(name));
        if name.contains(&b'/') {
            return Self(vec![cwd.join(program)]);
        }
        let search_path = OsStr::from_bytes(workload.variable("PATH").unwrap_or_default());
        let folders = std::env::split_paths(search_path);
        Self(
            folders
                .map(|folder| cwd.join(folder).join(program))
                .collect(),
        )
    }

    pub(crate) fn name_flag_if_hidden(&self, report: &Report) {
        let was_not_found = report.cause == Cause::StartFailed && report.exit_status == NOT_FOUND;
        // An image is not expected to have the host's programs.
        if !was_not_found || report.sandbox.is_none() || report.image.is_some() {
            return;
        }
        if let Some(path) = self.0.iter().find(|path| path.is_file()) {
            print_error(format_args!(
                "the host has {}, but the sandbox hides it; start the boundary with --read {}",
                escape_controls(&path.to_string_lossy()),
                for_terminal(&quote(path.as_os_str()))
            ));
        }
    }
}
