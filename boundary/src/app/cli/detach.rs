//! Moves this process into the background, for `--detach`.

use std::fs::File;
use std::io::{Read, Write};
use std::os::fd::{AsFd, OwnedFd};

use boundary_report::{Exit, FAILED};
use boundary_supervisor::descriptors;
use boundary_supervisor::writer::print_error;
use boundary_sys::error::Step;
use boundary_sys::poll::Poll;
use boundary_sys::process::exit_like;
use boundary_sys::process::{self, Forked};
use rustix::fs::{OFlags, fcntl_setfl};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, WaitOptions, setsid, waitpid};

use crate::error::Result;
use crate::runtime::caller::Caller;

/// Forks, and returns only in the background process. The foreground process exits 0 once a byte is
/// written to the returned descriptor. Until then it relays the background's stderr, and it exits
/// with the background's status if that ends first.
pub(super) fn daemonize(caller: &Caller) -> Result<OwnedFd> {
    let (ready_reader, ready_writer) = pipe_with(PipeFlags::CLOEXEC).step("make a pipe")?;
    let (stderr_reader, stderr_writer) = pipe_with(PipeFlags::CLOEXEC).step("make a pipe")?;
    let Forked::Parent(background) = process::fork().step("fork into the background")? else {
        setsid().step("leave the caller's session")?;
        descriptors::replace_stderr(Some(stderr_writer.as_fd()));
        return Ok(ready_writer);
    };
    drop(ready_writer);
    drop(stderr_writer);
    caller.signals.restore();
    fcntl_setfl(&stderr_reader, OFlags::NONBLOCK).step("read the boundary's messages")?;
    let status = wait_until_ready(background, ready_reader.into(), stderr_reader.into());
    exit_like(Exit::Code(status))
}

/// Relays the background's stderr until it is ready or has ended, and returns the status to exit
/// with.
fn wait_until_ready(background: Pid, mut ready: File, mut stderr: File) -> u8 {
    while !Poll::default()
        .read(&ready)
        .read(&stderr)
        .wait()
        .has(&ready)
    {
        relay_to_stderr(&mut stderr);
    }
    let status = match ready.read_exact(&mut [0]) {
        Ok(()) => 0,
        Err(_) => wait_for_exit(background),
    };
    // This comes after the wait, so that the last message of a failed start is not lost.
    relay_to_stderr(&mut stderr);
    status
}

/// Copies what a non-blocking pipe holds now.
fn relay_to_stderr(pipe: &mut File) {
    let mut text = Vec::new();
    let _ = pipe.read_to_end(&mut text);
    let _ = std::io::stderr().write_all(&text);
}

fn wait_for_exit(child: Pid) -> u8 {
    if let Ok(Some((_, status))) = waitpid(Some(child), WaitOptions::empty())
        && let Some(code) = status.exit_status()
    {
        return code as u8;
    }
    FAILED
}

fn fork_with_pipe() -> rustix::io::Result<((OwnedFd, OwnedFd), Forked)> {
    let pipe = pipe_with(PipeFlags::CLOEXEC)?;
    Ok((pipe, process::fork()?))
}

/// Lets the caller go on, and returns only in a background process that holds nothing of the
/// caller's.
pub(super) fn continue_in_background() {
    // The child closes the pipe once it has left the caller's session, and the parent waits for
    // that.
    match fork_with_pipe()
        .step("stay in the background to watch for the job's stop; the job runs on")
    {
        Ok((_pipe, Forked::Child)) => {
            let _ = setsid();
            descriptors::replace_stderr(None);
        }
        Ok(((reader, writer), Forked::Parent(_))) => {
            drop(writer);
            let _ = File::from(reader).read_to_end(&mut Vec::new());
            process::exit(0)
        }
        Err(error) => {
            print_error(error);
            process::exit(FAILED)
        }
    }
}
