//! Adds ordinary users, who exist only in the benchmark's mount namespace.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::{PermissionsExt, chown};
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use rustix::mount::mount_bind;

use crate::subject::Bench;

const ID_WITH_RANGE: u32 = 60_001;
const ID_WITHOUT_RANGE: u32 = 60_002;

pub struct User {
    /// The name in the benchmark's output.
    pub label: &'static str,
    /// What a report calls the ids that this user's images have.
    pub image_ids: &'static str,
    id: u32,
    home: PathBuf,
}

/// Returns root, a user with a range of ids, and a user without.
pub fn add_all(bench: &Bench) -> [User; 3] {
    let folder = bench.folder.path();
    fs::set_permissions(folder, Permissions::from_mode(0o755)).unwrap();
    let ranges = folder.join("id-ranges");
    fs::write(&ranges, format!("{ID_WITH_RANGE}:3000000:65536\n")).unwrap();
    for file in ["/etc/subuid", "/etc/subgid"] {
        mount_bind(&ranges, file).expect("mount the ranges; they need Debian's uidmap");
    }
    let root = User {
        label: "root",
        image_ids: "range",
        id: 0,
        home: folder.join("home"),
    };
    [
        root,
        User::add(bench, "with a range", "range", ID_WITH_RANGE),
        User::add(bench, "with one id", "pretended", ID_WITHOUT_RANGE),
    ]
}

/// A sandbox keeps its records of first use outside the home, and ours must not outlast the users.
pub fn remove_records() {
    for id in [ID_WITH_RANGE, ID_WITHOUT_RANGE] {
        fs::remove_dir_all(format!("/var/tmp/boundary-folders-{id}")).unwrap();
    }
}

impl User {
    fn add(bench: &Bench, label: &'static str, image_ids: &'static str, id: u32) -> Self {
        let home = bench.folder.path().join(format!("home{id}"));
        for folder in [home.clone(), home.join("work")] {
            fs::create_dir(&folder).unwrap();
            chown(&folder, Some(id), Some(id)).unwrap();
        }
        // This is the benchmark's own file, which is mounted on /etc/passwd.
        let passwd = bench.folder.path().join("passwd");
        let mut passwd = File::options().append(true).open(passwd).unwrap();
        writeln!(passwd, "user{id}:x:{id}:{id}::{}:/bin/sh", home.display()).unwrap();
        Self {
            label,
            image_ids,
            id,
            home,
        }
    }

    /// Builds a command as [`Bench::command`] does, but to run as this user.
    pub fn command(&self, bench: &Bench, words: &str) -> Command {
        let mut command = bench.command(words);
        // Charliecloud insists on this variable.
        command.env("USER", "user").env("HOME", &self.home);
        if self.id != 0 {
            command.current_dir(self.home.join("work"));
            command.uid(self.id).gid(self.id);
        }
        command
    }
}
