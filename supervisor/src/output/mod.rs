//! The command's output, for the options that need to see it. Without them none of this is in its way.

mod cap;
mod input;
pub mod log;
mod pty;
mod stream;

use std::os::fd::{BorrowedFd, OwnedFd};

use rustix::fs::{self, FileType, OFlags};
use rustix::io::{self, fcntl_dupfd_cloexec};
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::termios::isatty;
use serde::{Deserialize, Serialize};

use self::input::Input;
use self::log::JobLog;
use self::pty::Pty;
use self::stream::{CHUNK, Stream};
use crate::descriptors::Descriptors;
use boundary_report::{FAILED, Report};
use boundary_sys::error::{Step, StepError};
use boundary_sys::poll::Poll;

/// The largest cap, half of which is held in memory.
pub const MAX_OUTPUT_CAP: usize = 1 << 30;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct OutputPolicy {
    /// The most that is delivered of each stream.
    pub cap: Option<usize>,
    pub tty: bool,
}

pub struct Relay {
    /// Stdout and stderr. There is only the first when both lead to one place.
    streams: [Option<Stream>; 2],
    pty: Option<Pty>,
    input: Option<Input>,
    log: Option<JobLog>,
    buffer: Vec<u8>,
}

impl Relay {
    /// Puts itself between the command and the caller's descriptors. `may_keep`: its leftovers may become a job.
    pub fn interpose(
        policy: OutputPolicy,
        may_keep: bool,
        descriptors: &mut Descriptors,
    ) -> Result<Self, StepError> {
        let (mut streams, mut pty) = ([None, None], None);
        if policy.tty {
            let (opened, output, stdout) =
                Pty::open(descriptors).step("open a pseudo-terminal for --tty")?;
            (streams[0], pty) = (Some(Stream::new(output, stdout, policy.cap)), Some(opened));
        } else {
            streams = pipes(policy.cap, descriptors).step("make pipes for the command's output")?;
        }
        streams
            .iter_mut()
            .flatten()
            .for_each(|stream| stream.outlives_reader = may_keep);
        let input = if may_keep && !policy.tty {
            Input::interpose(descriptors)
        } else {
            Ok(None)
        };
        let input = input.step("make a pipe for the command's input")?;
        Ok(Self {
            streams,
            pty,
            input,
            log: None,
            buffer: vec![0; CHUNK],
        })
    }

    fn streams(&self) -> impl Iterator<Item = &Stream> {
        self.streams.iter().flatten()
    }

    pub fn watch<'a>(&'a self, poll: &mut Poll<'a>) {
        self.streams().for_each(|stream| stream.watch(poll));
        if let Some(pty) = &self.pty {
            pty.watch(poll);
        }
        if let Some(input) = &self.input {
            input.watch(poll);
        }
    }

    /// Moves what can be moved without waiting.
    pub fn pump(&mut self) {
        for stream in self.streams.iter_mut().flatten() {
            match &mut self.log {
                Some(log) => _ = log_chunk(stream, log, &mut self.buffer),
                None => stream.pump(&mut self.buffer),
            }
        }
        // Closing the terminal is how its command learns that the reader has gone.
        self.pty.take_if(|_| {
            self.streams
                .iter()
                .flatten()
                .any(|stream| stream.has_lost_reader && !stream.outlives_reader)
        });
        if let Some(pty) = &mut self.pty {
            pty.pump();
        }
        self.input.take_if(|input| !input.pump(&mut self.buffer));
    }

    pub fn bytes_written(&self) -> u64 {
        self.streams().map(|stream| stream.tally.bytes).sum()
    }

    pub fn bytes_delivered(&self) -> u64 {
        self.streams().map(|stream| stream.tally.delivered).sum()
    }

    /// Follows the size of the caller's terminal, and says whether there is one of ours to resize.
    pub fn resize(&self) -> bool {
        self.pty.as_ref().map(Pty::resize).is_some()
    }

    /// The command has written all that its caller is to get.
    pub fn seal(&mut self) {
        self.input = None;
        for stream in self.streams.iter_mut().flatten() {
            match &mut self.log {
                Some(log) => {
                    _ = (0..log::FILE_LIMIT / CHUNK)
                        .all(|_| log_chunk(stream, log, &mut self.buffer))
                }
                None => stream.seal(&mut self.buffer),
            }
        }
    }

    pub fn is_delivered(&self) -> bool {
        self.streams().all(Stream::is_delivered)
    }

    pub fn leave_in_pipes(&mut self) {
        self.streams
            .iter_mut()
            .flatten()
            .for_each(Stream::leave_in_pipe);
    }

    /// Closes the caller's descriptors, and adds the counts to the report.
    pub fn let_go(&mut self, report: &mut Report) {
        if let Some(pty) = &mut self.pty {
            pty.let_go();
        }
        self.streams.iter_mut().flatten().for_each(Stream::let_go);
        let [stdout, stderr] = self
            .streams
            .each_ref()
            .map(|stream| stream.as_ref().map_or(0, |stream| stream.tally.bytes));
        (report.stdout_bytes, report.stderr_bytes) = (Some(stdout), Some(stderr));
        for stream in self.streams.iter_mut().flatten() {
            report.dropped_bytes += stream.tally.dropped;
            report.truncated |= stream.tally.cut + stream.tally.dropped > 0;
            if let Some(failure) = stream.tally.failure.take() {
                report.fail(FAILED, failure);
            }
        }
    }

    /// Sends all later output to a log.
    pub fn divert(&mut self, log: JobLog) {
        self.streams.iter_mut().flatten().for_each(Stream::divert);
        self.log = Some(log);
    }
}

/// A log that cannot be written loses output, and the job runs on. Returns whether there was any.
fn log_chunk(stream: &mut Stream, log: &mut JobLog, buffer: &mut [u8]) -> bool {
    let bytes = stream.read(buffer);
    if !bytes.is_empty()
        && let Err(failure) = log.append(bytes)
    {
        stream.tally.dropped += bytes.len() as u64;
        stream.tally.failure = Some(failure);
    }
    !bytes.is_empty()
}

/// Where a descriptor leads, unless that is a device such as `/dev/null`, in which order means nothing.
fn destination(fd: BorrowedFd<'_>) -> Option<(u64, u64)> {
    let stat = fs::fstat(fd).ok()?;
    let is_device = FileType::from_raw_mode(stat.st_mode) == FileType::CharacterDevice;
    (!is_device || isatty(fd)).then_some((stat.st_dev, stat.st_ino))
}

fn pipes(cap: Option<usize>, descriptors: &mut Descriptors) -> io::Result<[Option<Stream>; 2]> {
    let [stdout, stderr] = [1, 2].map(|number| descriptors.get(number).and_then(destination));
    let mut streams = [None, None];
    // After `2>&1`, only one pipe keeps the two in their order.
    let is_shared = stdout.is_some() && stdout == stderr;
    for (stream, number) in streams.iter_mut().zip([1, 2]) {
        let Some(sink) = descriptors.remove(number) else {
            continue;
        };
        let writer: OwnedFd = match descriptors.get(1).filter(|_| is_shared && number == 2) {
            Some(stdout) => fcntl_dupfd_cloexec(stdout, 3)?,
            None => {
                let (reader, writer) = pipe_with(PipeFlags::CLOEXEC)?;
                fs::fcntl_setfl(&reader, OFlags::NONBLOCK)?;
                *stream = Some(Stream::new(reader, Some(sink), cap));
                writer
            }
        };
        descriptors.insert(number, writer);
    }
    Ok(streams)
}
