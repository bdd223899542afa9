//! Going into the background, for `--detach`.

use std::fs::File;
use std::io::Read;
use std::os::fd::{AsFd, OwnedFd};

use boundary_report::{Exit, FAILED};
use boundary_supervisor::descriptors;
use boundary_supervisor::writer::print_error;
use boundary_sys::error::Step;
use boundary_sys::poll::Poll;
use boundary_sys::process::{self, Forked};
use boundary_sys::signals::exit_like;
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{WaitOptions, setsid, waitpid};

use crate::error::Result;
use crate::runtime::caller::Caller;

/// Returns only in a background process. The one that the caller waits for exits 0 once a byte is written to the
/// descriptor returned, and until then passes on the background's stderr and, if it comes to that, its exit status.
pub fn daemonize(caller: &Caller) -> Result<OwnedFd> {
    let pipe = || pipe_with(PipeFlags::CLOEXEC).step("make a pipe");
    let ((readiness, ready), (messages, stderr)) = (pipe()?, pipe()?);
    let Forked::Parent(background) = process::fork().step("fork into the background")? else {
        setsid().step("leave the caller's session")?;
        descriptors::replace_stderr(Some(stderr.as_fd()));
        return Ok(ready);
    };
    drop((ready, stderr));
    caller.signals.restore();
    fcntl_setfl(&messages, OFlags::NONBLOCK).step("read the boundary's messages")?;
    let (mut readiness, mut messages) = (File::from(readiness), File::from(messages));
    loop {
        let is_settled = Poll::default()
            .read(&readiness)
            .read(&messages)
            .wait()
            .has(&readiness);
        let is_ready = is_settled && readiness.read_exact(&mut [0]).is_ok();
        let ended = (is_settled && !is_ready).then(|| {
            waitpid(Some(background), WaitOptions::empty())
                .ok()
                .flatten()
        });
        let mut text = Vec::new();
        let _ = messages.read_to_end(&mut text);
        let _ = std::io::Write::write_all(&mut std::io::stderr(), &text);
        match ended {
            Some(ended) => exit_like(Exit::Code(
                ended
                    .and_then(|(_, status)| status.exit_status())
                    .map_or(FAILED, |code| code as u8),
            )),
            None if is_ready => process::exit(0),
            None => {}
        }
    }
}

/// Lets the caller go on, and returns only in a background process that holds nothing of the caller's.
pub fn linger() {
    let forked = pipe_with(PipeFlags::CLOEXEC).and_then(|pipe| Ok((pipe, process::fork()?)));
    match forked.step("stay in the background to watch for the job's stop; the job runs on") {
        Ok((_until_apart, Forked::Child)) => {
            let _ = setsid();
            descriptors::replace_stderr(None);
        }
        Ok(((apart, writer), Forked::Parent(_))) => {
            drop(writer);
            let _ = File::from(apart).read_to_end(&mut Vec::new());
            process::exit(0)
        }
        Err(error) => {
            print_error(error);
            process::exit(FAILED)
        }
    }
}
