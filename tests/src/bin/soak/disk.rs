//! Gives a worker a small file system of its own, which can be made full at any instant.

use std::ffi::CString;
use std::path::{Path, PathBuf};

use rustix::fs::{XattrFlags, setxattr, statvfs};
use rustix::io::Errno;
use rustix::mount::{MountFlags, mount, mount_bind, mount_remount};
use tempfile::TempDir;

use crate::plan::Room;

const FULL_SIZE: &str = "size=64m,nr_inodes=10000";

pub struct Disk {
    path: PathBuf,
    /// Before Linux 6.6 a tmpfs cannot hold a workspace, so this folder of the machine's stands in.
    stand_in: Option<TempDir>,
}

impl Disk {
    pub fn mount_at(path: PathBuf) -> Self {
        mount_tmpfs(&path, &format!("mode=755,{FULL_SIZE}"));
        if setxattr(&path, "user.soak", b"", XattrFlags::empty()).is_ok() {
            // A sandbox keeps a record there of each folder that it has made writable.
            mount_tmpfs(Path::new("/var/tmp"), "mode=1777");
            let stand_in = None;
            return Self { path, stand_in };
        }
        let folder = tempfile::tempdir_in("/var/tmp").expect("make a folder in /var/tmp");
        mount_bind(folder.path(), &path).expect("mount that folder");
        let stand_in = Some(folder);
        Self { path, stand_in }
    }

    pub fn can_be_filled(&self) -> bool {
        self.stand_in.is_none()
    }

    /// Shrinks the disk to what it holds and this much more, if it [can be filled](Self::can_be_filled).
    pub fn leave_only(&self, room: Room) {
        while self.can_be_filled() {
            let usage = statvfs(&self.path).expect("measure the disk");
            let options = match room {
                // A size of zero would mean no limit.
                Room::Blocks(spare) => {
                    let blocks = (usage.f_blocks - usage.f_bfree + spare).max(1);
                    format!("nr_blocks={blocks}")
                }
                Room::Inodes(spare) => {
                    format!("nr_inodes={}", usage.f_files - usage.f_ffree + spare)
                }
            };
            match mount_remount(&self.path, MountFlags::empty(), options) {
                // More has been written since the measurement.
                Err(Errno::INVAL) => {}
                result => return result.expect("shrink the disk"),
            }
        }
    }

    /// Gives the disk its full size again.
    pub fn make_room(&self) {
        if self.can_be_filled() {
            mount_remount(&self.path, MountFlags::empty(), FULL_SIZE).expect("enlarge the disk");
        }
    }
}

fn mount_tmpfs(path: &Path, options: &str) {
    let options = CString::new(options).expect("no NUL");
    mount("soak", path, "tmpfs", MountFlags::empty(), &*options).expect("mount a tmpfs");
}
