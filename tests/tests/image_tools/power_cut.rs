//! Checks that an import which has ended is on the disk.

use std::fs;

use boundary_tests::*;

use crate::caller::can_run_with;

/// A copy of a mounted file system's file has only what the kernel has written out, as a disk has
/// after a power cut.
const SCRIPT: &str = r#"
    truncate --size 32M disk; mkfs.ext4 -q disk; mkdir before after; mount -o loop disk before
    XDG_CACHE_HOME=$PWD/before boundary image import saved.tar
    cp disk copy; mount -o loop copy after
    XDG_CACHE_HOME=$PWD/after boundary run --quiet --image task:1 --mount /bin/busybox:/cat:ro -- /cat /base /mark
    umount before after"#;

#[test]
fn an_image_outlasts_a_power_cut_right_after_its_import() {
    if !can_run_with(&["busybox", "mkfs.ext4"]) {
        return;
    }
    let as_root = |setting: Setting| one_containment(setting) && setting.user == User::Root;
    only_where(as_root, |ctx| {
        let archive = include_bytes!("../image/saved/docker-26.tar");
        fs::write(ctx.path("saved.tar"), archive).unwrap();
        let output = ctx.unwrapped("sh -ec").args([SCRIPT]).output();
        assert_eq!(output, "task:1\nbase-upper");
    });
}
