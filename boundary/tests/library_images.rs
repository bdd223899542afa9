//! Tests the library's images against the real program.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process;

use boundary::{Command, Images, ImportOptions, MountAccess};
use tempfile::tempdir;

const PROGRAM: &str = env!("CARGO_BIN_EXE_boundary");

#[test]
fn an_image_is_imported_run_listed_and_removed() {
    let folder = tempdir().unwrap();
    let path = |name: &str| folder.path().join(name);
    // This script sets `XDG_CACHE_HOME` for the program, because a test cannot safely set its own.
    let script = format!(
        "#!/bin/sh\nXDG_CACHE_HOME={:?} exec {PROGRAM:?} \"$@\"\n",
        path("cache")
    );
    fs::write(path("boundary"), script).unwrap();
    fs::set_permissions(path("boundary"), PermissionsExt::from_mode(0o700)).unwrap();
    fs::write(path("note"), "four").unwrap();
    let mut tar = process::Command::new("tar");
    tar.args(["-cf", "root.tar", "note"]).current_dir(&folder);
    assert!(tar.status().unwrap().success());

    let images = Images::new().with_runtime(path("boundary"));
    let options = ImportOptions::new().name("task");
    let imported = images.import(path("root.tar"), options).unwrap();
    assert_eq!(
        (&imported.names[..], imported.size_bytes),
        (&["task".to_owned()][..], 4)
    );
    assert_eq!(images.list().unwrap(), std::slice::from_ref(&imported));

    // The program is static, so it runs in an image that has nothing else.
    let output = Command::new("/tool")
        .args(["run", "--policy", "/note"])
        .image("task")
        .mount(PROGRAM, "/tool", MountAccess::Read)
        .runtime(path("boundary"))
        .output()
        .unwrap();
    let stderr = String::from_utf8_lossy(&output.stderr);
    assert!(stderr.contains("the policy \"/note\", line 1"), "{stderr}");
    assert_eq!(output.report.image.unwrap().id, Some(imported.id));

    let without_command = Command::of_image("task").runtime(path("boundary")).output();
    assert!(
        without_command
            .unwrap_err()
            .to_string()
            .contains("there is no command")
    );

    images.remove("task").unwrap();
    assert_eq!(images.list().unwrap(), []);
    assert!(
        images
            .remove("task")
            .unwrap_err()
            .to_string()
            .contains("there is no image")
    );
}
