//! A random process tree, which its seed alone describes.

use std::io;
use std::thread::sleep;
use std::time::Duration;

use fastrand::Rng;
use rustix::process::{Signal, getpid, kill_process, setpgid, setsid};

use crate::record::Record;
use crate::sys::{self, Blocked};

/// Longer than any test waits, so that a process that nothing ends is seen to leak.
const LIFE: Duration = Duration::from_secs(120);
const MOST_HOPS: u32 = 8;

/// Grow a tree of awkward processes; log "started", and "done" or "stopped" just before the main one exits
#[derive(clap::Args)]
pub struct RandomTree {
    #[arg(long)]
    seed: u64,
    /// The number of descendants, less those that they start on the move or on TERM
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
}

impl RandomTree {
    pub fn run(self, record: &Record) -> io::Result<i32> {
        record.log("started")?;
        let term = Blocked::new([libc::SIGTERM]);
        if let Some(mut descendant) = branch(Rng::with_seed(self.seed), self.size)? {
            return misbehave(&mut descendant, &term).map(|()| 0);
        }
        record.mark_ready()?;
        let life = self.life_us.map_or(LIFE, Duration::from_micros);
        let heeded = Blocked::new((!self.stubborn).then_some(libc::SIGTERM));
        record.log(if await_signal(&heeded, life) {
            "stopped"
        } else {
            "done"
        })?;
        Ok(self.exit)
    }
}

/// Forks `size` descendants in a random shape. Each of them returns with its own dice, and the root with none.
fn branch(mut dice: Rng, mut size: u32) -> io::Result<Option<Rng>> {
    let mut is_descendant = false;
    while size > 0 {
        let (share, childs_dice) = (dice.u32(1..=size), dice.fork());
        size -= share;
        if sys::fork()? {
            (dice, size, is_descendant) = (childs_dice, share - 1, true);
            match dice.u8(..4) {
                0 => drop(setsid()?),
                1 => setpgid(None, None)?,
                _ => {}
            }
        }
    }
    Ok(is_descendant.then_some(dice))
}

fn misbehave(dice: &mut Rng, term: &Blocked) -> io::Result<()> {
    match dice.u8(..8) {
        // Orphans its children, and is a zombie for as long as its parent lives.
        0 => sleep(Duration::from_micros(dice.u64(..3000))),
        1 => sleep(LIFE),
        2 => {
            kill_process(getpid(), Signal::STOP)?;
            await_signal(term, LIFE);
        }
        // Answers TERM with a helper that ignores it.
        3 => {
            if await_signal(term, LIFE) && sys::fork()? {
                sleep(LIFE);
            }
        }
        // Runs from the sweep.
        4 => {
            await_signal(term, Duration::from_micros(dice.u64(..10_000)));
            for _ in 0..dice.u32(1..=MOST_HOPS) {
                if !sys::fork()? {
                    return Ok(());
                }
                setsid()?;
            }
            sleep(LIFE);
        }
        _ => drop(await_signal(term, LIFE)),
    }
    Ok(())
}

/// Unlike [`Blocked::take`], this outlasts being suspended and continued.
fn await_signal(signals: &Blocked, limit: Duration) -> bool {
    loop {
        match signals.take(limit) {
            None if io::Error::last_os_error().kind() == io::ErrorKind::Interrupted => {}
            signal => return signal.is_some(),
        }
    }
}
