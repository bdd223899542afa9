//! Implements the client's side of the requests that run no command: stop, wait, status and tell.

use std::os::fd::OwnedFd;
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use boundary_report::{Containment, Report};
use boundary_supervisor::channel::DownChannel;
use boundary_supervisor::message::{Notice, Order};
use boundary_supervisor::tree::proc::ProcessHandle;
use boundary_supervisor::writer::print_error;
use boundary_sys::descriptor::peer_of;
use boundary_sys::poll::{Poll, Ready};
use boundary_sys::signal::{Signal, SignalState};
use rustix::io::Errno;
use rustix::net::{self, RecvFlags};
use rustix::process::{Pid, PidfdFlags, getppid, pidfd_open};

use super::folder::StateFolder;
use super::lock::LockHolder;
use super::protocol::Request;
use super::status::{EndedJob, LiveStatus, Status};
use super::status_text::describe_ending;
use crate::error::{Error, Result, refuse};

/// A boundary has this long to answer a status request.
const STATUS_TIMEOUT: Duration = Duration::from_secs(5);
/// This holds any one packet of the answer to a status request.
const STATUS_BUFFER_BYTES: usize = 64 * 1024;
/// The launcher has this long to release the lock once the boundary has reported.
const RELEASE_TIMEOUT: Duration = Duration::from_secs(2);
/// A container's PID 1 gets longer, because it must first stop the container's other processes.
const INIT_RELEASE_TIMEOUT: Duration = Duration::from_secs(30);
/// A launcher that has nothing left to do but exit has this long to do so.
const EXIT_TIMEOUT: Duration = Duration::from_millis(100);
/// A client pauses this long before it asks again if the boundary has too many waiting clients.
const RETRY_INTERVAL: Duration = Duration::from_millis(100);

/// Describes a request that was addressed to a live boundary.
struct SentRequest {
    holder: LockHolder,
    /// The answer arrives here. It is `None` if the boundary no longer takes requests.
    socket: Option<OwnedFd>,
}

/// Stops the boundary or one of its jobs, and returns the report if it left one.
pub(crate) fn stop(
    folder: &StateFolder,
    job: Option<u64>,
    caller_signals: SignalState,
) -> Result<Option<Report>> {
    await_end(folder, &Request::Stop { job }, job, caller_signals)
}

/// Waits for the boundary or one of its jobs to end, and returns the report if it left one.
pub(crate) fn wait(
    folder: &StateFolder,
    job: Option<u64>,
    caller_signals: SignalState,
) -> Result<Option<Report>> {
    let report = await_end(folder, &Request::Wait { job }, job, caller_signals)?;
    if report.is_none()
        && let Some(job) = job
        && let Ok(jobs) = folder.jobs()
        && jobs.ids().contains(&job)
    {
        refuse!(
            "job {job} is gone and left no report: its boundary was killed, or the disk was full"
        );
    }
    Ok(report)
}

/// Has the boundary pass an order to one of its commands.
pub(crate) fn tell(folder: &StateFolder, job: u64, order: Order) -> Result<()> {
    let Some(socket) =
        send_request(folder, &Request::Tell { job, order })?.and_then(|sent| sent.socket)
    else {
        return Err(not_live(&folder.path));
    };
    match await_answer(socket) {
        None => Ok(()),
        Some(Notice::Refused(refusal)) => Err(refusal.into()),
        Some(_) => {
            refuse!("the boundary is of an older release, which cannot do this; start it anew")
        }
    }
}

/// Tells a client that has other things to wait for when the boundary or a job has ended.
pub(crate) struct EndWatch<'a> {
    folder: &'a StateFolder,
    job: Option<u64>,
    channel: DownChannel,
}

impl<'a> EndWatch<'a> {
    /// Returns `None` if the boundary has ended already.
    pub(crate) fn begin(folder: &'a StateFolder, job: Option<u64>) -> Result<Option<Self>> {
        let sent = send_request(folder, &Request::Wait { job })?;
        let Some(socket) = sent.and_then(|sent| sent.socket) else {
            return Ok(None);
        };
        let channel = DownChannel::new(socket);
        Ok(Some(Self {
            folder,
            job,
            channel,
        }))
    }

    pub(crate) fn watch<'p>(&'p self, poll: &mut Poll<'p>) {
        poll.read(&self.channel);
    }

    /// Reads the answer if one is ready. A boundary with too many waiting clients is asked again.
    pub(crate) fn has_ended(&mut self, ready: &Ready) -> Result<bool> {
        if !ready.has(&self.channel) {
            return Ok(false);
        }
        match self.channel.receive() {
            Some(Notice::Refused(_)) => {}
            None if self.job.is_none() => {}
            _ => return Ok(true),
        }
        thread::sleep(RETRY_INTERVAL);
        match Self::begin(self.folder, self.job)? {
            Some(renewed) => *self = renewed,
            None => return Ok(true),
        }
        Ok(false)
    }
}

/// Returns the error for a boundary that takes no requests, which says why it has ended.
pub(crate) fn not_live(state: &Path) -> Error {
    let ending = match StateFolder::open(state) {
        Ok(Some(folder)) => explain_ending(&folder),
        _ => None,
    };
    Error::Refused(match ending {
        Some(ending) => format!("no boundary is live at {state:?}: {ending}"),
        None => format!("no boundary is live at {state:?}; start one with `boundary hold`"),
    })
}

/// Says how the folder's latest boundary has ended, if that has left a report.
pub(crate) fn explain_ending(folder: &StateFolder) -> Option<String> {
    let report = report_once_ended(folder)?;
    let mut ending = format!("it {}", describe_ending(&report));
    for reason in report.diagnosis.iter().chain(&report.error) {
        ending += &format!("; {reason}");
    }
    Some(ending)
}

/// A boundary stops listening just before it writes its report.
fn report_once_ended(folder: &StateFolder) -> Option<Report> {
    let holder = folder.holder(&folder.lock_shared().ok()?);
    if let Ok(Some(holder)) = holder
        && folder.report().is_none()
    {
        holder.is_gone_within(EXIT_TIMEOUT);
    }
    folder.report()
}

/// Returns the status of the boundary at `path`. A folder that does not exist is simply not live.
pub(crate) fn status(path: &Path, name: Option<String>) -> Result<Status> {
    let absolute_path = std::path::absolute(path).unwrap_or_else(|_| path.into());
    let mut status = Status {
        version: 1,
        state: absolute_path.to_string_lossy().into_owned(),
        name,
        workspace: None,
        live: false,
        activity: LiveStatus::default(),
        report: None,
        ended_jobs: Vec::new(),
    };
    let Some(folder) = StateFolder::open(path)? else {
        return Ok(status);
    };
    status.workspace = folder.workspace();
    if let Some(sent) = send_request(&folder, &Request::Status)? {
        if let Some(socket) = &sent.socket
            && let Some(activity) = receive_status(socket)
        {
            status.live = true;
            status.activity = activity;
        } else {
            // A boundary that does not answer is either about to exit or suspended.
            status.live = !sent.holder.is_gone_within(EXIT_TIMEOUT);
        }
    }
    if !status.live {
        status.report = folder.report();
    }
    if let Ok(jobs) = folder.jobs() {
        for id in jobs.ids() {
            if let Some(report) = jobs.report(id) {
                status.ended_jobs.push(EndedJob { id, report });
            }
        }
    }
    Ok(status)
}

/// Sends a request to the boundary that holds the folder, or returns `None` if none does.
fn send_request(folder: &StateFolder, request: &Request) -> Result<Option<SentRequest>> {
    let folder_lock = folder.lock_shared()?;
    let Some(holder) = folder.holder(&folder_lock)? else {
        return Ok(None);
    };
    let mut socket = folder.connect()?;
    if matches!(request, Request::Stop { job: None })
        && let Err(error) = folder.write_stop_file(&folder_lock)
    {
        // The request also stops the boundary, so a full disk must not keep us from sending it.
        print_error(error);
    }
    if let Some(connection) = &socket
        && request.send(connection, &[]).is_err()
    {
        socket = None;
    }
    Ok(Some(SentRequest { holder, socket }))
}

/// Sends a request that is answered when the boundary or the job has ended, and returns the report.
/// Without an answer, the report comes from the folder.
fn await_end(
    folder: &StateFolder,
    request: &Request,
    job: Option<u64>,
    caller_signals: SignalState,
) -> Result<Option<Report>> {
    while let Some(SentRequest { holder, socket }) = send_request(folder, request)? {
        let launcher = socket.as_ref().and_then(listener_pid);

        // When a container ends, its PID 1 sends TERM to the processes that entered from outside,
        // and waits for them. Such a client must survive the TERM and must not wait for PID 1. A
        // client that is one of the boundary's commands must die of it, or it would await itself.
        let has_entered_container = launcher.is_some_and(Pid::is_init) && !descends_from_init();
        if has_entered_container {
            with_term_blocked(caller_signals).restore();
        } else {
            caller_signals.restore();
        }

        // The pidfd is opened before the wait, after which the PID may name another process.
        let launcher_pidfd = launcher.and_then(|pid| pidfd_open(pid, PidfdFlags::empty()).ok());
        let answer = socket.and_then(await_answer);
        if job.is_none() && !has_entered_container {
            match &answer {
                Some(Notice::Finished(finished)) => await_release(&holder, Some(&finished.report)),
                _ => await_release(&holder, folder.report().as_ref()),
            }
            if let Some(pidfd) = &launcher_pidfd {
                let deadline = Instant::now() + EXIT_TIMEOUT;
                Poll::default().read(pidfd).until(deadline).wait();
            }
        }
        match answer {
            Some(Notice::Finished(finished)) => return Ok(Some(*finished.report)),
            Some(Notice::Refused(_)) => thread::sleep(RETRY_INTERVAL),
            _ => break,
        }
    }
    Ok(stored_report(folder, job))
}

fn stored_report(folder: &StateFolder, job: Option<u64>) -> Option<Report> {
    match job {
        Some(job) => folder.jobs().ok()?.report(job),
        None => folder.report(),
    }
}

/// Returns the PID of the launcher, which created the listening socket, if our namespace shows it.
fn listener_pid(socket: &OwnedFd) -> Option<Pid> {
    let (_uid, pid) = peer_of(socket).ok()?;
    pid
}

fn with_term_blocked(signals: SignalState) -> SignalState {
    let blocked = Signal::all()
        .filter(|&signal| signal == Signal::TERM || signals.blocked.contains(signal))
        .collect();
    SignalState { blocked, ..signals }
}

/// Returns whether PID 1 is our ancestor. It is not if we entered the PID namespace from outside,
/// because the chain of parents then ends in a PID that reads as 0.
fn descends_from_init() -> bool {
    let mut ancestor = Pid::as_raw(getppid());
    while ancestor != 1 {
        let Some(handle) = ProcessHandle::open(ancestor) else {
            return false;
        };
        ancestor = handle.process.parent;
    }
    true
}

/// Waits for the launcher, which is the last process to hold the lock.
///
/// A report shows that every command is gone, so the wait is then bounded in case the launcher is
/// suspended. Without a report, only the release of the lock shows that.
fn await_release(holder: &LockHolder, report: Option<&Report>) {
    let Some(report) = report else {
        holder.await_gone();
        return;
    };
    let timeout = if report.containment == Some(Containment::Init) {
        INIT_RELEASE_TIMEOUT
    } else {
        RELEASE_TIMEOUT
    };
    if !holder.is_gone_within(timeout) {
        print_error(
            "the boundary has ended, but its outermost process still holds the folder; if it is \
             suspended, continue it",
        );
    }
}

/// Waits for the boundary's answer, and returns `None` if it closes the connection instead.
fn await_answer(socket: OwnedFd) -> Option<Notice> {
    let mut channel = DownChannel::new(socket);
    while !channel.is_closed() {
        Poll::default().read(&channel).wait();
        if let Some(answer) = channel.receive() {
            return Some(answer);
        }
    }
    None
}

/// Joins packets until the boundary closes the connection, and parses them as one JSON document.
fn receive_status(socket: &OwnedFd) -> Option<LiveStatus> {
    let deadline = Instant::now() + STATUS_TIMEOUT;
    let mut json = Vec::new();
    let mut packet = vec![0; STATUS_BUFFER_BYTES];
    while Instant::now() < deadline {
        Poll::default().read(socket).until(deadline).wait();
        match net::recv(socket, &mut packet, RecvFlags::DONTWAIT) {
            Err(Errno::AGAIN) => {}
            Ok((0, _)) | Err(_) => break,
            Ok((length, _)) => json.extend(&packet[..length]),
        }
    }
    serde_json::from_slice(&json).ok()
}
