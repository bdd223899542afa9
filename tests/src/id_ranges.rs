//! Decides whether a test's ordinary user has a range of ids, whatever the machine's own files say.
//!
//! Both functions mount over `/etc/subuid` and `/etc/subgid` in the test's mount namespace. A test
//! that also enters a [`TestNetwork`](crate::network::TestNetwork) may do so before or after.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use rustix::mount::mount_bind;
use rustix::process::geteuid;
use rustix::thread::{CapabilitySet, capabilities};

use crate::TestContext;

/// The first id of the range that [`grant`] gives, for users and for groups.
pub const FIRST_ID: u32 = 3_000_000;

const FILES: [&str; 2] = ["/etc/subuid", "/etc/subgid"];
const PROGRAMS: [&str; 2] = ["/usr/bin/newuidmap", "/usr/bin/newgidmap"];

/// Gives the test's user 65,536 ids. The error is a reason to [`skip`](crate::skip) the test.
pub fn grant(ctx: &TestContext) -> Result<(), String> {
    // Without root above it, a test is in a user namespace that has a single id.
    let held = capabilities(None).expect("read the capabilities").permitted;
    if !held.contains(CapabilitySet::SETUID) {
        return Err("only root can give a test's user a range of ids".into());
    }
    for path in FILES.into_iter().chain(PROGRAMS) {
        if !Path::new(path).exists() {
            return Err(format!("{path} is missing; install Debian's uidmap"));
        }
    }
    replace_files(ctx, &format!("{}:{FIRST_ID}:65536\n", geteuid().as_raw()));
    Ok(())
}

/// Leaves the test's user with no id but its own. Root needs no range from these files.
pub fn withhold(ctx: &TestContext) {
    replace_files(ctx, "");
}

fn replace_files(ctx: &TestContext, text: &str) {
    let copy = ctx.folder().with_file_name("id-ranges");
    fs::write(&copy, text).expect("write the ranges");
    fs::set_permissions(&copy, Permissions::from_mode(0o644)).expect("let everyone read them");
    for file in FILES {
        if Path::new(file).exists() {
            mount_bind(&copy, file).expect("mount the ranges");
        }
    }
}
