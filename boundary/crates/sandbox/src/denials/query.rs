//! The socket on which a command's supervisor asks the helper what was denied.

use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use boundary_report::{Denial, Report};
use boundary_sys::poll::Poll;
use rustix::net::{RecvFlags, SendFlags, recv, send};

/// A helper that is stuck in a file system delays the report this long.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(1);
/// A report's denials are shorter than this, even if JSON escapes their every byte.
const MAX_ANSWER_BYTES: usize = 128 << 10;
const WITHOUT_WAITING: SendFlags = SendFlags::DONTWAIT.union(SendFlags::NOSIGNAL);
/// A question starts with this, because an empty packet would read as the end of the stream.
const QUESTION: &[u8] = b"?";

/// The supervisor's end.
pub struct DenialQuery(pub(crate) OwnedFd);

impl DenialQuery {
    /// Adds the denials to the report, and returns whether the helper had recorded them.
    ///
    /// `unstarted` is the path of a program that the supervisor has failed to start.
    pub fn add_to(&self, report: &mut Report, unstarted: Option<&Path>) -> bool {
        let path = unstarted.unwrap_or(Path::new("")).as_os_str().as_bytes();
        let _ = send(&self.0, &[QUESTION, path].concat(), WITHOUT_WAITING);
        let deadline = Instant::now() + ANSWER_TIMEOUT;
        Poll::default().read(&self.0).until(deadline).wait();
        let mut packet = vec![0; MAX_ANSWER_BYTES];
        let (length, _) = recv(&self.0, &mut packet, RecvFlags::DONTWAIT).unwrap_or_default();
        let Ok((denied, unlisted)) =
            serde_json::from_slice::<(Vec<Denial>, u64)>(&packet[..length])
        else {
            return false;
        };
        report.add_denials(denied);
        report.unlisted_denials += unlisted;
        true
    }
}

pub(super) struct Question {
    /// The path of a program that the supervisor has failed to start.
    pub(super) unstarted: Option<PathBuf>,
}

/// Returns `None` if the supervisor has gone.
pub(super) fn receive(socket: &OwnedFd) -> Option<Question> {
    let mut packet = [0; libc::PATH_MAX as usize];
    let (length, _) = recv(socket, &mut packet, RecvFlags::DONTWAIT).ok()?;
    let path = packet[..length].strip_prefix(QUESTION)?;
    let unstarted = (!path.is_empty()).then(|| OsStr::from_bytes(path).into());
    Some(Question { unstarted })
}

pub(super) fn answer(socket: &OwnedFd, report: &Report) {
    let packet = serde_json::to_vec(&(&report.denied, report.unlisted_denials));
    let _ = send(socket, &packet.unwrap_or_default(), WITHOUT_WAITING);
}
