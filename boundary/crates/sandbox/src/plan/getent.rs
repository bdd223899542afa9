//! Asks the host's name services through `getent`, since a static program cannot load them.

use std::io::Read;
use std::path::Path;
use std::process::{ChildStdout, Command, Stdio};
use std::time::{Duration, Instant};

use boundary_sys::poll::Poll;

/// `PATH` is not searched, because an earlier command may have written to a folder on it.
const PROGRAMS: [&str; 3] = [
    "/usr/bin/getent",
    "/bin/getent",
    "/run/current-system/sw/bin/getent",
];
const TIME_LIMIT: Duration = Duration::from_secs(1);
const MAX_OUTPUT: usize = 1024 * 1024;

/// Returns the lines that `database` has for these ids, or nothing if there is no timely answer.
pub(super) fn look_up(database: &str, ids: &[u32]) -> Option<Vec<u8>> {
    let program = PROGRAMS.iter().find(|path| Path::new(path).exists())?;
    let mut child = Command::new(program)
        .arg(database)
        .args(ids.iter().map(u32::to_string))
        .env_clear()
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(Stdio::null())
        .spawn()
        .ok()?;
    let output = child.stdout.take().and_then(read_in_time);
    let _ = child.kill();
    let _ = child.wait();
    output
}

fn read_in_time(mut pipe: ChildStdout) -> Option<Vec<u8>> {
    let deadline = Instant::now() + TIME_LIMIT;
    let mut output = Vec::new();
    while Instant::now() < deadline && output.len() <= MAX_OUTPUT {
        if !Poll::default()
            .read(&pipe)
            .until(deadline)
            .wait()
            .has(&pipe)
        {
            continue;
        }
        let mut bytes = [0; 4096];
        match pipe.read(&mut bytes).ok()? {
            0 => return Some(output),
            count => output.extend(&bytes[..count]),
        }
    }
    None
}
