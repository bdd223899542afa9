//! Writes the maps of a new user namespace.
//!
//! The kernel lets a process map only its own ids. Root maps more from outside, and for anyone else
//! the setuid `newuidmap` and `newgidmap` do, as far as `/etc/subuid` and `/etc/subgid` allow.

use std::fs::File;
use std::io::{PipeReader, PipeWriter, Read, pipe};
use std::os::fd::{AsFd, OwnedFd};
use std::process::{Child, Command, Stdio};

use boundary_supervisor::tree::proc;
use boundary_supervisor::writer::print_error;
use boundary_sys::error::{Step, StepError};
use boundary_sys::kernel_file;
use boundary_sys::sandbox::unshare;
use rustix::fs::CWD;
use rustix::process::Pid;
use rustix::thread::UnshareFlags;

use super::id_maps::{Extent, IdMaps};
use crate::runtime::helper_process::HelperProcess;
use crate::spec::id_range::{NEWGIDMAP, NEWUIDMAP, may_map_any_id};

const STEP_FROM_OUTSIDE: &str = "map the image's ids";

/// Maps that have yet to be written. This is made before the fork into the namespace.
pub(crate) struct PendingMaps {
    maps: IdMaps,
    /// The process in the namespace waits on this pipe for the part that is done from outside.
    pipe: Option<(PipeReader, PipeWriter)>,
}

impl PendingMaps {
    pub(crate) fn new(maps: IdMaps) -> Result<Self, StepError> {
        let mut pending = Self { maps, pipe: None };
        if pending.maps.users.len() > 1 || pending.maps.groups.len() > 1 {
            pending.pipe = Some(pipe().step("make a pipe")?);
        }
        Ok(pending)
    }

    /// Starts the part that is done from outside. The process in the namespace learns how it went.
    pub(crate) fn start_from_outside(self, process: Pid) -> MapPrograms {
        let mut programs = MapPrograms(Vec::new());
        let (Some((_, writer)), Some(pid)) = (&self.pipe, proc::translate(process)) else {
            return programs;
        };
        let maps = [
            ("uid_map", NEWUIDMAP, &self.maps.users),
            ("gid_map", NEWGIDMAP, &self.maps.groups),
        ];
        for (file, program, map) in maps {
            if map.len() == 1 {
                continue;
            }
            if may_map_any_id() {
                let _ = kernel_file::write(CWD, &format!("/proc/{pid}/{file}"), &text_of(map));
            } else if let Ok(writer) = writer.try_clone() {
                let mut command = Command::new(program);
                command
                    .arg(pid.to_string())
                    .args(text_of(map).split_whitespace());
                // Only the new process waits for it, so a slow name service cannot delay a stop.
                command.stdin(Stdio::null()).stdout(writer);
                // Our descriptors are all close-on-exec, so its reason for a refusal needs this.
                command.stderr(std::io::stderr());
                match command.spawn() {
                    Ok(child) => programs.0.push(child),
                    Err(error) if self.maps.needs_all => {
                        print_error(format_args!("cannot start {program}: {error}"))
                    }
                    Err(_) => {}
                }
            }
        }
        programs
    }

    /// Waits for the outside, and writes what is still missing. The process in the namespace calls this.
    pub(crate) fn finish_from_inside(self) -> Result<(), StepError> {
        let (mut has_users, mut has_groups) = (false, false);
        if let Some((mut reader, writer)) = self.pipe {
            drop(writer);
            let _ = reader.read_to_end(&mut Vec::new());
            (has_users, has_groups) = (
                is_written("/proc/self/uid_map"),
                is_written("/proc/self/gid_map"),
            );
        }
        if self.maps.needs_all && !(has_users && has_groups) {
            return Err(refused_from_outside());
        }
        if !has_users {
            kernel_file::write(CWD, "/proc/self/uid_map", &text_of(&self.maps.users[..1]))
                .step("write uid_map in the user namespace")?;
        }
        if !has_groups {
            // The kernel lets an ordinary user write `gid_map` only once `setgroups` is denied.
            kernel_file::write(CWD, "/proc/self/setgroups", "deny")
                .step("write setgroups in the user namespace")?;
            kernel_file::write(CWD, "/proc/self/gid_map", &text_of(&self.maps.groups[..1]))
                .step("write gid_map in the user namespace")?;
        }
        Ok(())
    }
}

fn text_of(map: &[Extent]) -> String {
    map.iter().map(|extent| format!("{extent}\n")).collect()
}

fn is_written(map: &str) -> bool {
    kernel_file::read(CWD, map).is_ok_and(|text| !text.is_empty())
}

fn refused_from_outside() -> StepError {
    StepError::because(
        STEP_FROM_OUTSIDE,
        "the kernel, newuidmap or newgidmap refused them",
    )
}

/// The programs that are writing a namespace's maps. Dropping this ends them.
pub(crate) struct MapPrograms(Vec<Child>);

impl Drop for MapPrograms {
    fn drop(&mut self) {
        for program in &mut self.0 {
            if program.kill().is_ok() {
                let _ = program.wait();
            }
        }
    }
}

/// Creates a user namespace that has no process in it. Both maps must have several extents.
pub(crate) fn create(maps: IdMaps) -> Result<OwnedFd, StepError> {
    const STEP: &str = "create a user namespace";
    let (mut reader, writer) = pipe().step(STEP)?;
    let helper = HelperProcess::start(&[writer.as_fd()], |parent| {
        let is_created = unshare(UnshareFlags::NEWUSER).is_ok();
        let _ = rustix::io::write(&writer, &[is_created.into()]);
        parent.wait();
    })?;
    drop(writer);
    let mut is_created = [0];
    let (Ok(1), [1], Some(pid)) = (
        reader.read(&mut is_created),
        is_created,
        proc::translate(helper.pid()),
    ) else {
        return Err(StepError::because(STEP, "the kernel refused it"));
    };
    for program in &mut PendingMaps::new(maps)?.start_from_outside(helper.pid()).0 {
        let _ = program.wait();
    }
    if !["uid_map", "gid_map"]
        .iter()
        .all(|map| is_written(&format!("/proc/{pid}/{map}")))
    {
        return Err(refused_from_outside());
    }
    Ok(File::open(format!("/proc/{pid}/ns/user"))
        .step(STEP)?
        .into())
}
