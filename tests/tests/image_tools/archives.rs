//! Imports one image as Docker, Podman and skopeo write it, and expects what `docker run` gives.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use boundary_tests::image::Image;
use boundary_tests::*;
use rustix::process::getpid;

use crate::caller::{can_run_with, for_each_caller};
use crate::docker::checked_stdout;
use crate::reference::{FOLDER, assert_same_as_in_docker, build_and_record};

/// Podman gets storage of its own, which needs neither systemd nor overlayfs.
const CONVERT: &str = r#"
    podman="podman --runtime runc --storage-driver vfs --cgroup-manager cgroupfs --events-backend none"
    for folder in root runroot tmpdir network-config-dir; do podman="$podman --$folder $STORAGE/$folder"; done
    $podman load --input docker.tar
    image=$($podman images --format '{{.Repository}}:{{.Tag}}')
    for format in docker-archive docker-dir oci-archive oci-dir; do
        $podman save --format $format --output podman-$format $image
    done
    $podman save --format oci-archive --uncompressed --output podman-plain-oci-archive $image

    for format in oci oci-archive; do
        for compression in gzip zstd; do
            skopeo copy --dest-compress-format $compression \
                docker-archive:docker.tar $format:skopeo-$format-$compression:latest
        done
    done
    grep -rq tar+zstd skopeo-oci-zstd
    grep -q tar+zstd skopeo-oci-archive-zstd"#;

/// These are the archives and the folders that Docker and [`CONVERT`] write.
const ARCHIVES: [&str; 10] = [
    "docker.tar",
    "podman-docker-archive",
    "podman-docker-dir",
    "podman-oci-archive",
    "podman-oci-dir",
    "podman-plain-oci-archive",
    "skopeo-oci-gzip",
    "skopeo-oci-zstd",
    "skopeo-oci-archive-gzip",
    "skopeo-oci-archive-zstd",
];

/// Has `write` fill a folder once, and then runs the test in each setting with that at [`FOLDER`].
fn with_archives(name: &str, write: impl FnOnce(&Path), test: impl FnOnce(&TestContext)) {
    let folder = PathBuf::from(env!("CARGO_TARGET_TMPDIR")).join(name);
    // The copy of this test that runs in each setting is PID 1, and finds the folder ready.
    if !getpid().is_init() {
        let _ = fs::remove_dir_all(&folder);
        fs::create_dir_all(&folder).unwrap();
        write(&folder);
        checked_stdout(Command::new("chmod").args(["-R", "a+rX"]).arg(&folder));
    }
    only_where(one_containment, |ctx| {
        ctx.import(&folder, FOLDER);
        test(ctx);
    });
    if !getpid().is_init() {
        fs::remove_dir_all(&folder).unwrap();
    }
}

#[test]
fn a_debian_image_that_is_piped_in_from_docker_is_the_same_as_in_docker() {
    if !can_run_with(&debian_root::PROGRAMS) || !can_run_with(&["docker"]) {
        return;
    }
    let write = |folder: &Path| build_and_record(&debian_root::prepare().join("root.tar"), folder);
    with_archives("debian-archive", write, |ctx| {
        for_each_caller(ctx, |caller| {
            let import = caller.boundary("image import - --name task");
            let piped = import.called_by_sh(&format!(r#"cat {FOLDER}/docker.tar | "$@""#));
            assert_eq!(piped.output(), "task\n");
            assert_same_as_in_docker(caller, "task");
        });
    });
}

#[test]
fn every_format_of_docker_podman_and_skopeo_gives_the_same_as_docker_run() {
    if !can_run_with(&["busybox", "docker", "podman", "skopeo"]) {
        return;
    }
    with_archives("busybox-archives", write_every_format, |ctx| {
        for_each_caller(ctx, |caller| {
            for archive in ARCHIVES {
                let import = format!("image import {FOLDER}/{archive} --name {archive}");
                caller.boundary(&import).output();
                assert_same_as_in_docker(caller, archive);
                // Otherwise the next import would share these layers, and not unpack its own.
                caller.boundary(&format!("image remove {archive}")).output();
            }
        });
    });
}

fn write_every_format(folder: &Path) {
    let scratch = tempfile::tempdir().unwrap();
    let root = scratch.path().join("root.tar");
    let image = Image::empty()
        .with_busybox()
        .with_file("/etc/passwd", "root:x:0:0::/root:/bin/sh\n");
    image.write_archive(&root);
    build_and_record(&root, folder);

    let mut convert = Command::new("sh");
    convert.args(["-ec", CONVERT]).current_dir(folder);
    checked_stdout(convert.env("STORAGE", scratch.path()));
}
