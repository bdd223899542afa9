//! Starts real servers in the world's network. They end with the test's PID namespace.

use std::fs;
use std::net::{IpAddr, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::PathBuf;
use std::process::Command;

use boundary_tests::network::{SITE, TestNetwork};
use boundary_tests::*;
use rustix::process::{getegid, geteuid};

pub(crate) const APACHE: &str = "/usr/sbin/apache2";
/// The first name has only an IPv4 address, and the second only an IPv6 one.
pub(crate) const HOSTS: [&str; 2] = ["example.org", "six.example.org"];
/// The text of the web server's `/page`, and of `/no-upgrade`, where it declines a switch to HTTP/2.
pub(crate) const PAGE: &str = "hello\n";
/// The certificate of the test's own authority, in the working folder.
pub(crate) const AUTHORITY: &str = "authority.pem";

const NOBODY: u32 = 65534;

const MAKE_CERTIFICATES: &str = "
    certify() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc \"$@\"; }
    certify -subj /CN=authority -addext keyUsage=keyCertSign -keyout authority.key -out authority.pem
    certify -subj /CN=example.org -CA authority.pem -CAkey authority.key \
        -addext basicConstraints=CA:FALSE \
        -addext 'subjectAltName=DNS:example.org,DNS:*.example.org' -keyout site.key -out site.pem";

/// Runs the test on a new host, as root and as an ordinary user, if these programs are installed.
pub(crate) fn with_servers(programs: &[&str], test: impl FnOnce(&TestContext, &Servers)) {
    only_where(one_containment, |ctx| {
        for program in programs.iter().chain(&["openssl"]) {
            if !ctx.has_program(program) {
                return skip(&format!("{program} is missing or out of reach"));
            }
        }
        test(ctx, &Servers::new(ctx));
    });
}

/// The servers' side of a test. Their folder is hidden from the sandbox, and holds `site.pem` and
/// `site.key` for TLS.
pub(crate) struct Servers {
    pub(crate) network: TestNetwork,
    pub(crate) folder: PathBuf,
    /// The servers never run as root, which PostgreSQL would refuse.
    pub(crate) uid: u32,
    pub(crate) gid: u32,
}

impl Servers {
    fn new(ctx: &TestContext) -> Self {
        let network = TestNetwork::enter(ctx);
        // This setting belongs to the world's namespace alone.
        let first_free_port = "/proc/sys/net/ipv4/ip_unprivileged_port_start";
        network
            .world
            .within(|| fs::write(first_free_port, "0").unwrap());

        let (uid, gid) = match ctx.setting.user {
            User::Root => (NOBODY, NOBODY),
            User::Ordinary => (geteuid().as_raw(), getegid().as_raw()),
        };
        let folder = ctx.folder().with_file_name("servers");
        fs::create_dir(&folder).unwrap();
        chown(&folder, Some(uid), Some(gid)).unwrap();
        let servers = Self {
            network,
            folder,
            uid,
            gid,
        };
        servers.sh(MAKE_CERTIFICATES);
        ctx.write(AUTHORITY, &servers.read("authority.pem"));
        servers
    }

    pub(crate) fn read(&self, name: &str) -> String {
        fs::read_to_string(self.folder.join(name)).unwrap()
    }

    pub(crate) fn write(&self, name: &str, text: &str) {
        fs::write(self.folder.join(name), text).unwrap();
    }

    /// Runs a script in the world, in the servers' folder. Its output is shown if the test fails.
    #[track_caller]
    pub(crate) fn sh(&self, script: &str) {
        let mut command = Command::new("/bin/sh");
        command
            .args(["-ec", script])
            .current_dir(&self.folder)
            .env_clear()
            .env("PATH", "/usr/bin:/bin")
            .env("HOME", &self.folder)
            .uid(self.uid)
            .gid(self.gid);
        let status = self.network.world.within(|| command.status().unwrap());
        assert!(status.success(), "{status}: {script}");
    }

    /// Starts a server, and waits until it accepts connections at the address.
    #[track_caller]
    pub(crate) fn start(&self, command: &str, address: (IpAddr, u16)) {
        self.sh(&format!("{command} &"));
        await_that(command, || {
            let world = &self.network.world;
            world.within(|| TcpStream::connect(address).is_ok())
        });
    }

    /// Serves the folder `www` and the repositories in `git`, on ports 80 and 443.
    #[track_caller]
    pub(crate) fn start_apache(&self) {
        self.sh("mkdir -p www");
        self.write("www/page", PAGE);
        self.write("www/no-upgrade", PAGE);
        self.write("apache.conf", include_str!("files/apache.conf"));
        let command = format!("{APACHE} -d $HOME -f apache.conf -D FOREGROUND");
        self.start(&command, (SITE, 443));
    }
}
