//! Checks that an image store in version 1 of the format still opens whole, as does a workspace
//! in version 2, which names an image.

use boundary_tests::*;
use rustix::fs::{XattrFlags, setxattr};
use rustix::mount::{MountFlags, mount, mount_bind};

/// `tests/compatibility/write-image-sample.sh` made this, and shows what is in it.
const SAMPLE: &[u8] = include_bytes!("../../compatibility/image-1.tar");

const SCRIPT: &str = r#"
    tar --extract --xattrs --xattrs-include='user.*' --file sample.tar --directory /srv
    export HOME=/srv/home
    look() { boundary run --quiet --mount /usr:/usr:ro "$@" -- sh -c 'echo $SAMPLE; grep -r . | sort' | xargs; }
    look --image sample; look --workspace sample
    boundary workspace diff sample /data | grep ^+
    boundary image remove sample 2>/dev/null || echo refused"#;

const EXPECTED: &str = "\
yes edited:lower emptied/new:upper kept:lower
yes edited:lower edited:ours emptied/new:upper kept:lower
+++ b/edited
+ours
refused
";

#[test]
fn a_stored_image_keeps_its_layers_its_settings_and_its_workspace() {
    // The sample has root's range of ids, and an image keeps the ids with which it was imported.
    let as_root = |setting: Setting| one_containment(setting) && setting.user == User::Root;
    only_where(as_root, |ctx| {
        if setxattr(ctx.folder(), "user.test", b"", XattrFlags::empty()).is_err() {
            return skip("this kernel's tmpfs cannot hold an image");
        }
        std::fs::write(ctx.path("sample.tar"), SAMPLE).unwrap();
        // A workspace and its image name each other by their absolute paths.
        ctx.touch("srv/mounted");
        mount_bind(ctx.path("srv"), "/srv").unwrap();
        mount("records", "/var/tmp", "tmpfs", MountFlags::empty(), c"").unwrap();
        assert_eq!(ctx.unwrapped("sh -ec").args([SCRIPT]).output(), EXPECTED);
    });
}
