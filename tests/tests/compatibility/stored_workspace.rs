//! Checks that a workspace in version 1 of the format still opens whole.

use boundary_tests::*;
use rustix::fs::{XattrFlags, setxattr};
use rustix::mount::{MountFlags, mount, mount_bind};

/// `tests/compatibility/write-workspace-sample.sh` made this, and shows what is in it.
const SAMPLE: &[u8] = include_bytes!("../../compatibility/workspace-1.tar");

const SCRIPT: &str = r#"
    tar --extract --xattrs --xattrs-include='user.*' --no-same-owner --file sample.tar --directory /srv
    export HOME=/srv/home; cd ~/project
    look() { boundary run --quiet --workspace $1 -- sh -c 'cat edited touched replaced/* ~/note /tmp/t ~/.cargo/c; ls' | xargs; }
    echo them | tee contested touched >/dev/null
    look sample; look forked
    boundary workspace apply sample 2>&1 | grep conflict
    boundary workspace apply sample --force | xargs
    boundary workspace restore sample early; look sample"#;

const EXPECTED: &str = "\
early late them early early early early contested edited link replaced touched
early them early early early early contested edited replaced touched
boundary: conflict, changed on the host too: contested
modified contested deleted deleted modified edited added link added replaced/new deleted replaced/old
early them early early early early contested edited link replaced touched
";

#[test]
fn a_stored_workspace_keeps_its_changes_snapshots_forks_and_conflicts() {
    only_where(one_containment, |ctx| {
        if setxattr(ctx.folder(), "user.test", b"", XattrFlags::empty()).is_err() {
            return skip("this kernel's tmpfs cannot hold a workspace");
        }
        std::fs::write(ctx.path("sample.tar"), SAMPLE).unwrap();
        // A workspace names the host's folders by their absolute paths.
        ctx.touch("srv/mounted");
        mount_bind(ctx.path("srv"), "/srv").unwrap();
        mount("records", "/var/tmp", "tmpfs", MountFlags::empty(), c"").unwrap();
        assert_eq!(ctx.unwrapped("sh -ec").args([SCRIPT]).output(), EXPECTED);
    });
}
