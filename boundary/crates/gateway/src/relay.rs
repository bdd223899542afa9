//! Copies bytes both ways between two connections, and passes on how each direction ends.

use std::cell::Cell;
use std::io;
use std::net::Shutdown;
use std::os::fd::OwnedFd;
use std::pin::pin;
use std::time::Duration;

use rustix::io::Errno;
use rustix::pipe::{PipeFlags, SpliceFlags, fcntl_setpipe_size, pipe_with, splice};
use socket2::{SockRef, TcpKeepalive};
use tokio::io::Interest;
use tokio::net::TcpStream;
use tokio::sync::watch;
use tokio::task::coop::consume_budget;
use tokio::time::timeout;

use crate::meter::Meter;

const LARGE_CHUNK: usize = 256 * 1024;
/// Chunks are this small while readers that have stalled leave more than [`MAX_BACKLOG`] with us.
const SMALL_CHUNK: usize = 4 * 1024;
const MAX_BACKLOG: usize = 16 << 20;

/// A peer that has stopped reading has this long to have its last words delivered.
const LAST_DATA_TIMEOUT: Duration = Duration::from_secs(1);
/// A peer that has closed its half is probed after this long, in case it is gone altogether.
const PROBE_AFTER: Duration = Duration::from_secs(60);

/// Looks at what leaves the sandbox before it is sent on.
pub(crate) trait Filter {
    /// Returns the bytes that may be sent now, or `None` to reset the connection.
    fn pass(&mut self, bytes: &[u8]) -> Option<Vec<u8>>;

    /// Returns whether all further bytes may be sent unseen.
    fn is_finished(&self) -> bool;
}

/// What all connections share.
pub(crate) struct Relay {
    /// Bytes move between sockets through this pipe without being copied. It is empty whenever a
    /// task waits, so one pipe serves every connection.
    pipe_reader: OwnedFd,
    pipe_writer: OwnedFd,
    /// How many bytes are in memory because their destination had no room for them.
    backlog: Cell<usize>,
    senders: watch::Sender<()>,
}

/// Shows, while it exists, that a connection may still have bytes to send out of the sandbox.
pub(crate) type Sending = watch::Receiver<()>;

/// One connection's two sockets, and what goes with them.
pub(crate) struct Transfer<'a> {
    pub(crate) inside: TcpStream,
    pub(crate) outside: TcpStream,
    pub(crate) sending: Sending,
    pub(crate) meter: Option<&'a Meter<'a>>,
    pub(crate) filter: Option<&'a mut dyn Filter>,
}

/// Why one direction ended other than by its sender's close.
enum Failure {
    Reading,
    Writing,
}

/// One direction of a connection.
struct Direction<'a> {
    from: &'a TcpStream,
    to: &'a TcpStream,
    count: &'a dyn Fn(usize),
    /// This is set once a write in either direction has failed.
    is_broken: &'a Cell<bool>,
}

impl Relay {
    pub(crate) fn new() -> io::Result<Self> {
        let (pipe_reader, pipe_writer) = pipe_with(PipeFlags::CLOEXEC | PipeFlags::NONBLOCK)?;
        let _ = fcntl_setpipe_size(&pipe_writer, LARGE_CHUNK);
        Ok(Self {
            pipe_reader,
            pipe_writer,
            backlog: Cell::new(0),
            senders: watch::Sender::new(()),
        })
    }

    pub(crate) fn begin_sending(&self) -> Sending {
        self.senders.subscribe()
    }

    /// Waits until no connection has anything left to send out of the sandbox.
    pub(crate) async fn all_sent(&self) {
        self.senders.closed().await;
    }

    /// Relays until both directions are closed, or either side is reset.
    pub(crate) async fn run(&self, transfer: Transfer<'_>) {
        let (inside, outside, meter) = (&transfer.inside, &transfer.outside, transfer.meter);
        for stream in [inside, outside] {
            // The sender has already decided whether to gather small writes.
            let _ = stream.set_nodelay(true);
            // If we are cancelled or killed, the peers must not take a cut-off stream for a whole one.
            reset_on_close(stream);
        }
        let count = |sent, received| {
            if let Some(meter) = meter {
                meter.count(sent, received);
            }
        };
        let is_broken = &Cell::new(false);
        let outward = Direction {
            from: inside,
            to: outside,
            count: &|sent| count(sent, 0),
            is_broken,
        };
        let inward = Direction {
            from: outside,
            to: inside,
            count: &|received| count(0, received),
            is_broken,
        };
        let mut upload = pin!(async {
            let _sending = transfer.sending;
            if let Some(filter) = transfer.filter {
                self.copy_through(filter, &outward).await?;
            }
            self.copy(&outward).await
        });
        let mut download = pin!(self.copy(&inward));
        let is_complete = tokio::select! {
            first = &mut upload => finish_other_direction(first, &outward, download).await,
            first = &mut download => finish_other_direction(first, &inward, upload).await,
        };
        if !is_complete {
            reset_on_close(inside);
            reset_on_close(outside);
        }
    }

    /// Copies until the filter is finished or the sender has closed.
    async fn copy_through(
        &self,
        filter: &mut dyn Filter,
        direction: &Direction<'_>,
    ) -> Result<(), Failure> {
        while !filter.is_finished() {
            let length = self.fill_pipe(direction.from).await?;
            if length == 0 {
                break;
            }
            let Some(cleared) = filter.pass(&self.empty_pipe(length)) else {
                return Err(Failure::Reading);
            };
            if !cleared.is_empty() {
                (direction.count)(cleared.len());
                self.write_all(direction.to, &cleared).await?;
            }
        }
        Ok(())
    }

    /// Copies until the sender has closed, and then closes toward the receiver.
    async fn copy(&self, direction: &Direction<'_>) -> Result<(), Failure> {
        let Direction { from, to, .. } = direction;
        loop {
            let length = self.fill_pipe(from).await?;
            if length == 0 {
                break;
            }
            (direction.count)(length);
            let move_out = || {
                splice(
                    &self.pipe_reader,
                    None,
                    to,
                    None,
                    length,
                    SpliceFlags::NONBLOCK,
                )
            };
            // After an error, the write below fails too.
            let moved = move_out().unwrap_or(0);
            if moved < length {
                self.write_all(to, &self.empty_pipe(length - moved)).await?;
            }
        }
        // A failed write takes the news of a reset away from the reader, who then sees a close.
        if direction.is_broken.get() {
            return Err(Failure::Reading);
        }
        let receiver = SockRef::from(to);
        let _ = receiver.set_linger(None);
        receiver
            .shutdown(Shutdown::Write)
            .map_err(|_| Failure::Writing)
    }

    /// Waits for bytes, and moves some into the pipe. The caller must empty it before it waits.
    async fn fill_pipe(&self, from: &TcpStream) -> Result<usize, Failure> {
        consume_budget().await;
        let move_in = || {
            let has_room = self.backlog.get() < MAX_BACKLOG;
            let chunk = if has_room { LARGE_CHUNK } else { SMALL_CHUNK };
            let flags = SpliceFlags::NONBLOCK;
            match splice(from, None, &self.pipe_writer, None, chunk, flags) {
                Ok(0) | Err(Errno::AGAIN) => self.copy_one_byte_in(from),
                moved => Ok(moved?),
            }
        };
        let moved = from.async_io(Interest::READABLE, move_in).await;
        moved.map_err(|_| Failure::Reading)
    }

    /// `splice` stops at TCP's urgent byte as if nothing followed. A read skips that byte.
    fn copy_one_byte_in(&self, from: &TcpStream) -> io::Result<usize> {
        let mut byte = [0];
        match rustix::io::read(from, &mut byte)? {
            0 => Ok(0),
            _ => Ok(rustix::io::write(&self.pipe_writer, &byte)?),
        }
    }

    /// Takes out of the pipe the bytes that it holds, which one read always yields.
    fn empty_pipe(&self, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        let _: Result<usize, Errno> = rustix::io::read(&self.pipe_reader, &mut bytes);
        bytes
    }

    async fn write_all(&self, to: &TcpStream, mut bytes: &[u8]) -> Result<(), Failure> {
        let _share = BacklogShare::take(&self.backlog, bytes.len());
        while !bytes.is_empty() {
            to.writable().await.map_err(|_| Failure::Writing)?;
            match to.try_write(bytes) {
                Ok(written) => bytes = &bytes[written..],
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {}
                Err(_) => return Err(Failure::Writing),
            }
        }
        Ok(())
    }
}

/// Continues after one direction has ended with `result`. Returns whether both were closed in order.
async fn finish_other_direction(
    result: Result<(), Failure>,
    ended: &Direction<'_>,
    other: impl Future<Output = Result<(), Failure>>,
) -> bool {
    match result {
        Ok(()) => {
            let keepalive = TcpKeepalive::new().with_time(PROBE_AFTER);
            let _ = SockRef::from(ended.from).set_tcp_keepalive(&keepalive);
            // Nobody reads from that peer any more, so its reset would go unnoticed.
            tokio::select! {
                biased;
                result = other => result.is_ok(),
                _ = ended.from.ready(Interest::ERROR) => false,
            }
        }
        // A server may answer and close before it has read the whole request.
        Err(Failure::Writing) => {
            ended.is_broken.set(true);
            let _ = timeout(LAST_DATA_TIMEOUT, other).await;
            false
        }
        Err(Failure::Reading) => false,
    }
}

pub(crate) fn reset_on_close(stream: &TcpStream) {
    let _ = SockRef::from(stream).set_linger(Some(Duration::ZERO));
}

/// Counts some bytes in the backlog until it is dropped.
struct BacklogShare<'a> {
    backlog: &'a Cell<usize>,
    bytes: usize,
}

impl<'a> BacklogShare<'a> {
    fn take(backlog: &'a Cell<usize>, bytes: usize) -> Self {
        backlog.set(backlog.get() + bytes);
        Self { backlog, bytes }
    }
}

impl Drop for BacklogShare<'_> {
    fn drop(&mut self) {
        self.backlog.set(self.backlog.get() - self.bytes);
    }
}
