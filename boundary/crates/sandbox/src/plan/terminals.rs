//! Plans the caller's terminals, which keep their names. The host's other terminals stay hidden.

use std::os::fd::BorrowedFd;
use std::path::PathBuf;

use boundary_supervisor::descriptors::{Descriptors, proc_fd_path};
use boundary_sys::descriptor::is_two_way_terminal;
use rustix::fs;

use crate::layout::{Layout, View};

/// Shows each terminal among the standard descriptors at the path that it has on the host.
pub(crate) fn show_terminals(layout: &mut Layout, descriptors: &Descriptors) {
    for number in 0..=2 {
        let Some(path) = descriptors.get(number).and_then(terminal_path) else {
            continue;
        };
        // Any other view means that the configuration or an earlier descriptor has decided.
        let is_left_out = matches!(
            layout.view_of(&path),
            Some(View::Devpts | View::ReadOnlyTmpfs)
        );
        if is_left_out && path.starts_with("/dev") && !path.ends_with("ptmx") {
            layout.add(path, View::Device);
            layout.sort_for_mounting();
        }
    }
}

/// Returns the path of a terminal, if opening it would allow nothing that the command cannot do.
fn terminal_path(fd: BorrowedFd<'_>) -> Option<PathBuf> {
    if !is_two_way_terminal(fd) {
        return None;
    }
    let path = proc_fd_path(fd).read_link().ok()?;
    // The descriptor may come from another mount namespace, where that path is another terminal.
    let (named, open) = (fs::stat(&path).ok()?, fs::fstat(fd).ok()?);
    if (named.st_dev, named.st_ino) != (open.st_dev, open.st_ino) {
        return None;
    }
    Some(path)
}
