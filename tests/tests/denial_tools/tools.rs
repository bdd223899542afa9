//! Gives a test a host with the real tools, and a home that has been lived in.

use std::path::Path;

use boundary_tests::*;
use rustix::mount::mount_bind_recursive;

use crate::fake_host::*;

/// A script that starts with this finds Cargo.
pub(crate) const WITH_CARGO: &str = "PATH=@/toolchain/bin:$PATH;";

const PROGRAMS: [&str; 6] = ["bash", "gcc", "git", "make", "node", "python3"];

pub(crate) fn with_tools(test: impl FnOnce(&FakeHost)) {
    with_fake_host(|host| {
        for program in PROGRAMS {
            if !host.exists(&format!("/usr/bin/{program}")) {
                return skip(&format!("{program} is not installed"));
            }
        }
        // Cargo is at `bin/cargo` in its toolchain.
        let toolchain = match Path::new(env!("CARGO")).ancestors().nth(2) {
            Some(folder) if folder.exists() => folder,
            _ => return skip("the Rust toolchain is out of reach"),
        };
        host.mkdir("@/toolchain");
        mount_bind_recursive(toolchain, host.expand("@/toolchain")).unwrap();

        for name in ".bashrc .bash_history .bash_logout .profile .inputrc .python_history \
                     .config/git/ignore .config/other/settings .cache/other/file .cache/pip/file \
                     .local/share/other/file .local/bin/other .cargo/config.toml .npm/file \
                     .ssh/id_ed25519 .ssh/config Documents/letter"
            .split_whitespace()
        {
            host.write(&format!("@/home/{name}"), "");
        }
        host.write(
            "@/home/.gitconfig",
            "[user]\nname = Tester\nemail = tester\n",
        );
        test(host);
    });
}
