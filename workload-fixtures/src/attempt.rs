//! Tries things that a sandbox may refuse, and says how each went.

use std::fs::{self, File};
use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::linux::net::SocketAddrExt;
use std::os::unix::fs::{OpenOptionsExt, PermissionsExt};
use std::os::unix::net::{SocketAddr, UnixListener, UnixStream};

use rustix::fs::{StatVfsMountFlags, statvfs};
use rustix::mount::{MountFlags, mount_remount};
use rustix::net::{AddressFamily, SocketType, ipproto, socket};

use crate::sys::{self, Call};

/// `send` writes this much, which is more than one read of a relay takes.
const SENT_BYTES: usize = 1 << 20;

/// Try each action, and print a line for it: "ACTION ok", with what it found, or "ACTION refused:
/// WHY"
#[derive(clap::Args)]
pub struct Attempt {
    /// Each is VERB or VERB:OBJECT
    actions: Vec<String>,
}

impl Attempt {
    pub fn run(self) -> io::Result<i32> {
        for action in self.actions {
            let (verb, object) = action.split_once(':').unwrap_or((&action, ""));
            match perform(verb, object) {
                Ok(found) => println!("{action} ok {}", found.trim().escape_debug()),
                Err(error) => println!("{action} refused: {error}"),
            }
        }
        Ok(0)
    }
}

/// Performs one action, and returns what it read, if anything.
fn perform(verb: &str, object: &str) -> io::Result<String> {
    match verb {
        "read" => Ok(String::from_utf8_lossy(&fs::read(object)?).into()),
        "link" => Ok(fs::read_link(object)?.display().to_string()),
        "fetch" => fetch(object),
        "list" => {
            let mut names: Vec<_> = fs::read_dir(object)?
                .flatten()
                .map(|entry| entry.file_name().display().to_string())
                .collect();
            names.sort();
            Ok(names.join(" "))
        }
        _ => {
            perform_without_output(verb, object)?;
            Ok(String::new())
        }
    }
}

fn perform_without_output(verb: &str, object: &str) -> io::Result<()> {
    match verb {
        "write" => File::options()
            .append(true)
            .create(true)
            .custom_flags(libc::O_NONBLOCK)
            .open(object)?
            .write_all(b"+"),
        "open" => File::options().write(true).open(object).map(drop),
        "writable-mount" => check_mount_is_writable(object),
        "mkdir" => fs::create_dir(object),
        "remove" => fs::remove_file(object),
        "chmod" => fs::set_permissions(object, fs::Permissions::from_mode(0o700)),
        "rename" => {
            let aside = format!("{object}.aside");
            fs::rename(object, &aside)?;
            fs::rename(aside, object)
        }
        "remount" => Ok(mount_remount(object, MountFlags::BIND, "")?),
        "unix" => UnixStream::connect(object).map(drop),
        "abstract" => UnixStream::connect_addr(&SocketAddr::from_abstract_name(object)?).map(drop),
        "tcp" => {
            TcpStream::connect((Ipv4Addr::LOCALHOST, object.parse().expect("a port"))).map(drop)
        }
        "send" => TcpStream::connect(object)?.write_all(&vec![b'+'; SENT_BYTES]),
        "serve-unix" => {
            let _listener = UnixListener::bind(object)?;
            UnixStream::connect(object).map(drop)
        }
        "listen" => TcpListener::bind(format!("127.0.0.1:{object}")).map(drop),
        "ping-socket" => {
            Ok(socket(AddressFamily::INET, SocketType::DGRAM, Some(ipproto::ICMP)).map(drop)?)
        }
        "serve-tcp" => serve_tcp(),
        "pty" => Ok(rustix::pty::openpt(rustix::pty::OpenptFlags::RDWR).map(drop)?),
        "user-namespace" => sys::attempt(Call::UserNamespace),
        "keyring" => sys::attempt(Call::Keyring),
        "type" => sys::attempt(Call::InjectInput),
        "foreign-abi" => sys::attempt(Call::ForeignAbi),
        _ => panic!("there is no action {verb:?}"),
    }
}

/// Looks up `HOST:PORT` through the C library, and returns all that the server sends.
fn fetch(destination: &str) -> io::Result<String> {
    io::read_to_string(TcpStream::connect(destination)?)
}

fn check_mount_is_writable(path: &str) -> io::Result<()> {
    if statvfs(path)?.f_flag.contains(StatVfsMountFlags::RDONLY) {
        return Err(io::ErrorKind::ReadOnlyFilesystem.into());
    }
    Ok(())
}

/// Sends one byte from a client to a server on the loopback interface.
fn serve_tcp() -> io::Result<()> {
    let server = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    TcpStream::connect(server.local_addr()?)?.write_all(b"+")?;
    server.accept()?.0.read_exact(&mut [0])
}
