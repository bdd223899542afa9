//! The requests that run nothing: stop, wait and status.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::time::{Duration, Instant};

use boundary_report::{Containment, Report};
use boundary_supervisor::channel::DownChannel;
use boundary_supervisor::message::Notice;
use boundary_supervisor::tree::proc::ProcessHandle;
use boundary_supervisor::writer::print_error;
use boundary_sys::descriptor::peer_of;
use boundary_sys::poll::Poll;
use boundary_sys::signal::Signal;
use boundary_sys::signals::SignalState;
use rustix::net::{self, RecvFlags};
use rustix::process::{Pid, PidfdFlags, getppid, pidfd_open};

use super::folder::{LockHolder, StateFolder};
use super::protocol::Request;
use super::status::{EndedJob, LiveStatus, Status};
use crate::error::{Result, refuse};

const STATUS_PATIENCE: Duration = Duration::from_secs(5);
/// From the release of its lock to the launcher's exit, which is all that it has left to do.
const EXIT_PATIENCE: Duration = Duration::from_millis(100);
/// From the boundary's report to the release of the lock.
const LAUNCHER_PATIENCE: Duration = Duration::from_secs(2);
/// The same for a PID 1, which has the container's other processes to stop first.
const INIT_PATIENCE: Duration = Duration::from_secs(30);
/// Between the requests of a client for which the boundary has no room among its waiters.
const PAUSE_WHEN_CROWDED: Duration = Duration::from_millis(100);

/// Sends the request to the holder of the moment, if there is one.
fn ask(folder: &StateFolder, request: &Request) -> Result<Option<(LockHolder, Option<OwnedFd>)>> {
    let turn = folder.lock_shared()?;
    let Some(holder) = folder.holder(&turn)? else {
        return Ok(None);
    };
    let socket = folder.connect()?;
    if *request == (Request::Stop { job: None }) {
        // The request below stops the boundary just as well, so a full disk is no obstacle.
        folder.write_stop_file(&turn).unwrap_or_else(print_error);
    }
    Ok(Some((
        holder,
        socket.filter(|socket| request.send(socket, &[]).is_ok()),
    )))
}

pub fn stop(folder: &StateFolder, job: Option<u64>, caller: SignalState) -> Result<Option<Report>> {
    await_end(folder, &Request::Stop { job }, job, caller)
}

pub fn wait(folder: &StateFolder, job: Option<u64>, caller: SignalState) -> Result<Option<Report>> {
    let report = await_end(folder, &Request::Wait { job }, job, caller)?;
    if let (None, Some(job)) = (&report, job)
        && folder.jobs().is_ok_and(|jobs| jobs.ids().contains(&job))
    {
        refuse!(
            "job {job} is gone and left no report: its boundary was killed, or the disk was full"
        );
    }
    Ok(report)
}

/// Returns when the boundary or the job is gone, with its report if it left one.
fn await_end(
    folder: &StateFolder,
    request: &Request,
    job: Option<u64>,
    caller: SignalState,
) -> Result<Option<Report>> {
    while let Some((holder, socket)) = ask(folder, request)? {
        let launcher = socket.as_ref().and_then(|socket| peer_of(socket).ok()?.1);
        // In a container that is ending, PID 1 sends TERM to those who have entered it, and then waits for them.
        // So we must not wait for it. A command of the boundary must die of its TERM, or it would wait for itself.
        let is_entrant = launcher.is_some_and(Pid::is_init) && !descends_from_init();
        let blocked = Signal::all().filter(|&signal| {
            caller.blocked.contains(signal) || (is_entrant && signal == Signal::TERM)
        });
        SignalState {
            blocked: blocked.collect(),
            ..caller
        }
        .restore();
        let launcher = launcher.and_then(|launcher| pidfd_open(launcher, PidfdFlags::empty()).ok());
        let answer = socket.and_then(|socket| await_answer(DownChannel::new(socket)));
        if job.is_none() && !is_entrant {
            match &answer {
                Some(Notice::Finished(final_report)) => {
                    await_launcher(&holder, Some(&final_report.report))
                }
                _ => await_launcher(&holder, folder.report().as_ref()),
            }
            if let Some(launcher) = &launcher {
                Poll::default()
                    .read(launcher)
                    .until(Instant::now() + EXIT_PATIENCE)
                    .wait();
            }
        }
        match answer {
            Some(Notice::Finished(final_report)) => return Ok(Some(*final_report.report)),
            Some(Notice::Refused(_)) => std::thread::sleep(PAUSE_WHEN_CROWDED),
            _ => break,
        }
    }
    let Some(job) = job else {
        return Ok(folder.report());
    };
    Ok(folder.jobs().ok().and_then(|jobs| jobs.report(job)))
}

/// The launcher is the last to hold the lock, and may be suspended. Once there is a report, no command depends on it.
fn await_launcher(holder: &LockHolder, report: Option<&Report>) {
    let Some(report) = report else {
        return holder.await_gone();
    };
    let patience = if report.containment == Some(Containment::Init) {
        INIT_PATIENCE
    } else {
        LAUNCHER_PATIENCE
    };
    if !holder.is_gone_within(patience) {
        print_error(
            "the boundary has ended, but its outermost process still holds the folder; if it is suspended, continue it",
        );
    }
}

/// The parent of a process that has entered a PID namespace is outside it, and reads as 0.
fn descends_from_init() -> bool {
    let parent_of = |&pid: &i32| ProcessHandle::open(pid).map(|handle| handle.process.parent);
    std::iter::successors(
        getppid().map(|parent| parent.as_raw_nonzero().get()),
        parent_of,
    )
    .any(|pid| pid == 1)
}

fn await_answer(mut channel: DownChannel) -> Option<Notice> {
    while !channel.is_closed() {
        Poll::default().read(&channel).wait();
        if let Some(answer) = channel.receive() {
            return Some(answer);
        }
    }
    None
}

pub fn status(path: &Path, name: Option<String>) -> Result<Status> {
    let state = std::path::absolute(path)
        .unwrap_or_else(|_| path.into())
        .to_string_lossy()
        .into_owned();
    let mut status = Status {
        version: 1,
        state,
        name,
        live: false,
        activity: LiveStatus::default(),
        report: None,
        ended_jobs: Vec::new(),
    };
    let Some(folder) = StateFolder::open(path)? else {
        return Ok(status);
    };
    if let Some((holder, socket)) = ask(&folder, &Request::Status)? {
        let activity = socket.and_then(|socket| read_activity(&socket));
        status.live = activity.is_some() || !holder.is_gone_within(EXIT_PATIENCE);
        status.activity = activity.unwrap_or_default();
    }
    status.report = folder.report().filter(|_| !status.live);
    if let Ok(jobs) = folder.jobs() {
        status.ended_jobs = jobs
            .ids()
            .into_iter()
            .filter_map(|id| {
                Some(EndedJob {
                    id,
                    report: jobs.report(id)?,
                })
            })
            .collect();
    }
    Ok(status)
}

fn read_activity(socket: &OwnedFd) -> Option<LiveStatus> {
    let (deadline, mut json, mut packet) = (
        Instant::now() + STATUS_PATIENCE,
        Vec::new(),
        vec![0; 64 * 1024],
    );
    while Instant::now() < deadline {
        Poll::default().read(socket).until(deadline).wait();
        match net::recv(socket, &mut packet, RecvFlags::DONTWAIT) {
            Err(rustix::io::Errno::AGAIN) => {}
            Ok((0, _)) | Err(_) => break,
            Ok((bytes, _)) => json.extend(&packet[..bytes]),
        }
    }
    serde_json::from_slice(&json).ok()
}
