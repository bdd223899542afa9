//! Implements `boundary cp`.

use std::ffi::OsStr;
use std::os::fd::AsFd;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use boundary_report::{Exit, FAILED};
use boundary_supervisor::descriptors::empty_pipe;
use boundary_supervisor::writer::print_error;
use boundary_sys::error::Step;
use boundary_sys::process::{self, Forked};
use boundary_sys::signal::Signal;
use clap::Args;
use rustix::pipe::{PipeFlags, pipe_with};
use rustix::process::{Pid, WaitOptions, waitpid};

use super::exec::Exec;
use super::override_options::OverrideOptions;
use super::state_options::StateLocation;
use crate::error::{Result, refuse};
use crate::runtime::caller::Caller;
use crate::spec::values;
use crate::transfer::{CUT_OFF, HIGHEST_ERRNO, Operation, Side};

/// A command can make a sparse file of any size at no cost, and its copy would fill the host's disk.
const DEFAULT_MAX_DOWNLOAD: u64 = 10 << 30;

#[derive(Args, Debug, PartialEq)]
pub(super) struct Cp {
    /// What to copy
    source: PathBuf,
    /// Its new path, or the folder to copy it into
    target: PathBuf,
    /// With -, pass one file's content and not an archive
    #[arg(long)]
    raw: bool,
    /// If a copy fails, exit with its errno and not with 1
    #[arg(long)]
    errno: bool,
    /// Fail if a download is larger [default: 10G]
    #[arg(long, value_name = "SIZE", value_parser = values::size, allow_hyphen_values = true)]
    max_size: Option<u64>,
    /// Use this user's rights inside
    #[arg(long, value_name = "USER[:GROUP]")]
    user: Option<String>,
    #[command(flatten)]
    location: StateLocation,
}

impl Cp {
    pub(super) fn execute(self, mut caller: Caller) -> Result<Exit> {
        let (inside, on_host) = self.operations()?;
        let stream_number = i32::from(inside.writes_to_stream());
        // The other standard descriptor is no part of the copy, and may be a terminal.
        caller.descriptors.retain(|number| number <= 2);
        caller
            .descriptors
            .insert(1 - stream_number, empty_pipe().step("make a pipe")?);
        let mut host_end = None;
        if let Some(operation) = on_host {
            host_end = Some(start_host_end(&operation, stream_number, &mut caller)?);
        }

        // An absolute path must work from a folder that the sandbox does not have.
        let path = inside_path(&self.source).or(inside_path(&self.target));
        let cwd = path.is_some_and(Path::is_absolute).then(|| "/".into());
        let overrides = OverrideOptions::with_directory_and_user(cwd, self.user);
        let inner = Exec::of_transfer(&inside, self.location, overrides).execute(caller);
        let outer = host_end.map_or(0, wait_for_status);
        let status = joint_status([cut_off_if_broken(inner?), outer]);
        let is_error_number = (1..=HIGHEST_ERRNO).contains(&status.into());
        if is_error_number && !self.errno {
            return Ok(Exit::Code(1));
        }
        Ok(Exit::Code(status))
    }

    /// Returns what the sandbox's end does, and what the host's does unless that is a stream.
    fn operations(&self) -> Result<(Operation, Option<Operation>)> {
        let (source, target) = (&self.source, &self.target);
        let is_stream = |path: &Path| path == Path::new("-");
        if self.raw && !is_stream(source) && !is_stream(target) {
            refuse!("--raw is for a copy to or from `-`; leave it out");
        }
        if self.max_size.is_some() && (inside_path(target).is_some() || is_stream(target)) {
            refuse!("--max-size is for a copy to a path of the host; leave it out");
        }
        let unpack = |from: Option<&Path>, to: &Path, max_size| Operation::Unpack {
            target: to.into(),
            source: from.map(PathBuf::from),
            max_size,
        };
        Ok(match (inside_path(source), inside_path(target)) {
            (Some(from), None) if self.raw => (Operation::Read(from.into()), None),
            (Some(from), None) if is_stream(target) => (Operation::Pack(from.into()), None),
            (Some(from), None) => {
                let max_size = self.max_size.unwrap_or(DEFAULT_MAX_DOWNLOAD);
                let on_host = unpack(Some(from), target, Some(max_size));
                (Operation::Pack(from.into()), Some(on_host))
            }
            (None, Some(to)) if self.raw => (Operation::Write(to.into()), None),
            (None, Some(to)) if is_stream(source) => (unpack(None, to, None), None),
            (None, Some(to)) => {
                let on_host = Operation::Pack(source.clone());
                (unpack(Some(source), to, None), Some(on_host))
            }
            _ => {
                refuse!("one of the two paths must be inside the boundary; put `:` before that one")
            }
        })
    }
}

/// An end whose stream was cut has failed only because the other has, so the other's status wins.
fn joint_status(statuses: [u8; 2]) -> u8 {
    for status in statuses {
        if status != 0 && status != CUT_OFF {
            return status;
        }
    }
    if statuses.contains(&CUT_OFF) {
        print_error("the stream ended before the copy was complete");
        return CUT_OFF;
    }
    0
}

/// A lone `:` stands for the working directory inside.
fn inside_path(argument: &Path) -> Option<&Path> {
    match argument.as_os_str().as_bytes().strip_prefix(b":")? {
        b"" => Some(Path::new(".")),
        path => Some(Path::new(OsStr::from_bytes(path))),
    }
}

/// Forks the host's end, and gives the other end of its stream to the caller's descriptors.
fn start_host_end(operation: &Operation, stream_number: i32, caller: &mut Caller) -> Result<Pid> {
    let (mut ours, mut theirs) = pipe_with(PipeFlags::CLOEXEC).step("make a pipe")?;
    if operation.writes_to_stream() {
        (ours, theirs) = (theirs, ours);
    }
    let Forked::Parent(child) = process::fork().step("fork the host's end of the copy")? else {
        drop(theirs);
        caller.signals.restore();
        process::exit(operation.perform(ours.as_fd(), Side::Host))
    };
    caller.descriptors.insert(stream_number, theirs);
    Ok(child)
}

fn wait_for_status(child: Pid) -> u8 {
    let Ok(Some((_, status))) = waitpid(Some(child), WaitOptions::empty()) else {
        return FAILED;
    };
    match (
        status.exit_status(),
        status.terminating_signal().and_then(Signal::new),
    ) {
        (Some(code), _) => code as u8,
        (None, Some(signal)) => cut_off_if_broken(Exit::Signal(signal)),
        (None, None) => FAILED,
    }
}

fn cut_off_if_broken(exit: Exit) -> u8 {
    if exit == Exit::Signal(Signal::PIPE) {
        CUT_OFF
    } else {
        exit.status()
    }
}
