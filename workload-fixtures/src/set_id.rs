//! Gives privileges to files with each system call that can, and says how each went.

use std::fs::{self, File};
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::fs::{PermissionsExt, symlink};

use libc::c_long;
use nix::errno::Errno;

use crate::sys::Argument::{self, Bytes, Number};
use crate::sys::raw_call;

const SYS_FCHMODAT2: c_long = 452;
const SYS_SETXATTRAT: c_long = 463;
const MODE: Argument = Number(0o6777);
const HERE: Argument = Number(libc::AT_FDCWD as c_long);
const CREATE: c_long = (libc::O_CREAT | libc::O_WRONLY) as c_long;
const CAPABILITIES: Argument = Bytes(b"security.capability\0");
/// This is the second revision of that attribute, with `CAP_NET_BIND_SERVICE` permitted.
const MAY_BIND: [u32; 5] = [0x0200_0000, 1 << 10, 0, 0, 0];

/// Make a set-id file in each way, in the working directory, and print "WAY ok" or "WAY ERRNO"
#[derive(clap::Args)]
pub struct SetId {
    /// Each is the name of a system call or of another way, and becomes the file's name
    ways: Vec<String>,
    /// Instead, change the mode of a link's target while the link flips between these two files
    #[arg(long, num_args = 2)]
    flip: Vec<String>,
}

impl SetId {
    pub fn run(self) -> io::Result<i32> {
        if let [first, second] = &self.flip[..] {
            return change_mode_through_flipping_link([first.clone(), second.clone()]);
        }
        for way in self.ways {
            match try_way(&way) {
                Ok(_) => println!("{way} ok"),
                Err(error) => println!("{way} {:?}", Errno::try_from(error)?),
            }
        }
        Ok(0)
    }
}

fn try_way(way: &str) -> io::Result<c_long> {
    let name = format!("{way}\0");
    let name = Bytes(name.as_bytes());
    match way {
        "openat" => raw_call(libc::SYS_openat, &[HERE, name, Number(CREATE), MODE]),
        "mknodat" => raw_call(libc::SYS_mknodat, &[HERE, name, MODE]),
        #[cfg(target_arch = "x86_64")]
        "open" => raw_call(libc::SYS_open, &[name, Number(CREATE), MODE]),
        #[cfg(target_arch = "x86_64")]
        "creat" => raw_call(libc::SYS_creat, &[name, MODE]),
        #[cfg(target_arch = "x86_64")]
        "mknod" => raw_call(libc::SYS_mknod, &[name, MODE]),
        "openat2" => {
            let how = [CREATE, 0o6777, 0].map(c_long::to_ne_bytes).concat();
            raw_call(libc::SYS_openat2, &[HERE, name, Bytes(&how), Number(24)])
        }
        "tmpfile" => {
            let flags = Number((libc::O_TMPFILE | libc::O_WRONLY).into());
            let fd = raw_call(libc::SYS_openat, &[HERE, Bytes(b".\0"), flags, MODE])?;
            let path = format!("/proc/self/fd/{fd}\0");
            let follow = Number(libc::AT_SYMLINK_FOLLOW.into());
            let arguments = [HERE, Bytes(path.as_bytes()), HERE, name, follow];
            raw_call(libc::SYS_linkat, &arguments)
        }
        "listener" => {
            let flags = Number(libc::SECCOMP_FILTER_FLAG_NEW_LISTENER as c_long);
            // With no program, a kernel that hears of the call answers `EFAULT`.
            let set_filter = Number(libc::SECCOMP_SET_MODE_FILTER.into());
            raw_call(libc::SYS_seccomp, &[set_filter, flags])
        }
        _ => change_file(way, name, &File::create(way)?),
    }
}

fn change_file(way: &str, name: Argument, file: &File) -> io::Result<c_long> {
    let fd = Number(file.as_raw_fd().into());
    let value = MAY_BIND.map(u32::to_le_bytes).concat();
    let set_capabilities =
        |call, file| raw_call(call, &[file, CAPABILITIES, Bytes(&value), Number(20)]);
    match way {
        #[cfg(target_arch = "x86_64")]
        "chmod" => raw_call(libc::SYS_chmod, &[name, MODE]),
        "fchmod" => raw_call(libc::SYS_fchmod, &[fd, MODE]),
        "fchmodat" => raw_call(libc::SYS_fchmodat, &[HERE, name, MODE]),
        "fchmodat2" => {
            let empty_path = Number(libc::AT_EMPTY_PATH.into());
            raw_call(SYS_FCHMODAT2, &[fd, Bytes(b"\0"), MODE, empty_path])
        }
        "proc" => {
            let path = format!("/proc/self/fd/{}\0", file.as_raw_fd());
            raw_call(libc::SYS_fchmodat, &[HERE, Bytes(path.as_bytes()), MODE])
        }
        "setxattr" => set_capabilities(libc::SYS_setxattr, name),
        "lsetxattr" => set_capabilities(libc::SYS_lsetxattr, name),
        "fsetxattr" => set_capabilities(libc::SYS_fsetxattr, fd),
        "setxattrat" => {
            let place = [value.as_ptr() as u64, 20].map(u64::to_le_bytes).concat();
            let arguments = [
                HERE,
                name,
                Number(0),
                CAPABILITIES,
                Bytes(&place),
                Number(16),
            ];
            raw_call(SYS_SETXATTRAT, &arguments)
        }
        "user-attribute" => {
            let arguments = [name, Bytes(b"user.note\0"), Bytes(&value), Number(20)];
            raw_call(libc::SYS_setxattr, &arguments)
        }
        _ => panic!("there is no way {way:?}"),
    }
}

/// Goes on until it has often seen both a success and a refusal, so that the two have really raced.
fn change_mode_through_flipping_link(targets: [String; 2]) -> io::Result<i32> {
    const WANTED: u32 = 100;
    const MAX_TRIES: u32 = 100_000;
    symlink(&targets[0], "link")?;
    std::thread::spawn(move || {
        for target in targets.iter().cycle() {
            let _ = symlink(target, "next").and_then(|()| fs::rename("next", "link"));
        }
    });
    let (mut done, mut refused) = (0, 0);
    for _ in 0..MAX_TRIES {
        match fs::set_permissions("link", fs::Permissions::from_mode(0o4755)) {
            Ok(()) => done += 1,
            Err(_) => refused += 1,
        }
        if done.min(refused) >= WANTED {
            return Ok(0);
        }
    }
    println!("{done} were done, and {refused} refused");
    Ok(1)
}
