//! A state folder, and who holds it.
//!
//! A boundary is live for exactly as long as the folder's `lock` is held, so a crash leaves nothing to be mistrusted.
//! Each holder makes that file anew: whoever has it open waits for this holder, and never for a successor.
//!
//! The folder itself is a second lock, a turnstile. A new holder has it alone while it clears away the old stop file,
//! and `stop` shares it while it writes one. So a stop is neither cleared away unseen nor left for a successor.

use std::io;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use boundary_report::Report;
use boundary_supervisor::descriptors::proc_fd_path;
use boundary_supervisor::report_sink::{ReportSink, is_removed};
use boundary_supervisor::writer::NonBlockingWriter;
use boundary_sys::error::{Step, StepError};
use rustix::fs::{self, AtFlags, FlockOperation, Mode, OFlags};
use rustix::io::Errno;
use rustix::net::{self, AddressFamily, SocketAddrUnix, SocketFlags, SocketType, sockopt};
use rustix::process::geteuid;

use super::entries::{
    CONTROL, EVENTS, JOBS, LOCK, PREVIOUS_EVENTS, PREVIOUS_REPORT, REPORT, STOP, read_in,
};
use super::jobs::JobFiles;
use super::{names, validation};
use crate::error::{Result, refuse};

/// How long we wait for another process that is in the turnstile, or for room in the queue of connections.
const PATIENCE: Duration = Duration::from_secs(10);
const PRIVATE: Mode = Mode::RUSR.union(Mode::WUSR);

pub struct StateFolder {
    pub path: PathBuf,
    fd: OwnedFd,
}

/// What the holder of a folder has.
pub struct StateLease {
    pub lock: OwnedFd,
    pub listener: OwnedFd,
    pub jobs: JobFiles,
}

/// One holder's lock, as a client has it open.
pub struct LockHolder(OwnedFd);

/// Our place in the turnstile, until it is dropped.
pub struct FolderLock(#[expect(dead_code, reason = "closing it is the point")] OwnedFd);

impl StateFolder {
    /// `None` if there is no such folder.
    pub fn open(path: &Path) -> Result<Option<Self>> {
        let fd = match fs::open(
            path,
            OFlags::RDONLY | OFlags::DIRECTORY | OFlags::CLOEXEC,
            Mode::empty(),
        ) {
            Err(Errno::NOENT) => return Ok(None),
            opened => opened.step_with(|| format!("open the state folder {path:?}"))?,
        };
        let owner = fs::fstat(&fd).step("examine the state folder")?.st_uid;
        if owner != geteuid().as_raw() {
            refuse!(
                "the state folder {path:?} belongs to uid {owner}; run as that user, or name a folder of your own"
            );
        }
        Ok(Some(Self {
            path: std::path::absolute(path).unwrap_or_else(|_| path.into()),
            fd,
        }))
    }

    /// Makes the folder if need be.
    pub fn create(path: &Path) -> Result<Self> {
        names::create_private(path)?;
        let Some(folder) = Self::open(path)? else {
            refuse!("the state folder {path:?} was removed at once")
        };
        Ok(folder)
    }

    /// A path to one of its entries that is short, whatever the folder's own is.
    pub fn entry(&self, name: &str) -> PathBuf {
        proc_fd_path(&self.fd).join(name)
    }

    fn open_entry(&self, name: &str, flags: OFlags) -> rustix::io::Result<OwnedFd> {
        fs::openat(
            &self.fd,
            name,
            flags | OFlags::CLOEXEC | OFlags::NOFOLLOW,
            PRIVATE,
        )
    }

    fn take_turn(&self, kind: FlockOperation) -> Result<FolderLock> {
        let turnstile = self
            .open_entry(".", OFlags::RDONLY)
            .step("open the state folder")?;
        match lock_within(&turnstile, kind, PATIENCE) {
            Err(Errno::AGAIN) => {
                refuse!(
                    "another process has had {:?} locked for {PATIENCE:?}; is it suspended?",
                    self.path
                )
            }
            locked => Ok(locked
                .map(|()| FolderLock(turnstile))
                .step("lock the state folder")?),
        }
    }

    /// While this is held, the folder does not change hands.
    pub fn lock_shared(&self) -> Result<FolderLock> {
        self.take_turn(FlockOperation::NonBlockingLockShared)
    }

    /// The live boundary, if there is one.
    pub fn holder(&self, _: &FolderLock) -> Result<Option<LockHolder>> {
        match self.open_lock() {
            Err(error) if error.is(Errno::NOENT) => Ok(None),
            lock => {
                Ok(Some(LockHolder(lock?)).filter(|holder| !holder.is_gone_within(Duration::ZERO)))
            }
        }
    }

    /// Opens it without taking it.
    pub fn open_lock(&self) -> Result<OwnedFd, StepError> {
        self.open_entry(LOCK, OFlags::RDONLY | OFlags::NONBLOCK)
            .step_with(|| format!("open the lock in {:?}", self.path))
    }

    /// Becomes the holder, makes the folder private, and opens the evidence. The last holder's is kept, under other names.
    pub fn acquire(&self) -> Result<(StateLease, ReportSink, NonBlockingWriter)> {
        let turn = self.take_turn(FlockOperation::NonBlockingLockExclusive)?;
        let mode = Mode::from_raw_mode(
            fs::fstat(&self.fd)
                .step("examine the state folder")?
                .st_mode,
        );
        if let Some(objection) = validation::objection(&self.fd, mode) {
            refuse!(
                "{:?} {objection}; name a new or empty folder for the state",
                self.path
            );
        }
        if self.holder(&turn)?.is_some() {
            refuse!(
                "a boundary is already live at {:?}; stop it first, or use another folder or name",
                self.path
            );
        }
        if mode.intersects(Mode::RWXG | Mode::RWXO) {
            fs::fchmod(&self.fd, Mode::RWXU).step("make the state folder private")?;
        }
        Ok(self
            .move_in()
            .step_with(|| format!("set up the state folder {:?}", self.path))?)
    }

    fn move_in(&self) -> rustix::io::Result<(StateLease, ReportSink, NonBlockingWriter)> {
        let if_there = |done: rustix::io::Result<()>| {
            if done == Err(Errno::NOENT) {
                Ok(())
            } else {
                done
            }
        };
        // In this order, whatever a crash leaves is still recognised as ours.
        for name in [STOP, LOCK] {
            if_there(fs::unlinkat(&self.fd, name, AtFlags::empty()))?;
        }
        let new = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL;
        let lock = self.open_entry(LOCK, new)?;
        fs::flock(&lock, FlockOperation::NonBlockingLockExclusive)?;
        if_there(fs::unlinkat(&self.fd, CONTROL, AtFlags::empty()))?;
        for (name, kept) in [(EVENTS, PREVIOUS_EVENTS), (REPORT, PREVIOUS_REPORT)] {
            if_there(fs::renameat(&self.fd, name, &self.fd, kept))?;
        }
        let events = NonBlockingWriter::new(self.open_entry(EVENTS, new | OFlags::APPEND)?);
        fs::mkdirat(&self.fd, JOBS, Mode::RWXU).or_else(|errno| {
            if errno == Errno::EXIST {
                Ok(())
            } else {
                Err(errno)
            }
        })?;
        let jobs = self.jobs()?;
        let listener = control_socket(SocketFlags::NONBLOCK)?;
        // By its real path where that fits, because that is how a sandbox finds the sockets that it must cover.
        let real = self
            .entry(".")
            .canonicalize()
            .ok()
            .and_then(|folder| SocketAddrUnix::new(folder.join(CONTROL)).ok());
        net::bind(
            &listener,
            &real.map_or_else(|| SocketAddrUnix::new(self.entry(CONTROL)), Ok)?,
        )?;
        net::listen(&listener, 4096)?;
        let report =
            ReportSink::in_folder(self.open_entry(".", OFlags::PATH)?, self.path.join(REPORT));
        let report = ReportSink::Leased {
            sink: Box::new(report),
            lease: self.open_entry(LOCK, OFlags::PATH)?,
        };
        Ok((
            StateLease {
                lock,
                listener,
                jobs,
            },
            report,
            events,
        ))
    }

    /// `None` if nobody listens.
    pub fn connect(&self) -> Result<Option<OwnedFd>> {
        let connected = control_socket(SocketFlags::empty()).and_then(|socket| {
            sockopt::set_socket_timeout(&socket, sockopt::Timeout::Send, Some(PATIENCE))?;
            net::connect(&socket, &SocketAddrUnix::new(self.entry(CONTROL))?).map(|()| socket)
        });
        match connected {
            Err(Errno::NOENT | Errno::CONNREFUSED) => Ok(None),
            connected => {
                Ok(Some(connected.step_with(|| {
                    format!("connect to the boundary at {:?}", self.path)
                })?))
            }
        }
    }

    pub fn write_stop_file(&self, _: &FolderLock) -> Result<()> {
        Ok(self
            .open_entry(STOP, OFlags::WRONLY | OFlags::CREATE)
            .map(drop)
            .step("write the stop file")?)
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        read_in(&self.fd, name)
    }

    pub fn report(&self) -> Option<Report> {
        serde_json::from_slice(&self.read(REPORT).ok()?).ok()
    }

    pub fn jobs(&self) -> rustix::io::Result<JobFiles> {
        self.open_entry(JOBS, OFlags::RDONLY | OFlags::DIRECTORY)
            .map(JobFiles)
    }
}

impl LockHolder {
    pub fn is_gone_within(&self, patience: Duration) -> bool {
        lock_within(&self.0, FlockOperation::NonBlockingLockShared, patience).is_ok()
    }

    pub fn await_gone(&self) {
        let _ = rustix::io::retry_on_intr(|| fs::flock(&self.0, FlockOperation::LockShared));
    }
}

/// Whether a holder's lock file has been removed. No client can find that holder any more, so it stops. Nor does it
/// write its reports: the folder may be a successor's, or halfway through an `rm -r`.
pub fn is_lock_removed(lock: &OwnedFd) -> bool {
    is_removed(lock)
}

fn control_socket(flags: SocketFlags) -> rustix::io::Result<OwnedFd> {
    net::socket_with(
        AddressFamily::UNIX,
        SocketType::SEQPACKET,
        SocketFlags::CLOEXEC | flags,
        None,
    )
}

/// `flock` has no time limit of its own, and whoever holds the lock may be suspended.
fn lock_within(file: &OwnedFd, kind: FlockOperation, patience: Duration) -> rustix::io::Result<()> {
    let deadline = Instant::now() + patience;
    loop {
        match fs::flock(file, kind) {
            Err(Errno::AGAIN) if Instant::now() < deadline => {
                std::thread::sleep(Duration::from_millis(1));
            }
            settled => return settled,
        }
    }
}
