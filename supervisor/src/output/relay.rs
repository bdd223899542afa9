//! Moves bytes between the command's standard descriptors and the caller's, without ever blocking.

use std::os::fd::BorrowedFd;

use boundary_report::{FAILED, Report};
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::Poll;
use rustix::fs::{self, FileType, OFlags};
use rustix::io::{self, fcntl_dupfd_cloexec};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::isatty;

use super::input::InputPipe;
use super::log::{FILE_LIMIT, JobLog};
use super::policy::OutputPolicy;
use super::pty::Pty;
use super::stream::{CHUNK_SIZE, Stream};
use crate::descriptors::Descriptors;
use crate::message::TerminalSize;

pub(crate) struct Relay {
    /// These are stdout and stderr. Only the first exists when both lead to one place.
    streams: [Option<Stream>; 2],
    pty: Option<Pty>,
    input: Option<InputPipe>,
    /// Once the command is a job, all output goes here and none to the caller.
    log: Option<JobLog>,
    buffer: Vec<u8>,
}

impl Relay {
    /// Takes the caller's standard descriptors out of `descriptors`, and puts its own there.
    pub(crate) fn interpose(
        policy: OutputPolicy,
        may_keep_leftovers: bool,
        descriptors: &mut Descriptors,
    ) -> Result<Self, StepError> {
        let mut relay = Self {
            streams: [None, None],
            pty: None,
            input: None,
            log: None,
            buffer: vec![0; CHUNK_SIZE],
        };
        if policy.tty {
            let (pty, output, stdout) =
                Pty::open(descriptors).step("open a pseudo-terminal for --tty")?;
            relay.streams[0] = Some(Stream::new(output, stdout, policy.cap));
            relay.pty = Some(pty);
        } else {
            relay.streams = interpose_pipes(policy.cap, descriptors)
                .step("make pipes for the command's output")?;
            if may_keep_leftovers {
                relay.input = InputPipe::interpose(descriptors)
                    .step("make a pipe for the command's input")?;
            }
        }
        for stream in relay.streams_mut() {
            stream.outlives_reader = may_keep_leftovers;
        }
        Ok(relay)
    }

    fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.streams.iter().flatten()
    }

    fn streams_mut(&mut self) -> impl Iterator<Item = &mut Stream> {
        self.streams.iter_mut().flatten()
    }

    pub(crate) fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        for stream in self.streams() {
            stream.watch(poll);
        }
        if let Some(pty) = &self.pty {
            pty.watch(poll);
        }
        if let Some(input) = &self.input {
            input.watch(poll);
        }
    }

    /// Moves what can be moved without waiting.
    pub(crate) fn pump(&mut self) {
        for stream in self.streams.iter_mut().flatten() {
            if let Some(log) = &mut self.log {
                copy_to_log(stream, log, &mut self.buffer, 1);
            } else {
                stream.pump(&mut self.buffer);
            }
        }
        // Closing the terminal is how its command learns that the reader has gone.
        if self.streams().any(Stream::is_broken) {
            self.pty = None;
        }
        if let Some(pty) = &mut self.pty {
            pty.pump();
        }
        if let Some(input) = &mut self.input {
            let is_open = input.pump(&mut self.buffer);
            if !is_open {
                self.input = None;
            }
        }
    }

    /// Counts the bytes that the command has written.
    pub(crate) fn bytes_written(&self) -> u64 {
        self.streams().map(|stream| stream.totals.written).sum()
    }

    /// Counts the bytes that the caller's descriptors have taken.
    pub(crate) fn bytes_delivered(&self) -> u64 {
        self.streams().map(|stream| stream.totals.delivered).sum()
    }

    /// Gives our pseudo-terminal the size of the caller's. Returns `false` if we have none.
    pub(crate) fn resize_terminal(&self) -> bool {
        let Some(pty) = &self.pty else {
            return false;
        };
        pty.resize();
        true
    }

    pub(crate) fn set_terminal_size(&self, size: TerminalSize) {
        if let Some(pty) = &self.pty {
            pty.set_size(size);
        }
    }

    /// Makes reads of our pseudo-terminal find its end, whatever the caller has still to type.
    pub(crate) fn end_terminal_input(&mut self) {
        if let Some(pty) = &mut self.pty {
            pty.end_input();
        }
    }

    /// Takes in what the command has written so far, which is all that its caller is to get.
    pub(crate) fn seal(&mut self) {
        self.input = None;
        for stream in self.streams.iter_mut().flatten() {
            if let Some(log) = &mut self.log {
                copy_to_log(stream, log, &mut self.buffer, FILE_LIMIT / CHUNK_SIZE);
            } else {
                stream.seal(&mut self.buffer);
            }
        }
    }

    pub(crate) fn is_delivered(&self) -> bool {
        self.streams().all(Stream::is_delivered)
    }

    /// Enlarges the caller's pipes, so that what is left can wait there for its reader without us.
    pub(crate) fn leave_in_pipes(&mut self) {
        for stream in self.streams_mut() {
            stream.leave_in_pipe();
        }
    }

    /// Closes the caller's descriptors. Output that they have not taken counts as dropped.
    pub(crate) fn close_caller_ends(&mut self) {
        if let Some(pty) = &mut self.pty {
            pty.release_caller_terminal();
        }
        for stream in self.streams_mut() {
            stream.close_sink();
        }
    }

    pub(crate) fn add_to_report(&mut self, report: &mut Report) {
        let written_to = |stream: &Option<Stream>| match stream {
            Some(stream) => stream.totals.written,
            None => 0,
        };
        report.stdout_bytes = Some(written_to(&self.streams[0]));
        report.stderr_bytes = Some(written_to(&self.streams[1]));
        for Stream { totals, .. } in self.streams_mut() {
            report.dropped_bytes += totals.dropped;
            report.truncated |= totals.cut + totals.dropped > 0;
            if let Some(failure) = totals.failure.take() {
                report.fail(FAILED, failure);
            }
        }
    }

    /// Sends all later output to a job's log.
    pub(crate) fn divert(&mut self, log: JobLog) {
        for stream in self.streams_mut() {
            stream.detach_from_caller();
        }
        self.log = Some(log);
    }
}

/// Copies what is waiting, up to a bound. If the log cannot be written, output is lost and the job
/// runs on.
fn copy_to_log(stream: &mut Stream, log: &mut JobLog, buffer: &mut [u8], max_chunks: usize) {
    for _ in 0..max_chunks {
        let bytes = stream.read(buffer);
        if bytes.is_empty() {
            return;
        }
        if let Err(failure) = log.append(bytes) {
            stream.totals.dropped += bytes.len() as u64;
            stream.totals.failure = Some(failure);
        }
    }
}

fn interpose_pipes(
    cap: Option<usize>,
    descriptors: &mut Descriptors,
) -> io::Result<[Option<Stream>; 2]> {
    let stdout_file = descriptors.get(1).and_then(file_identity);
    let stderr_file = descriptors.get(2).and_then(file_identity);
    let is_shared = stdout_file.is_some() && stdout_file == stderr_file;
    let stdout = interpose_pipe(1, cap, descriptors)?;
    // After `2>&1`, only a single pipe keeps the two streams in their order.
    if is_shared && let Some(stdout_pipe) = descriptors.get(1) {
        let copy = fcntl_dupfd_cloexec(stdout_pipe, 3)?;
        descriptors.insert(2, copy);
        return Ok([stdout, None]);
    }
    Ok([stdout, interpose_pipe(2, cap, descriptors)?])
}

/// Puts a pipe in place of one descriptor. One that the caller has closed stays closed.
fn interpose_pipe(
    number: i32,
    cap: Option<usize>,
    descriptors: &mut Descriptors,
) -> io::Result<Option<Stream>> {
    let Some(sink) = descriptors.remove(number) else {
        return Ok(None);
    };
    let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
    fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
    descriptors.insert(number, writer);
    Ok(Some(Stream::new(reader, Some(sink), cap)))
}

/// Identifies the file behind a descriptor. A device such as `/dev/null` gets no identity, because
/// the order of writes to it means nothing.
fn file_identity(fd: BorrowedFd<'_>) -> Option<(u64, u64)> {
    let stat = fs::fstat(fd).ok()?;
    if FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice && !isatty(fd) {
        return None;
    }
    Some((stat.st_dev, stat.st_ino))
}
