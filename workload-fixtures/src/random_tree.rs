//! Grows a random process tree whose shape and behaviour depend only on its seed.

use std::ffi::OsString;
use std::io::{self, Write};
use std::net::{SocketAddr, TcpStream};
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Signal, getpid, kill_process, setpgid, setsid};

use crate::edit::edit;
use crate::record::Record;
use crate::sys::{self, Blocked};

/// How long a process lives if nothing ends it. No test waits this long, so a leak is noticed.
const LIFETIME: Duration = Duration::from_secs(120);
const MAX_HOPS: u32 = 8;

/// Grow a tree of awkward processes; log "started", and "done" or "stopped" just before the main
/// one exits
#[derive(clap::Args)]
pub struct RandomTree {
    #[arg(long)]
    seed: u64,
    /// The number of descendants, not counting those forked later to change PID or on TERM
    #[arg(long)]
    size: u32,
    /// The main process's exit code
    #[arg(long)]
    exit: i32,
    /// Have the main process exit by itself after this long
    #[arg(long)]
    life_us: Option<u64>,
    /// Have the main process ignore TERM
    #[arg(long)]
    stubborn: bool,
    /// Once the tree is ready, try to send "soak" to this address, and log "sent ADDRESS"
    #[arg(long)]
    send: Vec<SocketAddr>,
    /// Then change a file as `edit` does, and log "edited"; the first failure ends the edits
    #[arg(long, num_args = 3, value_names = ["VERB", "PATH", "VALUE"])]
    edit: Vec<OsString>,
}

impl RandomTree {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        record.log("started")?;
        let term = Blocked::new([libc::SIGTERM]);
        if let Role::Descendant(mut rng) = fork_tree(Rng::with_seed(self.seed), self.size)? {
            run_descendant(&mut rng, &term)?;
            return Ok(0);
        }
        record.mark_ready()?;
        self.send_and_edit(record)?;
        let lifetime = match self.life_us {
            Some(micros) => Duration::from_micros(micros),
            None => LIFETIME,
        };
        // A stubborn process waits on the empty set, so its TERM stays pending.
        let stop_signals = if self.stubborn {
            Blocked::new([])
        } else {
            term
        };
        if await_signal(&stop_signals, lifetime) {
            record.log("stopped")?;
        } else {
            record.log("done")?;
        }
        Ok(self.exit)
    }

    fn send_and_edit(&self, record: &Record) -> io::Result<()> {
        for address in &self.send {
            if let Ok(mut stream) = TcpStream::connect(address)
                && stream.write_all(b"soak").is_ok()
            {
                record.log(format_args!("sent {address}"))?;
            }
        }
        for [verb, path, value] in self.edit.as_chunks().0 {
            if let Err(error) = edit(&verb.to_string_lossy(), path.as_ref(), value) {
                return record.log(format_args!("not edited: {error}"));
            }
            record.log("edited")?;
        }
        Ok(())
    }
}

/// The place of a process in the tree.
enum Role {
    Root,
    /// Each descendant has its own generator, so its behaviour does not depend on scheduling.
    Descendant(Rng),
}

/// Forks `size` descendants in a random shape, and returns in every process of the tree.
fn fork_tree(mut rng: Rng, mut size: u32) -> io::Result<Role> {
    let mut is_root = true;
    while size > 0 {
        let subtree_size = rng.u32(1..=size);
        let child_rng = rng.fork();
        if sys::fork()?.is_parent() {
            size -= subtree_size;
            continue;
        }
        // The child goes on with the loop to fork the rest of its subtree.
        is_root = false;
        rng = child_rng;
        size = subtree_size - 1;
        match rng.u8(..4) {
            0 => {
                setsid()?;
            }
            1 => setpgid(None, None)?,
            _ => {}
        }
    }
    if is_root {
        Ok(Role::Root)
    } else {
        Ok(Role::Descendant(rng))
    }
}

/// Acts out one randomly chosen behaviour. TERM is blocked, so only waiting for it heeds it.
fn run_descendant(rng: &mut Rng, term: &Blocked) -> io::Result<()> {
    match rng.u8(..8) {
        // The process exits early. It orphans its children, and is a zombie while its parent lives.
        0 => sleep(Duration::from_micros(rng.u64(..3000))),
        // The process ignores TERM.
        1 => sleep(LIFETIME),
        // The process is suspended, so it needs CONT to see TERM.
        2 => {
            kill_process(getpid(), Signal::STOP)?;
            await_signal(term, LIFETIME);
        }
        // The process answers TERM by forking a child that ignores it.
        3 => {
            if await_signal(term, LIFETIME) && sys::fork()?.is_child() {
                sleep(LIFETIME);
            }
        }
        // The process changes its PID and session to evade the sweep.
        4 => {
            await_signal(term, Duration::from_micros(rng.u64(..10_000)));
            for _ in 0..rng.u32(1..=MAX_HOPS) {
                if sys::fork()?.is_parent() {
                    return Ok(());
                }
                setsid()?;
            }
            sleep(LIFETIME);
        }
        // The process exits on TERM.
        _ => {
            await_signal(term, LIFETIME);
        }
    }
    Ok(())
}

/// Returns whether a signal arrives in time. Unlike [`Blocked::take`], this keeps waiting after the
/// process has been suspended and continued.
fn await_signal(signals: &Blocked, limit: Duration) -> bool {
    loop {
        if signals.take(limit).is_some() {
            return true;
        }
        if io::Error::last_os_error().kind() != io::ErrorKind::Interrupted {
            return false;
        }
    }
}
