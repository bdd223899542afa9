//! Begins and ends a boundary's use of a workspace. The launcher does both.

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use boundary_sandbox::{Config, FolderToKeep, KeptLayers, KeptRole, ProtectedFiles, Sandbox};
use boundary_supervisor::writer::print_line;
use boundary_workspace::{Error, FolderKind, FolderRequest, Location, Progress, Session};
use rustix::io::Errno;

use crate::error::Result;
use crate::runtime::user_namespace::override_own_permissions;
use crate::spec::image::ImageSpec;

/// Recording a run's changes may delay a stop by this much. The next use then does the rest.
const TIME_IN_A_STOP: Duration = Duration::from_millis(400);
/// Asking whether we are being stopped takes a system call, so it is done once in this many files.
const FILES_PER_CHECK: u32 = 256;

/// Plans a sandbox whose writes go to the workspace.
pub(crate) fn plan_sandbox(
    location: &Location,
    mut config: Config,
    mut protected: ProtectedFiles,
    image: Option<&ImageSpec>,
) -> Result<(Sandbox, Session)> {
    if let Some(stored) = image.and_then(|image| image.stored.as_ref()) {
        stored.note_workspace(location.path())?;
    }
    let mut session = Session::begin(location)?;
    config.workspace_folders = Some(session.reviewed_folders());
    protected.hidden.push(session.storage().into());
    let planned = match Sandbox::plan(config, &protected) {
        Ok(sandbox) => give_layers(sandbox, &mut session, image),
        Err(error) => Err(error.into()),
    };
    match planned {
        Ok(sandbox) => Ok((sandbox, session)),
        Err(error) => {
            let _ = session.end(Progress::default());
            Err(error)
        }
    }
}

fn give_layers(
    mut sandbox: Sandbox,
    session: &mut Session,
    image: Option<&ImageSpec>,
) -> Result<Sandbox> {
    let mut folders = Vec::new();
    for FolderToKeep { path, inside, role } in sandbox.folders_to_keep() {
        let kind = match role {
            KeptRole::Granted => FolderKind::Reviewed,
            KeptRole::Toolchain => FolderKind::Cache,
            KeptRole::Replaced => FolderKind::Private,
            KeptRole::Image => FolderKind::Image,
        };
        folders.push(FolderRequest { path, inside, kind });
    }
    let layers = session.keep(&folders, image.map(|image| image.kept_as.clone()))?;
    for (paths, folder) in layers.into_iter().zip(folders) {
        let kept = KeptLayers {
            upper: paths.upper,
            work: paths.work,
            base: paths.base,
            is_new: paths.is_new,
        };
        sandbox.keep_in(folder.inside, kept);
    }
    for warning in session.warnings() {
        print_line(format_args!("warning: {warning}"));
    }
    Ok(sandbox)
}

/// Records the run's changes, once the boundary process is gone. What is not done now is done by
/// the next use of the workspace, so a failure is not reported.
pub(crate) fn end_session(mut session: Session, is_stopping: impl Fn() -> bool + 'static) {
    let (started, count) = (Instant::now(), std::cell::Cell::new(0_u32));
    let progress = Progress::new(move |_| {
        count.set(count.get() + 1);
        if count.get() % FILES_PER_CHECK == 0 && started.elapsed() > TIME_IN_A_STOP && is_stopping()
        {
            return ControlFlow::Break(());
        }
        ControlFlow::Continue(())
    });
    if let Err(Error::Step(error)) = session.end(progress.clone())
        && error.is(Errno::ACCESS)
    {
        let _ = override_own_permissions();
        let _ = session.end(progress);
    }
}
